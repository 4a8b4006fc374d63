"""MRC-7.4.5-2 blames SACKs for two retransmissions only if nothing else explains either."""

import pytest

from bed import Bed
from mrc_reference.sending.requestor import Requestor

FAULT = "sacks-retransmit-again"
MID_MESSAGE, END_OF_MESSAGE = 0, 1


def verdicts(hole, retransmissions, *variants, first_by_probe=False):
    """Loses every copy of one packet of the first message, until it has gone again that often."""

    def script(peer):
        peer.connect()
        peer.network.loses_probes = lambda: not first_by_probe or peer.scoreboard.tracks[hole].copies > 1
        peer.post(2)
        if first_by_probe:
            peer.network.loses = lambda copy: copy.index == hole or not copy.packet.bth.rtx
            assert peer.serve(
                lambda: hole in peer.scoreboard.tracks and peer.scoreboard.tracks[hole].copies > 1
            )
        peer.network.loses = lambda copy: copy.index == hole
        for _ in range(retransmissions + 1):
            if hole in peer.scoreboard.tracks and peer.scoreboard.tracks[hole].copies > retransmissions:
                break
            peer.post(1)
            peer.serve_until_silent()
            peer.idle(peer.profile.timing.settle_ns)
        assert peer.scoreboard.tracks[hole].copies == 1 + retransmissions

    attempt = Bed(FAULT, *variants).run(script, judges_requestor=True)
    assert attempt.reason is None
    return {finding.level.value for finding in attempt.findings if finding.requirement == "MRC-7.4.5-2"}


@pytest.mark.parametrize(
    ("hole", "retransmissions", "expected"),
    [
        (MID_MESSAGE, 1, set()),
        (MID_MESSAGE, 2, {"fail"}),
        (END_OF_MESSAGE, 2, set()),
        (END_OF_MESSAGE, 3, {"fail"}),
    ],
)
def test_a_messages_last_packet_may_go_once_more_on_a_tail_loss_timer(hole, retransmissions, expected):
    assert verdicts(hole, retransmissions) == expected


def test_a_packet_that_asked_for_an_ack_may_have_been_a_tail(monkeypatch):
    monkeypatch.setattr(Requestor, "wants_ack", lambda self, flight: True)
    assert verdicts(MID_MESSAGE, 2) == {"warn"}
    assert "fail" in verdicts(MID_MESSAGE, 3)


def test_a_first_retransmission_that_a_probe_may_have_caused_leaves_doubt():
    assert verdicts(MID_MESSAGE, 2, "tail-losses-by-probe", first_by_probe=True) == {"warn"}
    assert "fail" in verdicts(MID_MESSAGE, 3, "tail-losses-by-probe", first_by_probe=True)
