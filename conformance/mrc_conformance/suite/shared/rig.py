"""A rig for measuring a requestor's congestion window from outside.

It keeps more data posted than the window allows, and holds every packet that the device sends. Once the
device has quiesced, the held packets are its window. A case then answers them with the delay, marks or NACKs
that it wants, which makes one round, and the next round shows how the window moved.
"""

from collections.abc import Callable
from typing import Any

from mrc_conformance.judge.trackers.requestor.clock import WRAP_NS
from mrc_conformance.judge.trackers.requestor.nscc_parameters import NsccParameters
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.rounds import Delay, Trend
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.requests import Reply
from mrc_spec.constants import LARGEST_NOMINAL_HEADERS, NackReason, PathMark
from mrc_spec.device import Capability, CcProfile, Setting

WINDOW = 24  # packets
RTT_NOT_CONTROLLABLE = (
    "the test bed or the device's timestamps do not let the tester set the round trip that the device sees"
)
NO_LINK_SPEED = "the agent declares no link_gbps, from which NSCC's defaults follow"
_CLOCK_READINGS = 16  # single packets; the quickest gives the offset of the device's clock
_WINDOWS_IN_A_LONG_WRITE = 32
_PACE_NS = 300_000
_SHORT_BASE = 200_000
_SOFTWARE_UNIT_NS = 1_000_000
_SHORTEST_UNIT_NS = 4000
# For stored send times on real interfaces. The longest delay must still fit into a SACK as service time.
_STORED_UNIT_NS = 3_400_000
_SPACING_NS = 1_000_000  # between packets, so that the tester can answer each on time
_BETWEEN_ROUNDS_NS = 16_000_000  # for the pings and the control calls
_ABOVE_BASE = 20_000
_SLOW = 1.6  # times the target delay


class CwndRig:
    """A QP under NSCC whose packets are answered one round trip at a time.

    Its delays suit a software tester. They are far longer than a fabric's, but under half of the time in
    which a timestamp wraps. For a device that declares its latency, they scale with the tester's pauses.
    """

    def __init__(
        self,
        peer: ResponderPeer,
        *,
        quick_adapt: bool = False,
        stored_times: bool = False,
        service_time: bool = False,
        trimming: bool = True,
        window: int = WINDOW,
        fair_increase: int = 2,
        eta: int = 0,
        peer_mpr: int = 1,
        adjust: Callable[[CcProfile], CcProfile] = lambda profile: profile,
        least_unit_ns: int = _SHORTEST_UNIT_NS,
        first: Callable[[], None] = lambda: None,
    ) -> None:
        """Connects, calls `first`, and posts writes until the window is full.

        With `stored_times`, timestamps are switched off, so the device must store its send times. The
        window's ceiling and NSCC's two increases are in packets. `adjust` may change the CC profile that
        results, or leave parameters to their defaults.
        """
        peer.controller.needs(Capability.NSCC)
        self.peer = peer
        self.packet = packet = peer.pmtu + LARGEST_NOMINAL_HEADERS
        unit = _SOFTWARE_UNIT_NS
        if peer.pace.declared_latency_ns:
            unit = min(max(peer.pace.settle_ns, least_unit_ns), unit)
        # A stored send time cannot be adjusted, so on real interfaces each packet is held for its round trip.
        self._holds_each = stored_times and peer.real_time
        if self._holds_each:
            unit = _STORED_UNIT_NS
        target_delay = unit * 3 // 2
        # An RTT sample below the base RTT would lower the device's base. One within a microsecond of it
        # brings on the fast increase, which so small a window would hardly show.
        self.above_base = min(unit // 12, _ABOVE_BASE)
        # In virtual time the whole round trip elapses, so the base RTT must let the device quiesce.
        quiesce = peer.pace.settle_ns + unit // 4
        # Stored send times do not wrap.
        fits = stored_times or quiesce + _SLOW * target_delay < WRAP_NS * 0.45
        base = quiesce if fits and not peer.real_time else _SHORT_BASE
        if self._holds_each:
            base = window * _SPACING_NS + 2 * peer.pace.settle_ns + _BETWEEN_ROUNDS_NS
        increases = {"eta": eta * packet, "fi": fair_increase * packet}
        cc = adjust(CcProfile("nscc", base, target_delay, window * packet, quick_adapt, **increases))
        parameters = NsccParameters.of(cc, peer.pmtu, peer.declared.link_gbps, trimming=trimming)
        if parameters is None:
            peer.cannot(NO_LINK_SPEED)
        self.base, self.target_delay = cc.base_rtt, parameters.target_delay
        self.slow_by, self.window = round(_SLOW * self.target_delay), parameters.max_cwnd // packet
        without_trims: dict[str, Any] = {} if trimming else {"peer_trim_nack": False}
        peer.connect(cc=cc, peer_mpr=peer_mpr, peer_service_time=service_time, **without_trims)
        if stored_times and peer.declared.settings[Setting.TIMESTAMPS] != "fixed":
            peer.session.configure(Setting.TIMESTAMPS, 0, peer.sent.qpn)
        first()
        self.held: list[Copy] = []
        for _ in range(window if self._holds_each else _CLOCK_READINGS if peer.real_time else 0):
            posted_at = peer.now()
            peer.post(length=peer.pmtu)
            self.held += (copies := peer.wait_for(within=peer.pace.settle_ns))
            if self._holds_each and not copies:
                break
            if self._holds_each:
                peer.wait(posted_at + _SPACING_NS - peer.now())
            if peer.queues_writes:
                peer.deliver(*self._take(None))
        self._top_up()
        self.end_round()
        if stored_times and any(copy.packet.tseth for copy in self.held):
            peer.cannot("the device sends timestamps, and its timestamps setting is fixed")

    def _top_up(self) -> None:
        """Posts more data, so that the device does not run out of packets to send."""
        windows = _WINDOWS_IN_A_LONG_WRITE if self.peer.queues_writes else 1
        for _ in range(3):
            if self.peer.sent.backlog < 2 * self.window:
                self.peer.post(length=windows * self.window * self.peer.pmtu)

    def end_round(self) -> None:
        """Waits for the device to quiesce, and holds the packets that it has sent."""
        peer = self.peer
        peer.settle()
        self._top_up()
        peer.session.poll_until(lambda: True)
        self.held = sorted([*self.held, *peer.responder.take_fresh()], key=lambda copy: copy.index)
        if not peer.scoreboard.sound:
            peer.cannot("the transfer did not go on")
        if len(self.held) - len({copy.index for copy in self.held}) > self.window:
            peer.cannot("the device resends whole windows before they are answered, so none can be read")

    def _delay(self, delay: Delay) -> None:
        """Sets the round trip for the device to see, and waits until the newest held packet is that old."""
        peer = self.peer
        peer.network.rtt = rtt = self.base + self.above_base + self.slow_by * (delay is Delay.SLOW)
        if not self.held:
            peer.audit(patiently=True)
            peer.cannot("the device stopped sending")
        if not self._holds_each:
            peer.wait(max(copy.frame.time for copy in self.held) + rtt - peer.now())

    def _await_turn(self, copy: Copy) -> None:
        if self._holds_each:
            self.peer.wait(copy.frame.time + (self.peer.network.rtt or 0) - self.peer.now())

    def _take(self, copies: list[Copy] | None) -> list[Copy]:
        """Stops holding those packets, or all of them for None, and returns them."""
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
        """Sends a SACK for each of `copies`, or by default for every held packet.

        With `as_original`, each SACK has rtx 0, as if it answered the first transmission.
        """
        peer = self.peer
        self._delay(delay)
        for copy in self._take(copies):
            self._await_turn(copy)
            peer.responder.receive(copy)
            reply = peer.inbox.sack(
                copy, PathMark.SKIP if marked else PathMark.NONE, penalty, restore=restore
            )
            self._send(reply.but(rtx=0) if as_original else reply)

    def sack_together(self, copies: list[Copy], penalty: int) -> None:
        """Sends one marked SACK for all of `copies`."""
        for copy in self._take(copies[:-1]):
            self.peer.responder.receive(copy)
        self.sack(copies[-1:], marked=True, penalty=penalty)

    def _send(self, reply: Reply) -> None:
        """Sends a reply. Real time needs pacing, since a queue at the device would add to the round trip."""
        peer, fresh = self.peer, self.peer.responder.fresh
        seen = len(fresh)
        peer.send(reply)
        if peer.real_time and not peer.session.wire.wait(_PACE_NS, lambda: len(fresh) > seen):
            peer.session.ping({reply.about.port if reply.about else peer.declared.planes[0]})

    def nack(self, copies: list[Copy] | None, reason: NackReason) -> None:
        if self.held:
            self._delay(Delay.FAST)
        for copy in self._take(copies):
            self._await_turn(copy)
            self._send(self.peer.inbox.nack(copy, reason))

    def lose(self, copies: list[Copy]) -> None:
        self._take(copies)

    def round(self, delay: Delay = Delay.FAST, *, ack: bool = True, **signals: bool | int) -> None:
        """SACKs every held packet with that delay and those signals, and ends the round."""
        earlier = self.peer.inbox.received.cack
        self.sack(None, delay, **signals)  # type: ignore[arg-type]
        # The ACK covers only the round before. One that covered these packets could overtake their SACKs,
        # and free the window before the device saw the congestion signals.
        if ack:
            self.peer.responder.acknowledge(earlier)
        if ack and self.window > WINDOW:
            # Two such windows may be more than the device keeps unacknowledged. The wait is a small part
            # of a pause, because the longest pauses already use up what the ACK timer allows.
            self.peer.wait(max(self.peer.pace.settle_ns // 16, self.target_delay // 5))
            self.peer.responder.acknowledge()
        self.end_round()

    @property
    def trend(self) -> Trend | None:
        rounds = self.peer.scoreboard.rounds
        return rounds.trend if rounds else None

    def open(self) -> None:
        """Runs uncongested rounds until the window is at its maximum, since a device may start lower."""
        for _ in range(WINDOW):
            if len(self.held) >= self.window - 1:
                return
            self.round()

    def needs_a_full_window(self) -> None:
        """Ends the case as not exercised if the device has not filled a window that is unusually large."""
        if len(self.held) < self.window - 1:
            self.peer.cannot(f"the device does not begin with {self.window} packets in flight")

    def await_the_next_interval(self) -> None:
        """Waits until an interval of quick adapt has run out."""
        self.peer.wait(self.base + self.target_delay)

    def open_calmly(self) -> None:
        """Opens the window, and marks two round trips.

        A device that holds its data while marked EVs rest stops here, so a later trim is not blamed for it.
        """
        self.open()
        self.round(marked=True)
        self.round(marked=True)

    def shrink(self) -> None:
        """Runs congested rounds until the window is at most half of its maximum."""
        if self.peer.pace.declared_latency_ns:
            # Trims take one round trip, where marks take dozens of a simulator's.
            self.nack(self.held[len(self.held) // 3 :], NackReason.TRIMMED_LASTHOP)
            self.end_round()
            self.round(marked=True)
        for _ in range(2 * WINDOW):
            if len(self.held) <= self.window // 2:
                return
            self.round(Delay.SLOW, marked=True)
        self.peer.cannot("marks and delay did not shrink the window, so it has no room to grow")
