"""How a requestor completes work requests, in success and in error."""

SECTIONS = ("6.2.1", "6.2.4", "7.2.1")
