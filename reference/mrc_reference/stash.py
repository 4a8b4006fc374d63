"""Immediate values that wait for the packets before them (§6.3.2, §6.3.3)."""


class Stash:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held: dict[int, int] = {}  # by the PSN of the message's final packet

    def has_room(self) -> bool:
        return len(self.held) < self.capacity

    def hold(self, psn: int, immediate: int) -> None:
        self.held[psn] = immediate

    def release(self, passed: list[int]) -> list[tuple[int, int]]:
        """Returns the PSN and value of each message that ends at these PSNs, in order (MRC-6.3.2-3)."""
        return [(psn, self.held.pop(psn)) for psn in passed if psn in self.held]
