"""Records what a cumulative acknowledgement shows a responder to have accepted."""

from typing import cast

from mrc_conformance.judge.capture_trackers.arrivals import CapturedArrival
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.flow import UNKNOWN, Flow
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition, Trait
from mrc_conformance.judge.trackers.observations import Accepted
from mrc_spec import psn
from mrc_spec.constants import FIRST_OPCODES

_SAMPLE = 512  # The rules on `Accepted` can only pass, so they need not see every ordinary packet.


def note_acknowledged(engine: CaptureEngine, flow: Flow, cack: int, base: int = 0, bits: int = 0) -> None:
    """Records a cumulative acknowledgement. `bits` is a bitmap from `base` that is known to be true."""
    if cack <= flow.acknowledged and (cack <= flow.confirmed or not flow.anchor.holds):
        if bits:
            flow.credit(cack, base, bits)
        return
    flow.acknowledged = max(cack, flow.acknowledged)
    if flow.anchor.holds and cack > flow.possible.cack:
        flow.lose_anchor()  # The requestor will not send what it has been told has arrived.
    if not flow.anchor.holds:
        flow.possible = flow.possible.through(min(cack, flow.top))
        return
    if flow.at_responder and flow.healthy:
        wraps = ((flow.origin or 0) + cack) % psn.MODULUS < psn.MPR_UNIT
        if (
            engine.accepted < _SAMPLE
            or wraps
            or (flow.not_taken and Trait.AFTER_TRIM not in flow.context.traits_accepted)
        ):
            _note_accepted(engine, flow, cack)
    while flow.not_taken and flow.not_taken[0].index <= cack:
        flow.not_taken.popleft()
    flow.credit(cack, base, bits)


def _note_accepted(engine: CaptureEngine, flow: Flow, cack: int) -> None:
    for index in range(max(flow.confirmed, flow.forgotten_through) + 1, cack + 1):
        copies = cast(list[CapturedArrival], flow.by_index.get(index, []))
        whole = [copy for copy in copies if copy.disposition is not Disposition.TRIMMED and not copy.doubtful]
        if len(whole) == 1 and (taken := whole[0]).disposition is Disposition.NEW:
            engine.accepted += 1
            taken.traits = _traits(flow, taken)
            flow.context.traits_accepted |= taken.traits
            engine.hear(flow.rule_set, Accepted(flow.context, taken.number, flow, taken))


def suspected(flow: Flow, dropped: Arrival) -> Arrival:
    """Returns the dropped arrival, with the traits that may explain the drop.

    Those are its traits that no packet accepted by this device has had.
    """
    dropped.traits = _traits(flow, dropped) - flow.context.traits_accepted
    return dropped


def _traits(flow: Flow, arrival: Arrival) -> set[Trait]:
    caught, index, origin = cast(CapturedArrival, arrival), arrival.index, flow.origin or 0
    ahead = index > flow.lowest and (caught.after_gap or flow.lowest <= caught.hole < index)
    starts = arrival.packet.bth.opcode in FIRST_OPCODES
    reached = origin + (flow.lowest - 1 if arrival.known is UNKNOWN else arrival.known.psns.cack)
    earlier = [copy for copy in flow.by_index.get(index, ()) if copy.number < arrival.number]
    holds = {
        Trait.AHEAD: ahead,
        Trait.AHEAD_OF_OTHER_MESSAGE: ahead and starts,
        Trait.AHEAD_OF_OWN_MESSAGE: ahead and caught.after_gap and not starts,
        Trait.ACROSS_WRAP: (reached + 1) // psn.MODULUS < (origin + index) // psn.MODULUS,
        Trait.ENCAPSULATED: arrival.packet.envelope.outer is not None,
        Trait.AFTER_TRIM: any(copy.disposition is Disposition.TRIMMED for copy in earlier),
    }
    return {trait for trait, held in holds.items() if held}
