"""The rules about a requestor and its controller interface."""

from mrc_conformance.suite.rules.requestor import (  # noqa: F401
    completions,
    congestion,
    controller,
    ev_encoding,
    ev_states,
    nacks,
    probes,
    progress,
    requests,
    retransmission,
    round_trips,
    spraying,
    timers,
    timestamps,
    window,
)
