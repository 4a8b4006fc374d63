"""An immutable set of packet indexes. Index 0 is a connection's first PSN, and indexes do not wrap."""

from dataclasses import dataclass

from mrc_spec.psn import BITMAP_BITS

WHOLE_BITMAP = (1 << BITMAP_BITS) - 1


def bits_through(index: int, base: int) -> int:
    """Returns the mask, in a bitmap that starts at `base`, of `index` and all before it."""
    count = index + 1 - base
    return 0 if count <= 0 else WHOLE_BITMAP if count >= BITMAP_BITS else (1 << count) - 1


@dataclass(slots=True, unsafe_hash=True)  # A frozen dataclass is three times as slow to make.
class PsnSet:
    cack: int = -1  # this index and all before it are in the set
    ahead: int = 0  # bit i is set if cack + 1 + i is in the set

    @property
    def top(self) -> int:
        return self.cack + self.ahead.bit_length()

    def has(self, index: int) -> bool:
        return index <= self.cack or self.ahead >> index - self.cack - 1 & 1 == 1

    def plus(self, index: int, bits: int = 1) -> "PsnSet":
        """Returns the set with index + i added for each bit i of `bits`."""
        shift = index - self.cack - 1
        ahead = self.ahead | (bits << shift if shift >= 0 else bits >> -shift)
        if not ahead & 1:
            return PsnSet(self.cack, ahead)
        run = (~ahead & ahead + 1).bit_length() - 1
        return PsnSet(self.cack + run, ahead >> run)

    def through(self, index: int) -> "PsnSet":
        """Returns the set with `index` and all before it added."""
        if index <= self.cack:
            return self
        ahead = self.ahead >> index - self.cack
        return PsnSet(index, ahead).plus(index, 0) if ahead & 1 else PsnSet(index, ahead)

    def minus(self, index: int) -> "PsnSet":
        return PsnSet(min(self.cack, index - 1), self._from(min(self.cack + 1, index)) & ~self._bit(index))

    def _bit(self, index: int) -> int:
        return 1 << max(index - self.cack - 1, 0)

    def _from(self, base: int) -> int:
        shift = base - self.cack - 1
        return self.ahead >> shift if shift >= 0 else (self.ahead + 1 << -shift) - 1

    def bitmap(self, base: int) -> int:
        """Returns a SACK bitmap in which bit i says whether base + i is in the set."""
        return WHOLE_BITMAP if base + BITMAP_BITS <= self.cack else self._from(base) & WHOLE_BITMAP

    def count_above(self, index: int) -> int:
        if index < self.cack:
            return self.cack - index + self.ahead.bit_count()
        return (self.ahead >> index - self.cack).bit_count()
