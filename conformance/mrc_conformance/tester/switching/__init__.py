"""The tester of a switch: it sends frames into one port, and listens on all."""
