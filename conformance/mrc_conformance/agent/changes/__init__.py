"""Seeded faults, which each break a requirement, and legal variants, which break none."""

from mrc_conformance.agent.changes import (
    deep_faults,  # noqa: F401  (importing a module registers its changes)
    drawn,  # noqa: F401  (importing a module registers its changes)
    faults_in_congestion_control,  # noqa: F401  (importing a module registers its changes)
    faults_in_feedback,  # noqa: F401  (importing a module registers its changes)
    faults_in_frames,  # noqa: F401  (importing a module registers its changes)
    faults_in_paths,  # noqa: F401  (importing a module registers its changes)
    faults_in_receiving,  # noqa: F401  (importing a module registers its changes)
    faults_in_recovery,  # noqa: F401  (importing a module registers its changes)
    faults_in_requests,  # noqa: F401  (importing a module registers its changes)
    faults_in_switch_queues,  # noqa: F401  (importing a module registers its changes)
    faults_in_switching,  # noqa: F401  (importing a module registers its changes)
    literal_variants,  # noqa: F401  (importing a module registers its changes)
    probing_variants,  # noqa: F401  (importing a module registers its changes)
    reading_variants,  # noqa: F401  (importing a module registers its changes)
    requestor_variants,  # noqa: F401  (importing a module registers its changes)
    strict_variants,  # noqa: F401  (importing a module registers its changes)
    switch_variants,  # noqa: F401  (importing a module registers its changes)
    unhurried_variants,  # noqa: F401  (importing a module registers its changes)
    unlike_variants,  # noqa: F401  (importing a module registers its changes)
    variants,  # noqa: F401  (importing a module registers its changes)
)
from mrc_conformance.agent.changes.registry import CHANGES, Change, build_endpoint, build_switch, find

__all__ = ["CHANGES", "Change", "build_endpoint", "build_switch", "find"]
