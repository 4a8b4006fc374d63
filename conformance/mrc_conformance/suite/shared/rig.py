"""A QP that its congestion window holds back, answered a round trip at a time."""

from collections.abc import Callable

from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.rounds import Delay, Trend
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.requests import Reply
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, NackReason, PathMark
from mrc_spec.device import Capability, CcProfile, Setting

WINDOW = 24  # packets
TARGET_DELAY = 1_500_000
SLOW_BY = 2_400_000
UNSHAPED = (
    "the test bed or the device's timestamps do not let the tester set the round trip that the device sees"
)
_CLOCK_READINGS = 16  # lone packets, the quickest of which sets the device's clock against the tester's
_WINDOWS_IN_A_LONG_WRITE = 32
_PACE_NS = 300_000
_SHORT_BASE = 200_000
_ABOVE_BASE = 20_000  # a sample under the base would lower it


class Rig:
    """Its times suit a software tester: far above a fabric's, and under half the timestamp's wrap."""

    def __init__(
        self,
        peer: ResponderPeer,
        *,
        quick_adapt: bool = False,
        stored_times: bool = False,
        service_time: bool = False,
        fair_increase: int = 2,
        first: Callable[[], None] = lambda: None,
    ) -> None:
        """`first` is done between connecting and the first write."""
        peer.controller.needs(Capability.NSCC)
        self.peer = peer
        self.packet = packet = peer.pmtu + LARGEST_NOMINAL_HEADERS
        # In virtual time the round trip is a true one, so the base has to leave room for a lull.
        quiesce = peer.pace.settle_ns + 250_000
        fits = stored_times or quiesce + SLOW_BY < WRAP_NS * 0.45  # Only a timestamp wraps.
        self.base = quiesce if fits and not peer.real_time else _SHORT_BASE
        cc = CcProfile(
            "nscc", self.base, TARGET_DELAY, WINDOW * packet, quick_adapt, eta=0, fi=fair_increase * packet
        )
        peer.connect(cc=cc, peer_service_time=service_time)
        if stored_times and peer.declared.settings[Setting.TIMESTAMPS] != "fixed":
            peer.session.configure(Setting.TIMESTAMPS, 0, peer.sender.qpn)
        first()
        self.held: list[Copy] = []
        for _ in range(_CLOCK_READINGS if peer.real_time else 0):
            peer.post(length=peer.pmtu)
            self.held += peer.wait_for(within=peer.pace.settle_ns)
            if peer.queues_writes:
                peer.deliver(*self._take(None))
        self._top_up()
        self.end_round()
        if stored_times and any(copy.packet.tseth for copy in self.held):
            peer.cannot("the device sends timestamps, and its timestamps setting is fixed")

    def _top_up(self) -> None:
        windows = _WINDOWS_IN_A_LONG_WRITE if self.peer.queues_writes else 1
        for _ in range(3):
            if self.peer.sender.backlog < 2 * WINDOW:
                self.peer.post(length=windows * WINDOW * self.peer.pmtu)

    def end_round(self) -> None:
        peer = self.peer
        peer.settle()
        self._top_up()
        peer.session.poll_until(lambda: True)
        self.held = sorted([*self.held, *peer.responder.take_fresh()], key=lambda copy: copy.index)
        if not peer.sender.sound:
            peer.cannot("the transfer did not go on")
        if len(self.held) - len({copy.index for copy in self.held}) > WINDOW:
            peer.cannot("the device resends whole windows before they are answered, so none can be read")

    def _delay(self, delay: Delay) -> None:
        peer = self.peer
        peer.network.rtt = rtt = self.base + _ABOVE_BASE + SLOW_BY * (delay is Delay.SLOW)
        if not self.held:
            peer.audit(patiently=True)
            peer.cannot("the device stopped sending")
        peer.wait(max(copy.frame.time for copy in self.held) + rtt - peer.now())

    def _take(self, copies: list[Copy] | None) -> list[Copy]:
        taken = self.held if copies is None else copies
        self.held = [copy for copy in self.held if copy not in taken]
        return taken

    def sack(
        self,
        copies: list[Copy] | None = None,
        delay: Delay = Delay.FAST,
        *,
        marked: bool = False,
        penalty: int = 0,
        restore: bool = False,
        as_original: bool = False,
    ) -> None:
        """By default for all that is held."""
        peer = self.peer
        self._delay(delay)
        for copy in self._take(copies):
            peer.responder.receive(copy)
            reply = peer.inbox.sack(
                copy, PathMark.SKIP if marked else PathMark.NONE, penalty, restore=restore
            )
            self._send(reply.but(rtx=0) if as_original else reply)

    def _send(self, reply: Reply) -> None:
        """In real time one at a time, since a queue at the device would add to its round trips."""
        peer, fresh = self.peer, self.peer.responder.fresh
        seen = len(fresh)
        peer.send(reply)
        if peer.real_time and not peer.session.wire.wait(_PACE_NS, lambda: len(fresh) > seen):
            peer.session.ping({reply.about.port if reply.about else peer.declared.planes[0]})

    def nack(self, copies: list[Copy] | None, reason: NackReason) -> None:
        if self.held:
            self._delay(Delay.FAST)
        for copy in self._take(copies):
            self._send(self.peer.inbox.nack(copy, reason))

    def lose(self, copies: list[Copy]) -> None:
        self._take(copies)

    def round(self, delay: Delay = Delay.FAST, *, ack: bool = True, **signals: bool | int) -> None:
        earlier = self.peer.inbox.received.cack
        self.sack(None, delay, **signals)  # type: ignore[arg-type]
        if ack:  # for the round before: an ACK that overtook these SACKs would free the window unsignalled
            self.peer.responder.acknowledge(earlier)
        self.end_round()

    @property
    def trend(self) -> Trend | None:
        rounds = self.peer.sender.rounds
        return rounds.trend if rounds else None

    def open(self) -> None:
        """A device may start below its ceiling."""
        for _ in range(WINDOW):
            if len(self.held) >= WINDOW - 1:
                return
            self.round()

    def shrink(self) -> None:
        for _ in range(2 * WINDOW):
            if len(self.held) <= WINDOW // 2:
                return
            self.round(Delay.SLOW, marked=True)
        self.peer.cannot("marks and delay did not shrink the window, so it has no room to grow")
