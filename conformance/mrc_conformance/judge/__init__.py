"""Turns a trace into findings.

A trace (`trace`) is the frames and control events of one run. The `trackers` follow it and make observations,
such as "this SACK answers that request". The rule engine (`engine`) passes each observation to the rules that
watch its class (`registry`), and keeps their violations as findings. A capture is a trace that shows less
(`needs`), and `capture_judge` adds to each of its findings what the finding rests on.
"""
