"""How likely a count is, had each packet picked its EV at random. A fixed rotation varies less than that."""

from math import exp, lgamma, log

# The chance of a false alarm in one statistical test. A run makes far fewer than a million tests, so its own
# chance is under 1 in a million.
FALSE_ALARM = 1e-12
# A requirement passes only on evidence that chance would give less often than this.
BY_LUCK = 1e-4


def at_most(hits: int, packets: int, share: float) -> float:
    """Returns the binomial probability of `hits` or fewer among `packets`, each with chance `share`."""
    if share <= 0 or hits >= packets:
        return 1.0
    if share >= 1 or hits < 0:
        return 0.0
    if hits > packets * share:
        return 1 - at_least(hits + 1, packets, share)
    ways = lgamma(packets + 1) - lgamma(hits + 1) - lgamma(packets - hits + 1)
    total = term = exp(ways + hits * log(share) + (packets - hits) * log(1 - share))
    while hits and term > total * 1e-9:
        term *= hits / (packets - hits + 1) * (1 - share) / share
        total, hits = total + term, hits - 1
    return total


def at_least(hits: int, packets: int, share: float) -> float:
    return at_most(packets - hits, packets, 1 - share)


def neglected(packets: int, among: int) -> bool:
    """Returns whether this many packets are too many to miss one of `among` choices by chance.

    It allows for a choice that gets only half of its fair share.
    """
    return among * at_most(0, packets, 0.5 / among) < FALSE_ALARM
