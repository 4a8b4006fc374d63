"""The device protocol: JSON lines between the tester and an agent. See docs/device-protocol.md."""

VERSION = 1
MAX_LINE_BYTES = 4 * 1024 * 1024
MAX_MEMORY_CHUNK = 256 * 1024
LOCK_STEP = "lock_step"
REAL_TIME = "real_time"
HOLD_HOOK = "hold_queue"  # a switch's agent has hold_queue and release_queue
