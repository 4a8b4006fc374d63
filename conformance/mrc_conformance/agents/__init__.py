"""The agents that serve the device protocol: for the reference, and for any library with OCP's API."""
