"""The trackers for a capture, which shows less than a run does and may have gaps.

`checker` takes each frame, and `directory` finds its `Flow`. `requests` and `sending` handle what a requestor
sent; `replies`, `sacks` and `answers` handle what a responder sent. Their observations go to `engine`, which
runs a rule only if the capture shows what the rule declares. For speed, packets that match a template skip
decoding and the rules (`write_templates`, `sack_templates`, `predicted_sacks`).
"""
