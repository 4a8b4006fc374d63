"""Which share of the slow tests a run takes."""

import os
import subprocess
from collections import Counter
from pathlib import Path

EVERYTHING = "all"


def current():
    """A commit's hash, or EVERYTHING. Where git cannot name a commit, nothing is left out."""
    if given := os.environ.get("MRC_ROTATION"):
        return given
    try:
        command = ["git", "-C", Path(__file__).parent, "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return EVERYTHING


def left_out(items, commit):
    """Tests with the same number of shares are dealt out together, so that the shares are of like size."""
    dealt, others = Counter(), []
    for item in items:
        if mark := item.get_closest_marker("rotated"):
            (shares,) = mark.args
            # Each round starts one share further on, or a share would get only one of two alternating kinds.
            if sum(divmod(dealt[shares], shares)) % shares != int(commit, 16) % shares:
                others.append(item)
            dealt[shares] += 1
    return others
