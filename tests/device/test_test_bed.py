"""What a real test bed does to a run, with a lock-step device standing in for real time."""

import pytest

from bed import Bed
from mrc_spec.decode import decode
from mrc_spec.packets import Write


def one_write(peer):
    peer.send(*peer.write(length=100))


@pytest.mark.parametrize(
    ("losses", "verdict", "attempts"), [(0, "pass", 1), (2, "pass", 3), (99, "inconclusive", 4)]
)
def test_a_frame_that_the_bed_lost_has_the_case_retried_and_never_failed(losses, verdict, attempts):
    bed, lost = Bed(), []
    attachment, send = bed.bench.attachment, bed.bench.attachment.send

    def lossy_send(port, frame):
        packet = decode(frame)
        if isinstance(packet, Write) and len(packet.payload) == 100 and len(lost) < losses:
            lost.append(frame)
        else:
            send(port, frame)

    attachment.send, attachment.dropped = lossy_send, lambda: len(lost)
    attempt = bed.run(one_write, "MRC-6.3.1-4")
    assert (attempt.verdict, attempt.number, attempt.findings) == (verdict, attempts, [])
    assert bool(attempt.exercised) == (verdict == "pass")


def test_a_case_that_misses_its_requirement_does_not_pass():
    attempt = Bed().run(one_write, "MRC-6.3.1-4", "MRC-7.5.2-6")
    assert (attempt.verdict, attempt.reason) == ("inconclusive", "it did not exercise MRC-7.5.2-6")


def test_a_packet_beyond_the_window_may_be_overtaken_by_the_one_that_lets_it_in():
    def script(peer):
        first, *_, beyond = peer.singles(peer.window + 1, ack_request=True)
        peer.send(beyond, first)

    assert {Bed("jittery").run(script).verdict, Bed().run(script).verdict} == {"pass"}


def test_an_error_in_one_case_does_not_spoil_the_next():
    def bad_key(peer):
        (packet,) = peer.write()
        peer.send(packet.but(r_key=peer.unused_r_key(packet.r_key)))

    bed = Bed()
    assert [bed.run(bad_key, "MRC-6.3.5-2").verdict, bed.run(one_write, "MRC-6.3.2-4").verdict] == [
        "pass",
        "pass",
    ]


@pytest.mark.parametrize(("changes", "verdict"), [((), "inconclusive"), (("ack-credit-zero",), "fail")])
def test_a_refused_operation_passes_nothing_and_hides_no_failure(changes, verdict):
    def script(peer):
        peer.warm_up()
        peer.region(0)

    attempt = Bed(*changes).run(script, "MRC-6.4-1")
    assert (attempt.verdict, attempt.exercised) == (verdict, set())
    assert "refused register_memory" in attempt.reason


def test_an_agent_may_refuse_a_large_region():
    attempt = Bed().run(lambda peer: peer.region(1 << 30), "MRC-6.4-1")
    assert attempt.verdict == "not-exercised"
