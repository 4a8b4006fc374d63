"""SRv6 at an endpoint: the rules."""

from mrc_conformance.judge.needs import AT_REQUESTOR, RESPONDERS_PART
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Trait
from mrc_conformance.judge.trackers.requestor.observations import Transmitted
from mrc_conformance.judge.trackers.requestor.paths import segment_list
from mrc_conformance.suite.shared.acceptance import must_be_taken
from mrc_conformance.suite.shared.progress import works_when

must_be_taken(
    "MRC-9.3.5.1-1", Trait.ENCAPSULATED, "arrived with its outer SRv6 header on", capture=RESPONDERS_PART
)
must_be_taken("MRC-9.3.5.1-2", Trait.DECAPSULATED, "arrived decapsulated on an SRv6 connection")


@rule("MRC-9.3.5-1", Transmitted)
def srv6_packets_have_an_outer_header(seen: Transmitted) -> Outcome:
    """Every write on an SRv6 connection must be encapsulated in an outer IPv6 header.

    That header's destination address is left to MRC-7.4.3-2.
    """
    if not seen.sender.srv6:
        return None
    return (
        MET
        if seen.copy.packet.envelope.outer
        else Violation(f"{seen.copy} has no outer IPv6 header", "an outer IPv6 header")
    )


@rule("MRC-9.3.5-2", Transmitted, capture=AT_REQUESTOR)
def the_srh_is_a_compressed_segment_list(seen: Transmitted) -> Outcome:
    """A write's SRH must follow RFC 9800: it lists the uSID containers from last to first, and Segments
    Left counts those that follow the outer destination address.

    The container in that address may be left out of the list. If the SRH holds only a copy of the address,
    a non-zero Segments Left only warns. A packet with no SRH is not judged.
    """
    envelope = seen.copy.packet.envelope
    if envelope.outer is None or envelope.srh is None:
        return None
    entries, left = segment_list(envelope), envelope.srh.segments_left
    further = [entry for entry in entries if entry != envelope.outer.dst]
    # The list runs from the last container to the first, and may leave the first out (RFC 8754 §4.1.1).
    if entries[: len(further)] != further:
        return Violation("the SRH lists the present container before a later one", "the last container first")
    if left != len(further):
        # A switch would promote a mere copy of the address and send the packet along that path again. That is
        # inferred, so it only warns.
        message = f"Segments Left is {left}, with {len(further)} containers still to come"
        return Violation(message, f"Segments Left {len(further)}", warning=not further)
    return MET


works_when("MRC-9.3.5.1-1", lambda sender: True in sender.envelopes, "with the outer header on its feedback")
works_when(
    "MRC-9.3.5.1-2", lambda sender: sender.srv6 and False in sender.envelopes, "with decapsulated feedback"
)
