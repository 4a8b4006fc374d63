"""The tester of a switch: it sends frames into one port, and listens on all.

A case drives a `SwitchPeer`, and runs once for each of its `subjects`, such as a route or a uSID. A frame is
described by a `SwitchFlow` (where it goes) and a `Load` (what it carries), and is recognised on the way out
by its QPN and PSN. `HeldQueue` congests a port by having the `Holder` stop one of its queues.
"""
