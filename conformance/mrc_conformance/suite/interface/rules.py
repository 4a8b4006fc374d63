"""What a device's API offers and refuses: the rules."""

from mrc_conformance.judge.needs import Shows, breach
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.observations import SackSeen, SetUp
from mrc_conformance.judge.trackers.requestor.observations import CapabilityUsed, Silent, UnsupportedTried
from mrc_conformance.suite.shared.window import edge_text, is_held_at_the_edge, window_size
from mrc_spec.device import Capability
from mrc_spec.psn import MPR_UNIT

MPR_RANGE = (1, 32)
WIMM_RANGE = (0, 32)
MANY_QPS = 16
MANY_QPS_MPR = 8


@rule("MRC-10.1.2.2-1", SackSeen, capture=breach(Shows.CONNECTION | Shows.WINDOW))
def dynamic_mpr_needs_both_ends(seen: SackSeen) -> Outcome:
    """Dynamic MPR is on only if both ends have it.

    So when the peer lacks it, a responder's SACK.mpr must stay at 0 or at the MPR that the QP was
    connected with. The rule holds back for a device that does not declare dynamic MPR.
    """
    attributes, mpr = seen.connection.attributes, seen.sack.seth.mpr
    if Capability.DYNAMIC_MPR not in seen.context.facts.capabilities or attributes.peer_dynamic_mpr:
        return None
    if mpr not in (0, attributes.mpr):
        return Violation(
            f"the peer has no dynamic MPR, yet SACK.mpr moved from {attributes.mpr} to {mpr}", "mpr 0"
        )
    return MET


@rule("MRC-11.1-1", SetUp)
def recommended_limits_are_supported(seen: SetUp) -> Outcome:
    """A device should support MPRs of 1 to 32 and WriteIMM limits of 0 to 32, and 16 QPs that each have
    MPR 8 and 32 WriteIMMs.

    It is a violation if such a QP is refused, or if the device's declared limits rule it out. A pass needs
    those 16 QPs and both ends of each range to have been connected; other values are not tried.
    """
    if refused := seen.refused:
        return Violation(
            f"no QP with MPR {refused.mpr} and {refused.max_wimm} WriteIMMs: {seen.message}", "a connected QP"
        )
    many = sum(qp.mpr >= MANY_QPS_MPR and qp.max_wimm >= WIMM_RANGE[1] for qp in seen.connected) >= MANY_QPS
    mprs, limits = {qp.mpr for qp in seen.connected}, {qp.max_wimm for qp in seen.connected}
    return MET if many and mprs.issuperset(MPR_RANGE) and limits.issuperset(WIMM_RANGE) else None


@rule("MRC-10.2.1-1", UnsupportedTried)
def only_writes_are_taken(seen: UnsupportedTried) -> Outcome:
    """MRC carries only writes, so a Read, Send or Atomic work request should be refused.

    This is judged only on a device with the test hook that posts one.
    """
    return MET if seen.refused else Violation(f"a {seen.operation} work request was accepted", "a refusal")


@rule("MRC-10.2.1-2", CapabilityUsed)
def declared_capabilities_can_be_used(seen: CapabilityUsed) -> Outcome:
    """Software configures a device by the capabilities that it reports, so each of them should work.

    It is a violation to refuse a CC profile with NSCC's defaults, a QP with structured EVs, an EV probe or a
    port status update, if the device declares that capability. So is a refusal to destroy such a CC profile
    when no QP has used it. Structured EVs over IPv4 count only if that version is declared too. Other
    refusals are not judged.
    """
    if seen.refusal is None:
        return MET
    return Violation(f"it declares {seen.capability}, but {seen.refusal}", "the call to be taken")


@rule("MRC-10.1.2.2-1", Silent)
def the_peers_mpr_is_the_one_that_binds(seen: Silent) -> Outcome:
    """A requestor's PSN window is set by the MPR that its peer gave out of band, not by its own.

    When it stops with data waiting, it is a violation to have run as far past cack_psn as its own, larger
    MPR allows. A pass needs a stop at most one packet past the peer's edge. The rule holds back if the
    device's MPR is not the larger, and for a stop short of the peer's edge unless half the window is used
    and every packet but the holes has been SACKed.
    """
    sender, attributes = seen.sender, seen.sender.attributes
    if attributes.mpr <= attributes.peer_mpr or not is_held_at_the_edge(sender):
        return None
    if sender.span >= attributes.mpr * MPR_UNIT:
        return Violation(
            f"it sent as far as its own MPR of {attributes.mpr}; the peer's is {attributes.peer_mpr}",
            edge_text(sender),
        )
    return MET if sender.span <= window_size(sender) + 1 else None
