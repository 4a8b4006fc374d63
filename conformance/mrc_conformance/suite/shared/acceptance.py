"""Rules that a responder accepts valid packets, and raises no error without cause."""

from mrc_conformance.judge.assumptions import MAX_MESSAGE, Assumption
from mrc_conformance.judge.needs import ONLY_IN_A_RUN, Needs
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, Trait
from mrc_conformance.judge.trackers.observations import Accepted, Rejected
from mrc_spec.constants import Syndrome
from mrc_spec.packets import Write

VALID_PACKETS = "MRC-6.3.1-3"
_SURELY_SUPPORTED = 64 * 1024


def size_doubts(seen: Rejected) -> tuple[Assumption, ...]:
    """A port may refuse a message that is larger than it supports, with NAK invalid request (Table 6-14)."""
    packet = seen.arrival.packet
    is_long = isinstance(packet, Write) and packet.reth.dmalen > _SURELY_SUPPORTED
    return (MAX_MESSAGE,) if is_long and seen.syndrome == Syndrome.INVALID_REQUEST else ()


def must_be_taken(
    requirement: str,
    trait: Trait,
    circumstance: str,
    *,
    exercises: bool = True,
    capture: Needs = ONLY_IN_A_RUN,
) -> None:
    """Registers the rules that a valid packet with this trait is accepted.

    Unless `exercises` is set, they can fail the requirement but cannot pass it.
    """
    if exercises:

        @rule(requirement, Accepted, capture=capture)
        def taken(seen: Accepted) -> Outcome:
            """A valid packet must be accepted in the circumstance that the requirement describes.

            This rule passes when a cumulative acknowledgement covers such a packet, and never fails.
            """
            return MET if trait in seen.arrival.traits else None

    @rule(requirement, Rejected, capture=capture)
    def not_rejected(seen: Rejected) -> Outcome:
        """A valid packet must not be rejected in the circumstance that the requirement describes.

        The rule fails if the responder drops it, refuses it with a NACK other than a resource NACK, or, with
        no cause, sends a NAK or moves the QP to ERROR. Only the first rejection on a connection is judged.
        """
        if seen.arrival.disposition is not Disposition.NEW or trait not in seen.arrival.traits:
            return None
        return Violation(
            f"{seen.arrival} {circumstance}, and {seen.how}",
            f"{seen.arrival} taken",
            symptom_of=VALID_PACKETS,
            assumes=size_doubts(seen),
        )


def is_no_error(
    requirement: str, disposition: Disposition, description: str, *, capture: Needs = ONLY_IN_A_RUN
) -> None:
    """Registers the rule that a packet with this disposition causes no NAK or QP error without cause."""

    @rule(requirement, Rejected, capture=capture)
    def raises_no_error(seen: Rejected) -> Outcome:
        """A packet of the kind that the requirement describes must cause no error beyond what MRC allows.

        The rule fails if the responder sends a NAK or moves the QP to ERROR when no request has given it
        cause, and such a packet is the likeliest trigger: the one that the NAK names, or else the latest
        request. Only the first rejection on a connection is judged.
        """
        return (
            Violation(f"{seen.arrival} {description}, yet it {seen.how}", "no error")
            if seen.arrival.disposition is disposition
            else None
        )
