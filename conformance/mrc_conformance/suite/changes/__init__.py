"""Seeded faults, which each break a requirement, and legal variants, which break none."""

from mrc_conformance.suite.changes import (  # noqa: F401
    deep_faults,
    drawn,
    faults_in_congestion_control,
    faults_in_feedback,
    faults_in_frames,
    faults_in_paths,
    faults_in_receiving,
    faults_in_recovery,
    faults_in_requests,
    faults_in_switch_queues,
    faults_in_switching,
    literal_variants,
    probing_variants,
    reading_variants,
    requestor_variants,
    strict_variants,
    switch_variants,
    unhurried_variants,
    unlike_variants,
    variants,
)
from mrc_conformance.suite.changes.registry import CHANGES, Change, build_endpoint, build_switch, find

__all__ = ["CHANGES", "Change", "build_endpoint", "build_switch", "find"]
