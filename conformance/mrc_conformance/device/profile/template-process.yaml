# A device profile for a model in lock step. docs/profiles.md describes every key.
format: 1
name: my-model
attachment: process

# Serves the device protocol (docs/device-protocol.md) on its stdin and stdout, from this file's folder.
agent: [mrc, agent]

# In virtual time. A slow simulator may need a shorter settle time and a longer control timeout.
# timing: {settle_ms: 1, reply_timeout_ms: 10, control_timeout_s: 10}
