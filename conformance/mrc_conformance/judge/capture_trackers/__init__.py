"""The trackers for a capture, which shows less than a run does and may have gaps."""
