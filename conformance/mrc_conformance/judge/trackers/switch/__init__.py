"""Follows each frame through a switch.

`observer` makes a `Transit` for each frame sent in, with a `Prediction` from the switch's declared
configuration, and adds an `Exit` for each copy that comes out. A `Hold` groups the frames that were sent
while an egress queue was stopped. Rules see all of these once the trace has settled.
"""
