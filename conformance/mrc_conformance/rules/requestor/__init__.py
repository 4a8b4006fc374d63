"""The rules about a requestor and its controller interface."""

from mrc_conformance.rules.requestor import (
    completions,  # noqa: F401  (importing a module registers its rules)
    congestion,  # noqa: F401  (importing a module registers its rules)
    controller,  # noqa: F401  (importing a module registers its rules)
    ev_encoding,  # noqa: F401  (importing a module registers its rules)
    ev_states,  # noqa: F401  (importing a module registers its rules)
    nacks,  # noqa: F401  (importing a module registers its rules)
    probes,  # noqa: F401  (importing a module registers its rules)
    progress,  # noqa: F401  (importing a module registers its rules)
    requests,  # noqa: F401  (importing a module registers its rules)
    retransmission,  # noqa: F401  (importing a module registers its rules)
    round_trips,  # noqa: F401  (importing a module registers its rules)
    spraying,  # noqa: F401  (importing a module registers its rules)
    timers,  # noqa: F401  (importing a module registers its rules)
    timestamps,  # noqa: F401  (importing a module registers its rules)
    window,  # noqa: F401  (importing a module registers its rules)
)
