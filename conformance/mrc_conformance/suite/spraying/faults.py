"""Spraying over EVs and planes, and leaving a bad path: the seeded faults."""

from collections.abc import Collection, Container
from dataclasses import replace
from random import Random

from mrc_conformance.suite.mutations import also, fault
from mrc_reference.framing import Framer
from mrc_reference.paths.planes import Planes
from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.paths.selection import Selector, Signal
from mrc_reference.policy.probing import Prober
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight
from mrc_spec.constants import NackReason, PathMark
from mrc_spec.evs import Ev, EvState
from mrc_spec.packets import Nack, Packet, Sack


@fault("disabled-port-carries-data", "MRC-9.3.2.1-1")
class DisabledPortCarriesData(Planes):
    """A disabled port still sends data."""

    def towards(self, peer: bytes) -> set[int]:
        return super().towards(peer) | self.config.disabled_ports


@fault("two-planes-only", "MRC-9.3.2-1")
class TwoPlanesOnly(Planes):
    """Data keeps to the first two planes."""

    def towards(self, peer: bytes) -> set[int]:
        return set(sorted(super().towards(peer))[:2])


@fault("denial-is-for-good", "MRC-10.2.2-1")
class DenialIsForGood(Profile):
    """A denied EV cannot be allowed again."""

    def set_state(self, ev: Ev, state: EvState) -> None:
        if state is EvState.DENIED:
            super().set_state(ev, state)


@fault("one-ev", "MRC-9.3.1-1")
class OneEv(Selector):
    """A QP keeps to an EV until it has a reason to leave it."""

    def next_in_turn(self) -> Path:
        return next((path for path in self.order if self.state(path) is EvState.GOOD), self.order[0])


@fault("same-order-for-all", "MRC-9.3.1-2")
class SameOrderForAll(Selector):
    """Every QP's shuffle has the same seed."""

    def reorder(self) -> None:
        Random(0).shuffle(self.order)


@fault("last-ev-never-used", "MRC-9.3.1-4")
class LastEvNeverUsed(Selector):
    """A profile's last EV starts out inactive."""

    def state(self, path: Path) -> EvState:
        return (
            EvState.DENIED if path is self.profile.paths[-1] and len(self.order) > 1 else super().state(path)
        )


@fault("evs-wear-out", "MRC-9.3.1-12")
class EvsWearOut(Selector):
    """After the first pass, one EV drops out of the rotation."""

    passes = 0

    def reorder(self) -> None:
        self.passes += 1
        if self.passes == 2 and len(self.order) > 1:
            self.order.pop()
        super().reorder()


@fault("skip-ignored", "MRC-9.3.1-5")
class SkipIgnored(Selector):
    """A congested EV takes its next turn as usual."""

    def on_mark(self, path: Path, mark: int) -> None:
        if mark != PathMark.SKIP:
            super().on_mark(path, mark)


@fault("skip-is-for-good", "MRC-9.3.1-5")
class SkipIsForGood(Selector):
    """A skipped EV never comes back."""

    def pass_over(self, path: Path) -> None:
        pass


@fault("always-skip-skips-once", "MRC-9.3.1-7")
class AlwaysSkipSkipsOnce(Selector):
    """ALWAYS_SKIP is read as SKIP."""

    def on_mark(self, path: Path, mark: int) -> None:
        super().on_mark(path, min(mark, PathMark.SKIP))


@fault("denied-ev-used", "MRC-9.3.1-8")
class DeniedEvUsed(Selector):
    """A denied EV stays in the rotation."""

    def state(self, path: Path) -> EvState:
        state = super().state(path)
        return EvState.GOOD if state is EvState.DENIED else state


@fault("bad-ev-used", "MRC-9.3.1-8")
class BadEvUsed(Selector):
    """An EV that has been announced as bad stays in the rotation."""

    def state(self, path: Path) -> EvState:
        state = super().state(path)
        return EvState.GOOD if state is EvState.ASSUMED_BAD else state


@fault("dead-path-kept", "MRC-9.3.1-9")
class DeadPathKept(Selector):
    """Losses never make an EV bad."""

    def on_lost(self, path: Path, serial: int) -> None:
        pass


@fault("probe-answer-unheeded", "MRC-9.3.1-11")
class ProbeAnswerUnheeded(Selector):
    """A bad EV stays bad when its probe is answered."""

    def on_probe_answered(self, path: Path, mark: int) -> None:
        pass


@fault("no-event-on-recovery", "MRC-10.2.2-2")
class NoEventOnRecovery(Selector):
    """An EV that turns good again raises no event."""

    def announce(self, path: Path, state: EvState) -> None:
        if state is not EvState.GOOD:
            super().announce(path, state)


@fault("retransmits-on-denied-evs", "MRC-9.3.1-8")
class RetransmitsOnDeniedEvs(Selector):
    """A retransmission takes the next EV in turn, whatever its state."""

    def choose(self, ports: Container[int], free: Container[int], avoid: Path | None) -> Path | None:
        turns = (self.next_in_turn() for _ in range(2 * len(self.order)) if avoid)
        again = next((path for path in turns if path is not avoid and path.ev.port in free), None)
        return again or super().choose(ports, free, avoid)


@fault("loss-only-skips", "MRC-9.3.1-9")
class LossOnlySkips(Selector):
    """A loss makes an EV miss its next twelve turns, and no more."""

    turns_to_miss: dict[Path, int] | None = None

    def on_lost(self, path: Path, serial: int) -> None:
        self.turns_to_miss = (self.turns_to_miss or {}) | {path: 12}
        self.signal(path, Signal.CONGESTED)

    def pass_over(self, path: Path) -> None:
        left = self.turns_to_miss = self.turns_to_miss or {}
        left[path] = left.get(path, 0) - 1
        if left[path] <= 0:
            super().pass_over(path)


@fault("bad-evs-not-probed", "MRC-9.3.1-10")
class BadEvsNotProbed(Prober):
    """A bad EV is never probed."""

    def take_due(self, bad: Collection[Path], now: int) -> list[tuple[int, Path]]:
        return []


@fault("lasthop-trim-skips", "MRC-9.3.1-6")
class LasthopTrimSkips(Requestor):
    """TRIMMED_LASTHOP makes an EV skipped."""

    def on_nack(self, nack: Nack, port: int, now: int) -> None:
        if nack.neth.nack_reason == NackReason.TRIMMED_LASTHOP:
            nack.neth.nack_reason = NackReason.TRIMMED
        super().on_nack(nack, port, now)


@fault("arrival-plane-credited", "MRC-9.3.2-2")
class ArrivalPlaneCredited(Reader):
    """An EV is looked for only on the plane that its feedback arrived on."""

    def path(self, entropy: int, sent_on: Path | None, port: int) -> Path | None:
        path = super().path(entropy, sent_on, port)
        return path if path and path.ev.port == port else None


@fault("packets-lost-in-disabled-port", "MRC-9.3.2.1-1")
class PacketsLostInDisabledPort(Framer):
    """A disabled port is still given data, and drops it."""

    def send(self, port: int, packet: Packet, udp_length: int | None = None) -> None:
        if port not in self.config.disabled_ports:
            super().send(port, packet, udp_length)


also("packets-lost-in-disabled-port")(DisabledPortCarriesData)


@fault("ev-on-the-next-port", "MRC-9.3.2-1")
class EvOnTheNextPort(Requestor):
    """Every sixteenth packet leaves by the port after its EV's."""

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        if flight.number % 16 == 15:
            ports = self.qp.config.usable_ports
            path = replace(path, ev=path.ev._replace(port=ports[path.ev.port % len(ports)]))
        super().transmit(flight, path, now)


@fault("denial-needs-a-new-qp", "MRC-9.3.2.1-1")
class DenialNeedsANewQp(Selector):
    """An EV that is denied after a QP's first packet stays in its rotation."""

    denied_at_first: frozenset[Ev] | None = None

    def state(self, path: Path) -> EvState:
        if self.denied_at_first is None:
            self.denied_at_first = frozenset(self.profile.denied)
        state = super().state(path)
        return EvState.GOOD if state is EvState.DENIED and path.ev not in self.denied_at_first else state


@fault("event-names-another-port", "MRC-10.2.2-2")
class EventNamesAnotherPort(Selector):
    """An event has its EV's port one too high."""

    def announce(self, path: Path, state: EvState) -> None:
        super().announce(replace(path, ev=path.ev._replace(port=path.ev.port + 1)), state)


@fault("sack-ignored-after-its-ack", "MRC-9.3.1-7")
class SackIgnoredAfterItsAck(Requestor):
    """A whole SACK is ignored once a transport ACK has covered its trigger."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        if sack.seth.pr or self.number(sack.seth.cack_psn) + sack.seth.ack_psn_offset > self.acked:
            super().on_sack(sack, port, now)


@fault("one-ev-for-each-message", "MRC-9.3.1-1", doubtful=True)
class OneEvForEachMessage(Requestor):
    """All the first transmissions of a message take one EV."""

    latest: Flight | None = None

    def transmit(self, flight: Flight, path: Path, now: int) -> None:
        if self.latest and self.latest.message is flight.message and not flight.transmissions:
            path = self.latest.path or path
        self.latest = flight
        super().transmit(flight, path, now)


@fault("mark-credited-to-the-latest-copy", "MRC-9.3.1-7")
class MarkCreditedToTheLatestCopy(Reader):
    """Feedback counts for the EV that its packet last took, whichever one it reflects."""

    def path(self, entropy: int, sent_on: Path | None, port: int) -> Path | None:
        return sent_on or super().path(entropy, sent_on, port)


@fault("minimum-of-active-evs-ignored", "MRC-10.2.2-3")
class MinimumOfActiveEvsIgnored(Selector):
    """All EVs but one can go bad, whatever the profile's minimum is."""

    def assume_bad(self, path: Path) -> None:
        if len(self.bad) + 1 < len(self.profile.paths):
            self.signal(path, Signal.UNREACHABLE)
