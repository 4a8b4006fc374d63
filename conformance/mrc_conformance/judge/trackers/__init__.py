"""Trackers follow a trace, keep what can be known of the device's state, and make observations.

`observer` is the entry point for an endpoint. The modules beside it track a responder, `requestor` tracks a
requestor, and `switch` a switch. Trackers identify a packet by its *index*: its distance from the
connection's first PSN, which does not wrap.
"""
