"""The agent for any implementation of OCP's API. See docs/libmrc.md.

`guardian` runs a `LibmrcAgent` in a child process, and restores the device afterwards. The agent turns each
operation of the device protocol into calls that `library` makes through ctypes, with the structs in `abi`.
The package is copied to the device's host, so it keeps to the standard library and to Python 3.9.
"""
