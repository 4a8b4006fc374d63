"""What a device's API offers and refuses."""

SECTIONS = ("10.1.2.2", "10.2.1", "11.1")
