"""What a device has shown so far in a run, which the tester takes into its next cases."""

from dataclasses import dataclass, field

from mrc_conformance.tester.pace import Pace


@dataclass
class History:
    paces: dict[bool, Pace]  # by whether the case judges a requestor
    idling_is_free: bool  # the device's clock can be moved on by minutes in next to no real time
    can_wait: bool = True  # false once even the shortest retry budget has taken too much real time
    was_late: bool = False  # the device has outlasted one of the tester's default waits
    queues_writes: bool = False  # the device may delay a write until earlier ones are acknowledged
    chosen: dict[str, str] = field(default_factory=dict)  # the agent's choices that a trial has settled
    calibrated: set[bool] = field(default_factory=set)  # the keys of `paces` that have been measured
    proven: set[tuple[str, str, str]] = field(default_factory=set)  # the kinds of finding already proven
    independent: set[tuple[str, str, str]] = field(default_factory=set)  # those that no free field explains
    telling_fields: set[str] = field(default_factory=set)  # the free fields that have explained a finding
    # The reasons for leaving a case unjudged that longer waits did not cure.
    not_for_want_of_time: set[str] = field(default_factory=set)
