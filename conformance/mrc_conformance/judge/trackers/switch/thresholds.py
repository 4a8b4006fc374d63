"""How closely the tester can know a queue's depth."""

from mrc_spec.device import Dscps
from mrc_spec.switches import Ecn, SwitchConfig

_TOLERANCE = 0.25  # Switches count buffer cells, while the tester counts bytes.
_FRAMES_IN_DOUBT = 2


def bounds(ecn: Ecn, frame_size: int, leak_frames: int) -> tuple[float, float]:
    """Returns the depths that are certainly below the low ECN threshold, and above the high one."""
    slack = (_FRAMES_IN_DOUBT + leak_frames) * frame_size
    return ecn.min_bytes * (1 - _TOLERANCE) - slack, ecn.max_bytes * (1 + _TOLERANCE) + slack


def main_data_dscp(config: SwitchConfig, dscps: Dscps) -> int:
    return dscps.trimmable if config.trimming else dscps.no_trim
