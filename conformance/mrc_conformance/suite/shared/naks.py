"""Rules for an invalid request, which must get a transport NAK and end the connection."""

from collections.abc import Sequence

from mrc_conformance.judge.needs import ONLY_IN_A_RUN, Needs
from mrc_conformance.judge.outcome import MET, Outcome, Violation, violation_only
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Disposition, NakCause
from mrc_conformance.judge.trackers.memory import may_be_placed
from mrc_conformance.judge.trackers.observations import (
    AckSeen,
    FaultWaived,
    NakSeen,
    Placement,
    Quiet,
    StateSeen,
)
from mrc_spec.constants import Syndrome, name_of
from mrc_spec.device import QpState

NO_RECEIVE = "MRC-6.3.3-2"


def _expected(fault: NakCause) -> str:
    return f"NAK {fault.syndrome.name}"


def earns_a_nak(requirement: str, *, capture: Needs = ONLY_IN_A_RUN) -> None:
    """Registers the rules for a request that is invalid in the way that `requirement` describes.

    `capture` is for the rules that watch frames. The others watch memory and QP state.
    """
    # A capture does not show which receives were posted, so it cannot show that an ACK came too early.
    for_acks = ONLY_IN_A_RUN if requirement == NO_RECEIVE else capture

    def first(faults: Sequence[NakCause], *, optional_too: bool) -> NakCause | None:
        return next(
            (f for f in faults if requirement in f.requirements and (optional_too or not f.optional)), None
        )

    @rule(requirement, NakSeen, capture=capture)
    def syndrome_is_right(seen: NakSeen) -> Outcome:
        """The NAK for a request that is invalid in this way must carry that error's syndrome.

        If several requests on the connection are invalid, the syndrome of any of them is accepted. Where the
        NAK is optional (readings R12, R16 and R31), sending it fails only if the reading is pinned to the
        other option.
        """
        fault = first(seen.connection.faults, optional_too=True)
        if fault is None:
            return None
        if not seen.faults:
            return Violation(
                f"{fault.why} drew NAK {name_of(Syndrome, seen.nak.aeth.syndrome)}", _expected(fault)
            )
        if fault.optional and all(answered.optional for answered in seen.faults) and fault in seen.faults:
            reading, option, _ = fault.optional
            return violation_only(seen.context.readings.judge(reading, {option}, f"{fault.why} drew a NAK"))
        return None

    @rule(requirement, FaultWaived)
    def optional_nak_may_be_omitted(seen: FaultWaived) -> Outcome:
        """Where MRC leaves the NAK optional (readings R12, R16 and R31), a responder may send none.

        The rule records that choice, and fails only if the reading is pinned to the option with a NAK.
        """
        fault = seen.fault
        if requirement not in fault.requirements or not fault.optional:
            return None
        reading, _, option = fault.optional
        return violation_only(seen.context.readings.judge(reading, {option}, f"{fault.why} drew no NAK"))

    @rule(requirement, AckSeen, capture=for_acks)
    def is_not_acknowledged(seen: AckSeen) -> Outcome:
        """No transport ACK may cover a request that must be NAKed.

        The rule holds back where the NAK is optional. It only warns for a WriteIMM with no receive posted,
        because §6.3.3 ties that error to the completion, which may come after the ACK.
        """
        fault = first(seen.connection.faults, optional_too=False)
        if fault is None or seen.index < fault.arrival.index:
            return None
        # §6.3.3 ties this one error to delivering the completion, which may come after the ACK.
        return Violation(f"an ACK covers {fault.why}", _expected(fault), warning=requirement == NO_RECEIVE)

    @rule(requirement, Quiet, capture=capture)
    def nak_is_sent(seen: Quiet) -> Outcome:
        """A request that is invalid in this way must be NAKed before the responder falls silent.

        The rule holds back while a hole remains before the request (reading R14), and if the request may have
        been outside the window. It also holds back where the NAK is optional, and once the connection has
        ended or has rejected a valid packet.
        """
        connection = seen.connection
        fault = first(connection.faults, optional_too=False)
        if fault is None or connection.ended or connection.derailed:
            return None
        if not fault.arrival.sure or fault.arrival.index > connection.possible.cack:
            return None  # the NAK may wait for the holes before it (reading R14)
        return Violation(f"{fault.why} drew no NAK", _expected(fault), fault.arrival.number)

    @rule(requirement, StateSeen)
    def qp_enters_error(seen: StateSeen) -> Outcome:
        """After it has sent the NAK for this error, the responder's QP must be in ERROR.

        The state is judged only once the settle time has passed. An optional NAK must lead to ERROR too, but
        counts as a pass only for MRC-6.3.5-5.
        """
        fault = first(seen.connection.answered_faults, optional_too=True)
        if fault is None or not seen.connection.dead:
            return None
        if seen.state is not QpState.ERROR:
            return Violation(
                f"{fault.why} was NAKed, but the QP is still {seen.state}", "QP error", fault.arrival.number
            )
        # An optional NAK does not show that the device raises the errors that are mandatory.
        return MET if not fault.optional or requirement == "MRC-6.3.5-5" else None

    @rule(requirement, Placement)
    def nothing_is_written(seen: Placement) -> Outcome:
        """A write that fails the R_Key, permission or bounds check must not change memory.

        Nor may any write that is sent once the settle time has passed since the NAK. The payload of a packet
        with only a length error or a WriteIMM error is not judged, because RC may place it before finding the
        error.
        """
        if not seen.placed or may_be_placed(seen.arrival):
            return None
        if fault := first(seen.arrival.faults, optional_too=False):
            return Violation(f"{fault.why} changed memory", "memory unchanged")
        if seen.arrival.disposition is Disposition.AFTER_ERROR and (
            fault := first(seen.connection.answered_faults, optional_too=True)
        ):
            return Violation(f"the QP still places writes after the NAK for {fault.why}", "memory unchanged")
        return None
