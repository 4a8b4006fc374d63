"""How many EVs it takes to judge a hash."""

import math

_CHANCE_OF_A_FALSE_WARNING = 1e-9


def evs_to_reach(paths: int) -> int:
    """Returns how many EVs it takes for a uniform hash to use every path almost certainly."""
    return math.ceil(math.log(_CHANCE_OF_A_FALSE_WARNING / paths) / math.log(1 - 1 / paths))
