"""Two trimmed copies of a packet on one EV, with no timestamp: only a NACK's reason says which it answers."""

from itertools import permutations, product

import pytest

from bed import Bed
from capture_files import judged
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.device.profile.model import SIMULATED_DEVICE
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec.packets import Nack

PROFILE = """attachment: builtin
dscp: {control: 48}
capabilities: {trim_nack: yes, trim_lasthop: yes}
timing: {settle_ms: 0.4}
"""


def with_two_copies_of_each_packet(*changes):
    def script(peer):
        peer.warm_up()
        wire = peer._session.wire
        for order, marked in product(permutations([True, False]), permutations([True, False])):
            for packet in peer.singles(4):
                for lasthop, is_marked in zip(order, marked, strict=True):
                    wire._sport = 0
                    copy = peer.trimmed(packet.but(marked=is_marked, timestamp=False), lasthop=lasthop)
                    wire.send(peer.route, copy, 1)
                peer.settle()
        peer.ask_state()

    return Bed(*changes).run(script, "MRC-7.5.3-3", "MRC-7.5.3-5")


@pytest.mark.parametrize("variants", [(), ("jittery",)])
def test_each_nack_is_matched_to_the_copy_that_its_reason_fits(variants):
    attempt = with_two_copies_of_each_packet(*variants)
    assert (attempt.findings, attempt.reason) == ([], None)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_capture_blames_neither_order_of_the_nacks(swapped, tmp_path):
    frames = [each for each in with_two_copies_of_each_packet().events if isinstance(each, Frame)]
    records = [CaptureRecord(each.time, each.data, 0) for each in frames]
    nacks = [number for number, each in enumerate(frames) if isinstance(each.content, Nack)]
    assert len(nacks) == 32
    if swapped:
        for first, second in zip(nacks[::2], nacks[1::2], strict=True):
            records[first] = records[first]._replace(data=frames[second].data)
            records[second] = records[second]._replace(data=frames[first].data)
    profile = load_profile(tmp_path / "profile.yaml", PROFILE)
    options = CaptureOptions(Tap.RESPONDER, SIMULATED_DEVICE.all, profile)
    outcome = judged(tmp_path, records, options)
    assert [each.suspicion.broken.message for each in outcome.charges] == []
    assert "MRC-7.5.5.6-1" in outcome.passes


def test_a_copy_that_draws_no_nack_is_still_found():
    attempt = with_two_copies_of_each_packet("lasthop-trim-ignored")
    assert {each.requirement for each in attempt.findings} == {"MRC-7.5.3-5"}
