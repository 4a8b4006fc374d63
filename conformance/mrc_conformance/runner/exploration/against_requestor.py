"""The steps of a story about a requestor. The tester is a conforming responder behind a faulty network."""

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.runner.exploration.story import EITHER, PICKS, SOMETIMES, Story, picked, step
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.requests import Reply
from mrc_spec.constants import NackReason, PathMark, Syndrome

_EVS = 8
_MOST_INCOMPLETE = 128  # as the device protocol promises
_PACES_IN_A_SETTLE_TIME = 50
_REASONS = {reason.name.lower(): reason for reason in NackReason if reason is not NackReason.UNEXP_EVENT}
_TROUBLES = {
    each.name.lower(): each
    for each in (Trouble.DEAD, Trouble.CONGESTED, Trouble.TRIMMING, Trouble.TRIMMING_LASTHOP)
}
_FEEDBACK = ("arrives", "arrives", "arrives", "late")


class AgainstRequestor:
    def __init__(self, peer: ResponderPeer, story: Story) -> None:
        timer = {"timeout": peer.pace.short_timeout} if story.short_timer else {}
        peer.connect(evs=peer.controller.spraying(_EVS), cc=None, send_psn=story.first_psn, **timer)
        self.peer = peer
        self._short_timer = story.short_timer
        self._on_the_way: list[Copy] = []
        self._arrived: list[Copy] = []
        self._feedback: list[Reply] = []  # all so far, sent or not
        self._immediates = 0

    @property
    def over(self) -> bool:
        return not self.peer.scoreboard.sound

    @property
    def has_begun(self) -> bool:
        return bool(self.peer.sent.writes)

    @property
    def _queue_is_full(self) -> bool:
        return self.peer.responder.incomplete >= _MOST_INCOMPLETE

    @property
    def retransmissions(self) -> list[int]:
        """The picks that are packets which the device has sent again."""
        return [pick for pick, copy in enumerate(self._on_the_way) if copy.packet.bth.rtx]

    def _has_packets(self) -> bool:
        return bool(self._on_the_way)

    def _has_probes(self) -> bool:
        return bool(self.peer.responder.probes or self.peer.responder.endpoint_requests)

    def _has_the_next_packet(self) -> bool:
        return any(copy.index == self.peer.inbox.received.cack + 1 for copy in self._on_the_way)

    def between_steps(self) -> None:
        peer = self.peer
        peer.wait(peer.pace.settle_ns // _PACES_IN_A_SETTLE_TIME)
        peer.session.poll_until(lambda: True)
        self._on_the_way += peer.responder.take_fresh()

    def _feed(self, reply: Reply, feedback: str = "arrives") -> None:
        self._feedback.append(reply)
        if feedback == "arrives":
            self.peer.send(reply)

    def _take(self, pick: int) -> Copy:
        return self._on_the_way.pop(pick % len(self._on_the_way))

    def _arrive(self, copy: Copy, marked: bool = False, feedback: str = "arrives") -> None:
        if self.peer.network.trouble_on(copy.path):
            self.peer.responder.answer([copy], ack=False)
            return
        self.peer.responder.receive(copy)
        self._arrived.append(copy)
        self._feed(self.peer.inbox.sack(copy, PathMark.SKIP if marked else PathMark.NONE), feedback)

    @step(
        lambda self: not self._queue_is_full,
        packets=(1, 1, 2, 3, 6),
        immediate=EITHER,
        last_bytes=(16, 0, 1, 254, 4096),
    )
    def post(self, packets: int, immediate: bool, last_bytes: int) -> None:
        """A write is posted. Its packets are on the way, until other steps say what becomes of them."""
        peer = self.peer
        self._immediates *= bool(peer.responder.incomplete)
        immediate &= self._immediates < peer.sent.attributes.peer_max_wimm
        self._immediates += immediate
        peer.post(
            length=(packets - 1) * peer.pmtu + min(max(last_bytes, packets > 1), peer.pmtu),
            immediate=immediate,
        )
        peer.session.wire.wait(peer.pace.settle_ns // 4, lambda: not peer.sent.backlog)

    @step(_has_packets, pick=PICKS, marked=SOMETIMES, feedback=_FEEDBACK)
    def arrive(self, pick: int, marked: bool, feedback: str) -> None:
        """A packet that is on the way arrives, and is SACKed. A late SACK is kept for `old_feedback`."""
        self._arrive(self._take(pick), marked, feedback)

    @step(_has_packets, backwards=EITHER)
    def all_arrive(self, backwards: bool) -> None:
        """All that is on the way arrives."""
        while self._on_the_way:
            self._arrive(self._take(-backwards))

    @step(_has_packets, pick=PICKS)
    def lose(self, pick: int) -> None:
        """A packet is lost."""
        self._take(pick)

    @step(_has_packets, pick=PICKS, reason=("trimmed", *_REASONS), feedback=_FEEDBACK)
    def nack(self, pick: int, reason: str, feedback: str) -> None:
        """A packet is trimmed or refused, and draws a NACK."""
        if not self.peer.inbox.received.has((copy := self._take(pick)).index):
            self._feed(self.peer.inbox.nack(copy, _REASONS[reason]), feedback)

    @step(lambda self: self._arrived, pick=PICKS, marked=SOMETIMES)
    def duplicate(self, pick: int, marked: bool) -> None:
        """A packet that has arrived comes again."""
        self._arrive(picked(self._arrived, pick), marked)

    @step(lambda self: self.peer.inbox.received.cack >= 0)
    def ack(self) -> None:
        """A transport ACK covers all that has arrived in order."""
        self.peer.responder.acknowledge(again=True)
        self._feedback.append(self.peer.inbox.ack())

    @step(lambda self: self._feedback, pick=PICKS)
    def old_feedback(self, pick: int) -> None:
        """An earlier SACK, NACK or ACK arrives late, or a second time."""
        self.peer.send(picked(self._feedback, pick))

    @step(packets=(1, 1, 7, 7, 20, 63, 127))
    def stream(self, packets: int) -> None:
        """A write of `packets` packets is posted and served, overtaking all that is on the way."""
        peer = self.peer
        if not self._queue_is_full:
            peer.post(length=packets * peer.pmtu)
        peer.serve(lambda: not peer.sent.backlog, peer.pace.settle_ns // 4)

    @step(lambda self: len(self.peer.sent.paths.uses) > 1, pick=PICKS, trouble=tuple(_TROUBLES))
    def path_fails(self, pick: int, trouble: str) -> None:
        """A path that the device has used starts to lose, mark or trim every packet. Any other path mends."""
        # The rules are not told, because their statistics of EV use hold only if nothing else goes wrong.
        network, paths = self.peer.network, list(self.peer.sent.paths.uses)
        network.affected_evs, network.trouble = frozenset([picked(paths, pick)]), _TROUBLES[trouble]

    @step(lambda self: self.peer.network.trouble)
    def paths_mend(self) -> None:
        """No path is in trouble."""
        self.peer.network.trouble = None

    @step(_has_probes)
    def answer_probes(self) -> None:
        """The device's probes so far are answered, except those on a dead path."""
        self.peer.responder.answer_probes()

    @step(lambda self: self._short_timer and not self.peer.all_acknowledged())
    def time_out(self) -> None:
        """If the device's timer is short, the tester stays silent until the device sends again."""
        self._on_the_way += self.peer.wait_for()

    @step(audit=SOMETIMES)
    def settle(self, audit: bool) -> None:
        """The device gets the time to act on its feedback. An audit also polls its completions."""
        self.peer.audit() if audit else self.peer.settle()

    @step(_has_the_next_packet, error=("access", "invalid", "operational"))
    def nak(self, error: str) -> None:
        """The first packet that has not arrived draws a transport NAK, which ends the connection."""
        peer = self.peer
        syndrome = next(each for each in Syndrome if error.upper() in each.name)
        peer.send(peer.inbox.nak(peer.inbox.received.cack + 1, syndrome))
        peer.settle()
