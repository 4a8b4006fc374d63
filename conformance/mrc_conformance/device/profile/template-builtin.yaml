# A device profile for the built-in reference. docs/profiles.md describes every key.
format: 1
name: reference
attachment: builtin
