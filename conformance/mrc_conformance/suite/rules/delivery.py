"""A valid packet is taken, whatever its circumstances (§6.2.3, §6.3, §6.3.1, §7.5, §9.3.5.1)."""

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Fate, Trait
from mrc_conformance.judge.trackers.observations import Accepted, NakSeen, Rejected
from mrc_spec.constants import Syndrome

VALID_PACKETS = "MRC-6.3.1-3"


@rule(VALID_PACKETS, Accepted)
def the_window_reaches_its_edge(seen: Accepted) -> Outcome:
    return MET if Trait.WINDOW_EDGE in seen.arrival.traits else None


@rule(VALID_PACKETS, Rejected)
def valid_packets_are_not_rejected(seen: Rejected) -> Outcome:
    if seen.arrival.fate not in (Fate.NEW, Fate.FORCED):
        return None
    return Broken(
        f"{seen.arrival} is valid and inside the window, yet it {seen.how}", f"{seen.arrival} taken"
    )


def _must_be_taken(requirement: str, trait: Trait, circumstance: str, *, exercises: bool = True) -> None:
    if exercises:

        @rule(requirement, Accepted)
        def taken(seen: Accepted) -> Outcome:
            return MET if trait in seen.arrival.traits else None

    @rule(requirement, Rejected)
    def not_rejected(seen: Rejected) -> Outcome:
        if seen.arrival.fate is not Fate.NEW or trait not in seen.arrival.traits:
            return None
        return Broken(
            f"{seen.arrival} {circumstance}, and {seen.how}",
            f"{seen.arrival} taken",
            symptom_of=VALID_PACKETS,
        )


_must_be_taken("MRC-6.2.3-3", Trait.AFTER_TRIM, "arrived whole after a trimmed copy")
_must_be_taken("MRC-6.3-1", Trait.AHEAD_OF_OTHER_MESSAGE, "arrived before the rest of an earlier message")
_must_be_taken("MRC-6.3.1-2", Trait.AHEAD, "arrived ahead of ePSN")
_must_be_taken("MRC-7.3-3", Trait.AFTER_ENDPOINT_NOISE, "followed repeated or stray endpoint packets")
_must_be_taken("MRC-7.5-1", Trait.ACROSS_WRAP, "lies across the 24-bit wrap from cack_psn")
_must_be_taken("MRC-7.5-1", Trait.ACROSS_SIGN_BIT, "lies across PSN 2^23 from cack_psn", exercises=False)
_must_be_taken("MRC-9.3.5.1-1", Trait.ENCAPSULATED, "arrived with its outer SRv6 header on")
_must_be_taken("MRC-9.3.5.1-2", Trait.DECAPSULATED, "arrived decapsulated on an SRv6 connection")
_must_be_taken("MRC-6.3.3-1", Trait.FILLS_STASH, "is a WriteIMM within the limit", exercises=False)
_must_be_taken(
    "MRC-6.3.5-5", Trait.OVERFLOWS_STASH, "went over the WriteIMM limit with no NAK", exercises=False
)
_must_be_taken(
    "MRC-7.5.5.2-1", Trait.CHANGED_UDP_PORT, "went to a newly configured UDP port", exercises=False
)


def _is_no_error(requirement: str, fate: Fate, description: str) -> None:
    @rule(requirement, Rejected)
    def raises_no_error(seen: Rejected) -> Outcome:
        return (
            Broken(f"{seen.arrival} {description}, yet it {seen.how}", "no error")
            if seen.arrival.fate is fate
            else None
        )


_is_no_error("MRC-6.2.3-3", Fate.TRIMMED, "was only trimmed")
_is_no_error("MRC-6.3.1-1", Fate.DISCARDED, "fails a header check and is to be dropped in silence")
_is_no_error("MRC-6.3.1-5", Fate.DUPLICATE, "is a valid duplicate")
_is_no_error("MRC-6.3.1-5", Fate.STALE, "lies less than 2^23 behind ePSN")
_is_no_error("MRC-6.3.1-6", Fate.OUTSIDE, "lies outside the window and is to change nothing")
_is_no_error("MRC-6.3.5-1", Fate.FOREIGN, "has another transport's opcode and drew no NAK")


@rule("MRC-6.3.5-6", Accepted)
def disorder_draws_no_nak(seen: Accepted) -> Outcome:
    return MET if Trait.AHEAD_OF_OWN_MESSAGE in seen.arrival.traits else None


@rule("MRC-6.3.5-6", NakSeen)
def sequence_naks_are_never_sent(seen: NakSeen) -> Outcome:
    return (
        Broken("a PSN sequence error NAK", "no NAK")
        if seen.nak.aeth.syndrome == Syndrome.SEQUENCE_ERROR
        else None
    )


@rule("MRC-6.3.5-6", Rejected)
def opcode_order_is_no_invalid_request(seen: Rejected) -> Outcome:
    if seen.syndrome != Syndrome.INVALID_REQUEST or Trait.AHEAD not in seen.arrival.traits:
        return None
    if seen.arrival.fate is not Fate.NEW or seen.arrival.immediate is not None:
        return None  # there is a likelier reason for this NAK
    return Broken(f"{seen.arrival} arrived out of order, and {seen.how}", "no NAK", symptom_of=VALID_PACKETS)
