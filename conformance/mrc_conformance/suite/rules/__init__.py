"""The rules. Each is a passive check of one requirement, and every rule watches every case."""

from mrc_conformance.suite.rules import (  # noqa: F401
    acknowledgements,
    captured,
    completions,
    delivery,
    endpoint_ops,
    errors,
    frames,
    nacks,
    no_effect,
    placement,
    probes,
    reflection,
    requestor,
    sack_content,
    sack_triggers,
    set_up,
    switch,
    timing,
)
