"""Tests the capture before the device: holds each suspicion against what the capture has shown of itself.

A promise that the capture contradicts is withdrawn, with every finding and pass that rests on it. A violation
that a missed frame could explain stands only as part of a pattern that loss cannot explain.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address

from mrc_conformance.capture.links import DAMAGED
from mrc_conformance.judge.capture_judge import Suspicion
from mrc_conformance.judge.engine import Verdict
from mrc_conformance.judge.needs import OF_A_TAP, Shows
from mrc_conformance.judge.outcome import Violation
from mrc_conformance.tools.check.frames import FrameCounts
from mrc_conformance.tools.check.judging import Judgement
from mrc_conformance.tools.check.options import CLOCK_ERROR_NS, Tap
from mrc_conformance.tools.check.paths import MOST_PATHS
from mrc_conformance.tools.check.results import ConversationResult, EndResult, FlowResult, Pass
from mrc_spec.constants import ROCE_UDP_PORT

ICRC = "MRC-6.2.2.1-1"
FEWEST_OCCASIONS = 4
OCCASIONS_FOR_EACH_MISSED = 8  # One request draws up to three replies, and not every missed frame shows.
_SELDOM = 4  # A violation that is rarer than one to so many passes may be the capture's.
_COARSE_NS = CLOCK_ERROR_NS // 100
_OF_ORDER = OF_A_TAP | Shows.CLOCK
_OF_IDENTITY = _OF_ORDER | Shows.CONNECTION | Shows.PAIRED


@dataclass(slots=True)
class Charge:
    """A suspicion that is to be reported."""

    suspicion: Suspicion
    address: bytes
    flow: FlowResult
    readings: dict[str, frozenset[str]]
    doubt: str | None = None  # why it is inconclusive


@dataclass
class Outcome:
    tap: Tap
    counts: FrameCounts
    flows: list[FlowResult] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)
    passes: dict[str, Pass] = field(default_factory=dict)  # the earliest of each requirement
    unclear: set[str] = field(default_factory=set)  # requirements with a violation that a gap explains
    shows: Shows = Shows.ANY
    warnings: list[str] = field(default_factory=list)


def weigh(judgement: Judgement) -> Outcome:
    return _Proof(judgement).outcome()


def _of_mrc(conversations: list[ConversationResult], counts: FrameCounts) -> Iterator[ConversationResult]:
    """Yields the conversations that are MRC, and counts the frames of the rest as other traffic."""
    kinds: defaultdict[object, set[bool | None]] = defaultdict(set)
    for each in conversations:
        kinds[each.hosts, each.udp_port].add(each.is_mrc)
    none_is_plain = not any(each.is_mrc for each in conversations)
    for each in conversations:
        beside = kinds[each.hosts, each.udp_port]
        by_its_port = none_is_plain and each.udp_port != ROCE_UDP_PORT
        by_its_company = False not in beside and (True in beside or by_its_port)
        if each.is_mrc or (each.is_mrc is None and by_its_company):
            counts += each.counts
            yield each
        else:
            counts.other += each.counts.other
            if each.counts.mrc:
                counts.note_other(f"another transport on port {each.udp_port}", each.counts.mrc)


class _Proof:
    def __init__(self, judgement: Judgement) -> None:
        self._judgement, self._options, self._info = judgement, judgement.options, judgement.info
        counts = FrameCounts()
        counts += judgement.counts
        for file in judgement.info.files:
            counts.other += file.passed_over
        self._conversations = list(_of_mrc(judgement.conversations, counts))
        flows = sorted((f for each in self._conversations for f in each.flows), key=lambda f: f.first_frame)
        self._outcome = Outcome(self._options.tap, counts, flows)
        self._writers = {flow.requestor for flow in flows if flow.origin is not None}
        self._readers = {flow.responder for flow in flows if flow.origin is not None}
        self._withdrawn = Shows.ANY  # from the whole capture
        self._recorded_drops = sum(file.drops for file in judgement.info.files) + judgement.mirror_losses
        # Each of these may have been a request or a reply of any connection.
        self._unread = self._recorded_drops + counts.other[DAMAGED] + counts.other["bad FCS"]
        self._missed: Counter[bytes] = Counter()
        self._slowest: Counter[bytes] = Counter()
        self._by_host: defaultdict[bytes, list[FlowResult]] = defaultdict(list)
        for each in self._conversations:
            missed = (
                each.counts.headers_cut + each.counts.unreadable + sum(flow.missed for flow in each.flows)
            )
            self._missed.update(dict.fromkeys(each.hosts, missed))
        for flow in flows:
            self._by_host[flow.responder].append(flow)
            self._slowest[flow.responder] = max(self._slowest[flow.responder], flow.slowest_reply_ns)
        self._excused = 0
        # Two ports' clocks may differ a little, one may be set back a little, and a tick may hide that.
        info = judgement.info
        self._order_is_unsure = info.resorted or info.ports > 1 or info.tick_ns >= _COARSE_NS

    def outcome(self) -> Outcome:
        outcome = self._outcome
        self._test_the_capture()
        doubtful: defaultdict[object, list[Charge]] = defaultdict(list)
        unchecked: defaultdict[object, list[Charge]] = defaultdict(list)
        times_met: Counter[object] = Counter()
        for conversation in self._conversations:
            for flow in conversation.flows:
                withdrawn = self._withdrawn_from(flow)
                if flow.entry and withdrawn & OF_A_TAP:
                    flow.entry["tap"] = Tap.MIDDLE
                for end in flow.ends:
                    self._note_passes(end, withdrawn, times_met)
                    for charge in self._charges(conversation, flow, end, withdrawn):
                        each = charge.suspicion
                        if each.disorder_may_explain and self._order_is_unsure:
                            self._excuse(each.requirement, each.count)
                        elif each.a_gap_may_explain or self._may_be_anothers(flow, each):
                            doubtful[end.address, each.requirement, each.rule, each.verdict].append(charge)
                        elif each.damage_may_explain:
                            unchecked[end.address, each.requirement, each.rule, each.verdict].append(charge)
                        else:
                            outcome.charges.append(charge)
            outcome.charges += _of_blank_icrcs(conversation)
        for charges in doubtful.values():
            self._weigh_pattern(charges, times_met)
        for charges in unchecked.values():
            self._weigh_unchecked(charges)
        outcome.passes = {key: each for key, each in outcome.passes.items() if key not in outcome.unclear}
        outcome.warnings += [*self._info.warnings, *self._about_the_frames()]
        return outcome

    # The capture

    def _test_the_capture(self) -> None:
        of_its_place, of_its_order = list(self._doubts_of_the_tap()), list(self._doubts_of_the_order())
        if of_its_place:
            self._withdrawn |= OF_A_TAP
        if of_its_order:
            self._withdrawn |= _OF_ORDER
        warnings = [f"{each}; it is judged as with --tap middle" for each in (*of_its_place, *of_its_order)]
        warnings += [f"{each}; {_ONLY_PATTERNS}" for each in self._recorded()]
        if warnings and self._options.tap is not Tap.MIDDLE:
            self._outcome.tap = Tap.MIDDLE
            self._outcome.warnings += warnings

    def _doubts_of_the_tap(self) -> Iterator[str]:
        both = sorted(self._writers & self._readers)
        if both and any(flow.view_by_role for flow in self._outcome.flows):
            yield (
                f"{ip_address(both[0])} both sends and receives writes, so --tap {self._options.tap} "
                "does not say which device was tapped (--at ADDRESS would)"
            )
        blanks = (each for conversation in self._conversations for each in conversation.blanks.items())
        if sender := next((address for address, each in blanks if each.at_their_receiver), None):
            yield f"frames from {ip_address(sender)} have no iCRC yet, as in a capture at that end"

    def _doubts_of_the_order(self) -> Iterator[str]:
        info = self._info
        if info.steps:
            yield f"the capture's clock went back {info.steps:,} times"
        if info.unsortable:
            yield "frames are too far out of time order to be sorted"
        # With coarse times, files that were written side by side can look like those of a ring.
        if info.tick_ns >= _COARSE_NS and (info.ports > 1 or len(info.files) > 1):
            yield f"the times are only to {info.tick_ns:,} ns, which cannot order several ports' frames"
        if disorder := next((flow.out_of_order for flow in self._outcome.flows if flow.out_of_order), None):
            yield (
                f"frame {disorder[0]} reports the packet in frame {disorder[1]}, which comes later, "
                "so the frames are out of order or the clocks may differ"
            )

    def _recorded(self) -> Iterator[str]:
        if drops := sum(file.drops for file in self._info.files):
            yield f"the capture records that {drops:,} frames were dropped"
        if self._judgement.mirror_losses:
            yield f"the mirror's sequence numbers skip {self._judgement.mirror_losses:,} frames"

    def _withdrawn_from(self, flow: FlowResult) -> Shows:
        withdrawn = self._withdrawn
        # Where frames may be far from their true order, one connection's can be among the next one's.
        may_be_mixed = Shows.CLOCK in withdrawn or flow.mixed or flow.crossed
        # One sign that two connections are mixed is common in a sound capture, so it takes two.
        signs = [flow.shares_its_qpn, flow.clashed, may_be_mixed]
        if flow.confused or sum(signs) >= 2:
            withdrawn |= _OF_IDENTITY
        # Either end may probe or ask, so only writes show which of the two was tapped.
        as_the_writes = (
            flow.responder in self._readers if flow.view is Tap.RESPONDER else flow.requestor in self._writers
        )
        if flow.view_by_role and flow.origin is None and not as_the_writes:
            withdrawn |= OF_A_TAP
        return withdrawn

    def _may_be_anothers(self, flow: FlowResult, suspicion: Suspicion) -> bool:
        """Returns whether a violation could come of a frame that was given to the wrong connection."""
        unsure = flow.crossed or (
            flow.shares_its_qpn and (self._info.ports > 1 or self._missed[flow.responder])
        )
        return bool(unsure and suspicion.rests_on & _OF_IDENTITY)

    def _about_the_frames(self) -> Iterator[str]:
        outcome, counts, at = self._outcome, self._outcome.counts, self._options.at
        if at and outcome.flows and all(each.hosts.isdisjoint(at) for each in self._conversations):
            yield "no MRC frame is from or to the address of --at, so all is judged as with --tap middle"
        if (missed := sum(flow.missed for flow in outcome.flows)) and outcome.tap is not Tap.MIDDLE:
            lacking = sum(flow.missed > 0 for flow in outcome.flows)
            yield (
                f"replies report {missed:,} packets that the capture lacks, on {lacking:,} of the "
                "connections; "
                f"{_ONLY_PATTERNS}"
            )
        if self._excused:
            yield (
                "apparent violations that the capture's own gaps can explain, and that are not reported: "
                f"{self._excused:,}"
            )
        if (late := sum(flow.never_anchored for flow in outcome.flows)) and outcome.tap is not Tap.MIDDLE:
            yield (
                "connections that no SACK fully accounts for, and that are judged as with --tap middle: "
                f"{late:,}"
            )
        if confused := sum(flow.confused for flow in outcome.flows):
            yield (
                "connections that cannot be told from another, so that each frame is judged by itself: "
                f"{confused:,}"
            )
        if unlisted := sum(flow.unlisted_packets for flow in outcome.flows):
            yield (
                f"packets on paths beyond a connection's first {MOST_PATHS:,}, which are not listed: "
                f"{unlisted:,}"
            )
        if counts.silently_cut:
            yield (
                f"{counts.silently_cut:,} frames are shorter than their IP length, and are taken as cut by "
                "a mirror; "
                "give --truncated-at to confirm that"
            )
        if counts.damaged:
            yield f"frames that were damaged on their way, and are held against nobody: {counts.damaged:,}"
        if counts.unfilled:
            yield f"frames that were captured before their iCRC was filled in: {counts.unfilled:,}"

    # The device

    def _note_passes(self, end: EndResult, withdrawn: Shows, times_met: Counter[object]) -> None:
        passes = self._outcome.passes
        self._outcome.shows |= end.shows & ~withdrawn
        for each in end.passes:
            times_met[end.address, each.requirement, each.rule] += each.times
            times_met[end.address, each.requirement] += each.times
            earlier = passes.get(each.requirement)
            is_first = earlier is None or (
                each.frame and earlier.frame and each.frame.number < earlier.frame.number
            )
            if is_first and not each.rests_on & withdrawn:
                passes[each.requirement] = each

    def _charges(
        self, conversation: ConversationResult, flow: FlowResult, end: EndResult, withdrawn: Shows
    ) -> Iterator[Charge]:
        for suspicion in end.suspicions:
            charge = Charge(suspicion, end.address, flow, end.readings)
            if suspicion.rests_on & withdrawn:
                continue
            if suspicion.waited and 2 * self._slowest[flow.responder] > self._options.settle_ns:
                charge.doubt = (
                    "the device's other replies take over half the settle time; raise timing.settle_ms"
                )
            if suspicion.waited and flow.of_endpoints and not self._was_up(flow, suspicion):
                continue
            if suspicion.requirement == ICRC and end.address in conversation.sniffed:
                charge.doubt = (
                    "its peer accepts those frames, so a sniffer may have seen them before their iCRC was "
                    "filled in"
                )
            yield charge

    def _was_up(self, flow: FlowResult, suspicion: Suspicion) -> bool:
        """Returns whether a host that left an endpoint request unanswered answered anything afterwards.

        Such a request is best-effort (§7.3), so a busy host that answers some is only warned.
        """
        time, others = suspicion.frames[0].time, self._by_host[flow.responder]
        busy = any(not each.of_endpoints and each.first_time <= time <= each.last_time for each in others)
        if busy and suspicion.times_met:
            suspicion.verdict = Verdict.WARN
        return any((each.last_reply_time or 0) > time for each in others)

    def _excuse(self, requirement: str, violations: int) -> None:
        self._excused += violations
        self._outcome.unclear.add(requirement)

    def _weigh_unchecked(self, charges: list[Charge]) -> None:
        """Reports one host's violations of one rule, if they are too many to be bits that were flipped."""
        if sum(each.suspicion.count for each in charges) < FEWEST_OCCASIONS:
            if charges[0].suspicion.verdict is Verdict.WARN:
                return
            for charge in charges:
                charge.doubt = (
                    "the capture does not hold the iCRC, so damage on the way would explain it; "
                    f"to fail, it must happen {FEWEST_OCCASIONS} times"
                )
        self._outcome.charges += charges

    def _weigh_pattern(self, charges: list[Charge], times_met: Counter[object]) -> None:
        """Reports one host's violations of one rule, if the capture's gaps cannot explain so many."""
        address, first = charges[0].address, charges[0].suspicion
        missed = self._missed[address] + self._unread
        least = FEWEST_OCCASIONS + OCCASIONS_FOR_EACH_MISSED * missed
        occasions = sum(len(each.suspicion.occasions) for each in charges)
        met = times_met[address, first.requirement, first.rule]
        if first.broken.symptom_of:
            met = max(met, times_met[address, first.broken.symptom_of] // FEWEST_OCCASIONS)
        on_one = any(
            len(each.suspicion.occasions) >= max(least, each.suspicion.times_met + 1) for each in charges
        )
        count = sum(each.suspicion.count for each in charges)
        # A whole plane's replies may be missing with no sign, so absent replies must be the rule.
        usual = count >= met if first.waited else _SELDOM * count >= met
        if (occasions >= least and usual) or (on_one and not first.broken.symptom_of):
            self._outcome.charges += charges
        elif missed or not first.a_gap_may_explain:
            self._excuse(first.requirement, count)
        elif first.verdict is Verdict.FAIL:
            for charge in charges:
                charge.doubt = charge.doubt or (
                    "a frame that the capture missed would explain it; to fail, it must happen on "
                    f"{FEWEST_OCCASIONS} "
                    "separate occasions, and not seldom"
                )
            self._outcome.charges += charges


_ONLY_PATTERNS = "what a missed frame would explain fails only if loss cannot account for it"


def _of_blank_icrcs(conversation: ConversationResult) -> Iterator[Charge]:
    """Yields a charge for each sender whose iCRCs are blank, unless its own sniffer plainly explains that."""
    for address, blanks in conversation.blanks.items():
        frame, message, doubt = blanks.first, "the iCRC is blank or constant", None
        if not blanks.at_their_receiver:
            if blanks.answered:
                continue
            message += ", and nothing shows the frame to have been accepted"
            doubt = (
                "a sender's sniffer may see a frame before its iCRC is filled in; capture at the other end"
            )
        elif blanks.accepted:
            doubt = "the traffic goes on, so the capture may be from the sender's own sniffer; check --tap"
        broken = Violation(message, "")
        suspicion = Suspicion(
            ICRC,
            "icrc_is_correct",
            Verdict.FAIL,
            broken,
            frame.number,
            [frame],
            frame.from_device,
            rests_on=Shows.TAPPED if blanks.at_their_receiver else Shows.ANY,
            a_gap_may_explain=False,
            damage_may_explain=False,
            waited=False,
            count=1,
        )
        yield Charge(suspicion, address, conversation.flows[-1], {}, doubt)
