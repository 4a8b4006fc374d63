"""Lawful devices that keep to the letter of the specification where the reference does something else."""

from dataclasses import replace

from mrc_conformance.suite.mutations import also, on_the_way_out, variant
from mrc_conformance.suite.variants.requestors import TailLossRetransmission
from mrc_reference.feedback import Feedback
from mrc_reference.paths.profiles import Path
from mrc_reference.pipeline import Received
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.in_flight import InFlight
from mrc_reference.sending.round_trip import RoundTrip
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec.constants import TIMESTAMP_MODULUS
from mrc_spec.headers import CcState, Tseth
from mrc_spec.packets import EndpointResponse, Packet, Probe, Write


@variant("window-as-in-table-7-4")
class WindowAsInTable(Scoreboard):
    """Reading R18: unack_psn starts one below the first PSN, and is the first hole after that."""

    def in_window(self, number: int) -> bool:
        return super().in_window(number - (not self.qp.dynamic_mpr and self.cack >= 0))


@variant("two-tail-loss-retransmissions")
class TwoTailLossRetransmissions(TailLossRetransmission):
    """A message's last packet goes again twice before its first timeout (Table 6-10)."""

    def _is_early(self, flight: Flight) -> bool:
        return flight.transmissions <= 2 and flight.number == flight.message.last


@variant("loss-found-at-a-full-window")
class LossFoundAtAFullWindow(LossDetector):
    """A hole is taken for a loss only once the PSN window has filled behind it (Table 6-10)."""

    def may_suspect(self, flight: Flight) -> bool:
        board = self.scoreboard
        return super().may_suspect(flight) and not board.in_window(board.highest_arrived + 2)


@variant("probes-draw-the-service-time")
class ProbesDrawTheServiceTime(Feedback):
    """A probe has no TSETH, so its answer holds the service time alone (§7.5.5.8)."""

    def cc_state(self, trigger: Received[Packet], now: int) -> CcState:
        state, probe = super().cc_state(trigger, now), trigger.packet
        if not (
            isinstance(probe, Probe) and self.qp.service_time and probe.peth.ftype and not probe.peth.tsr
        ):
            return state
        return replace(state, tx_timestamp=(state.tx_timestamp - probe.peth.tx_timestamp) % TIMESTAMP_MODULUS)


@on_the_way_out("migration-bit-in-endpoint-responses", None, EndpointResponse)
def _migration_bit(response: EndpointResponse) -> None:
    """An endpoint response has BTH.m set, as RC's packets do. Table 7-11 does not cover it."""
    response.bth.m = 1


def _offset(port: int) -> int:
    return 20_000 * port


@variant("a-clock-for-each-port")
class AClockForEachPort(Builder):
    """Each port stamps its packets from a counter of its own (§6.2.2.3)."""

    def write(self, flight: Flight, path: Path, stamp: Tseth | None, *, ack_request: bool) -> Write:
        if stamp:
            stamp = replace(
                stamp, tx_timestamp=(stamp.tx_timestamp + _offset(path.ev.port)) % TIMESTAMP_MODULUS
            )
        return super().write(flight, path, stamp, ack_request=ack_request)


@also("a-clock-for-each-port")
class KnowsEachPortsClock(RoundTrip):
    def sample(self, flight: Flight | None, timestamp: int, rtx: int, now: int) -> int | None:
        if not self.timestamps:
            return super().sample(flight, timestamp, rtx, now)
        if flight is None or flight.path is None or not self.is_unambiguous(flight, rtx):
            return None
        return super().sample(flight, timestamp - _offset(flight.path.ev.port), rtx, now)


@variant("cancelled-packet-leaves-flight-twice")
class CancelledPacketLeavesFlightTwice(InFlight):
    """§8.4 and §8.5: a packet that is NACKed and then arrives after all comes off for each of the two."""

    def on_delivered(self, flight: Flight) -> None:
        self.acknowledged += flight.size
