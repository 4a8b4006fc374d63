"""How a device is described and reached: its profile, the device protocol, and the attachments."""
