"""§6.5.1 and §7.4.6: reliability probes."""

import pytest

from mrc_conformance.cases.responder.steps import time_against_data
from mrc_conformance.tester import RequestorPeer, exercises
from mrc_spec import psn


@exercises("MRC-7.4.6-1", "MRC-7.4.6-2")
def test_each_probe_is_answered_with_its_id(peer: RequestorPeer) -> None:
    for probe_id in (0, 1, 0x7FFF, 0x8000, 0xFFFF):
        peer.ask_state(probe_id=probe_id)


@exercises("MRC-7.4.6-1")
def test_probes_in_flight_together_are_all_answered(peer: RequestorPeer) -> None:
    peer.send(peer.probe(), *peer.write(packets=2), peer.probe(timestamp=False), peer.probe(tsr=1))


@exercises("MRC-7.4.6-3")
@pytest.mark.parametrize("distance", [-3, 1 << 20])
def test_a_probes_psn_means_nothing(peer: RequestorPeer, distance: int) -> None:
    peer.send(peer.probe().with_bth(psn=psn.add(peer.route.first_psn, distance)))


@exercises("MRC-6.5.1-1", "MRC-6.3.2-4")
def test_a_probe_uses_up_no_psn(peer: RequestorPeer) -> None:
    peer.send(peer.probe().with_bth(psn=peer.route.first_psn))
    peer.audit()
    peer.send(*peer.write())


@exercises("MRC-7.4.6-7")
def test_a_probes_answer_shows_the_holes(peer: RequestorPeer) -> None:
    packets = peer.singles(9)
    peer.send(*(packets[index] for index in (0, 1, 3, 4, 8)))
    peer.settle()
    peer.ask_state()


@exercises("MRC-7.4.6-6")
def test_a_probe_is_answered_about_as_fast_as_data(peer: RequestorPeer) -> None:
    time_against_data(peer, "MRC-7.4.6-6", peer.ask_state)


@exercises("MRC-7.5.5.3-2")
def test_unused_bth_fields_of_a_probe_are_ignored(peer: RequestorPeer) -> None:
    unused = {"se": 1, "m": 1, "pad": 3, "var_res": 0x3F, "inv_res": 0xF}
    peer.send(*(peer.probe().with_bth(**{name: value}) for name, value in unused.items()))
