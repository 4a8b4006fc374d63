"""Which packets a responder takes, and how it acknowledges them."""

SECTIONS = ("6.3", "6.3.1", "6.4")
