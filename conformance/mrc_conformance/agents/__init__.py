"""What serves the device protocol: the reference, and any library with OCP's API."""
