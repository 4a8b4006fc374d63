"""The agent for any implementation of OCP's API. See docs/libmrc.md.

It is copied to the device's host, so it keeps to the standard library and to Python 3.9.
"""
