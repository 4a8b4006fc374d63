"""How a device is described and reached: its profile, the device protocol, and the attachments.

The profile chooses an `Attachment`, through which the tester sends frames and makes control calls. `LockStep`
runs a model in virtual time, and `Interfaces` reaches a device on real network interfaces. Either talks to an
agent's process through a `Channel`.
"""
