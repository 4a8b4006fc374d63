"""SRv6 at an endpoint: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_conformance.suite.shared.faulty_parts import Dropping
from mrc_reference.pipeline import Received
from mrc_reference.responder import Responder
from mrc_reference.sending.reader import Reader
from mrc_spec.packets import Packet, Write


@fault("packets-with-an-srh-dropped", "MRC-9.3.5.1-1")
class SrhDropped(Dropping):
    """A packet that still has its SRH is dropped."""

    def drops(self, packet: Packet) -> bool:
        return packet.envelope.srh is not None or super().drops(packet)


@on_the_way_out("no-segment-left", "MRC-9.3.5-2", Write)
def no_segment_left(write: Write) -> None:
    """An SRH with further uSIDs has Segments Left 0."""
    if write.envelope.srh:
        write.envelope.srh.segments_left = 0


@on_the_way_out("srv6-not-encapsulated", "MRC-9.3.5-1", Write)
def srv6_not_encapsulated(write: Write) -> None:
    """Writes on an SRv6 profile have no outer header."""
    write.envelope.outer = write.envelope.srh = None


@fault("decapsulated-dropped", "MRC-9.3.5.1-2")
class DecapsulatedDropped(Responder):
    """An SRv6 QP drops a write that has lost its outer header."""

    def on_write(self, write: Received[Write], now: int) -> None:
        if write.packet.envelope.outer or not self.qp.srv6:
            super().on_write(write, now)


@fault("encapsulated-feedback-dropped", "MRC-9.3.5.1-1")
class EncapsulatedFeedbackDropped(Reader):
    """The requestor drops feedback that has an SRH."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return feedback.packet.envelope.srh is None


@fault("decapsulated-feedback-dropped", "MRC-9.3.5.1-2")
class DecapsulatedFeedbackDropped(Reader):
    """An SRv6 requestor drops feedback that has lost its outer header."""

    def accepts(self, feedback: Received[Packet]) -> bool:
        return feedback.packet.envelope.outer is not None or not self.qp.srv6


@on_the_way_out("segments-listed-first-to-last", "MRC-9.3.5-2", Write)
def segments_listed_first_to_last(write: Write) -> None:
    """The SRH lists both containers, in the order in which they are used."""
    envelope = write.envelope
    if envelope.srh and envelope.outer and envelope.srh.segments_left:
        envelope.srh.last_entry, envelope.segments = 1, envelope.outer.dst + envelope.segments
