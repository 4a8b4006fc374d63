"""Checks of reliability probes that several topics make."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.trackers.arrivals import Disposition
from mrc_conformance.judge.trackers.observations import Closed
from mrc_spec.packets import Probe

ANSWERED = "MRC-7.4.6-1"


def owed_an_answer(seen: Closed) -> bool:
    """Returns whether the arrival is a probe that was not NACKed, on a connection that has had no error."""
    return (
        seen.arrival.disposition is Disposition.PROBE
        and seen.connection.healthy
        and seen.arrival.nack_reason is None
    )


def names_both_contexts(probe: Probe, qpn: int, peer_qpn: int) -> Outcome:
    """Checks that a probe has its sender's context id in spdcid, and the peer's in dpdcid."""
    peth, own, peer = probe.peth, qpn & 0xFFFF, peer_qpn & 0xFFFF
    if (peth.spdcid, peth.dpdcid) == (own, peer):
        return MET
    found = f"a probe has spdcid 0x{peth.spdcid:04X} and dpdcid 0x{peth.dpdcid:04X}"
    # Table 7-6 leaves both ids blank in a probe, so two zeros only warn (reading R3).
    return Violation(found, f"0x{own:04X} and 0x{peer:04X}", warning=not (peth.spdcid or peth.dpdcid))
