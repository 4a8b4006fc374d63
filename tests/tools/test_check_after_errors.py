"""`mrc check` on a requestor that goes on after a fatal error, or repeats an old packet wrongly."""

from dataclasses import replace

import pytest

from capture_files import failures, judged
from lab_draws import TRUE_OF_ALL, profile
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec.constants import NackReason, Opcode, Syndrome
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.headers import Aeth, Neth
from mrc_spec.packets import Ack, Nack, Sack, Write
from traffic import Scene, transfer

AT_THE_REQUESTOR = CaptureOptions(Tap.REQUESTOR, profile=profile(TRUE_OF_ALL + "timing: {settle_ms: 0.4}"))


def first_of(kind, records):
    packets = (decode(each.data) for each in records)
    return next((place, each) for place, each in enumerate(packets) if type(each) is kind)


def a_nak(sack, write):
    bth = replace(sack.bth, opcode=Opcode.ACK, psn=write.bth.psn)
    return Ack(sack.envelope, bth, Aeth(Syndrome.REMOTE_ACCESS_ERROR, 0))


def an_unexpected_event(sack, write):
    seth = sack.seth
    entropy = (write.envelope.flow_label & 0xFFFF) << 16 | write.envelope.udp.sport
    neth = Neth(NackReason.UNEXP_EVENT, 0, entropy, seth.spdcid, seth.dpdcid, write.bth.psn)
    return Nack(sack.envelope, replace(sack.bth, opcode=Opcode.NACK, psn=write.bth.psn), neth)


@pytest.mark.parametrize(
    ("error", "requirement"), [(a_nak, "MRC-6.2.4-1"), (an_unexpected_event, "MRC-7.4.4-5")]
)
def test_a_retransmission_long_after_a_fatal_error_fails(tmp_path, error, requirement):
    """New PSNs would prove nothing, since the QP may have been connected again."""
    records = transfer(Scene(qps=1, rounds=2, mishaps=0)).taps["requestor"]
    place, sack = first_of(Sack, records)  # An ACK is paired only once a SACK has named the connection.
    later, write = first_of(Write, records[place:])
    fatal = records[place + later]._replace(data=encode(error(sack, write)))
    write.bth.rtx = 1
    records[place + later + 1 :] = [fatal, fatal._replace(time=fatal.time + 1_000_000, data=encode(write))]
    found = failures(judged(tmp_path, records, AT_THE_REQUESTOR))
    assert any(name == requirement and "was sent long after" in message for name, message in found), found


@pytest.mark.parametrize("changed", [False, True])
def test_a_retransmission_from_long_ago_must_have_the_same_content(tmp_path, changed):
    records = transfer(Scene(qps=1, rounds=8, messages=8, most_packets=120, mishaps=0)).taps["requestor"]
    _, write = first_of(Write, records)
    write.bth.rtx = 1
    write.payload = bytes([write.payload[0] ^ changed]) + write.payload[1:]
    records.append(records[-1]._replace(time=records[-1].time + 1000, data=encode(write)))
    expected = {("MRC-7.4.4-12", "the retransmission of psn +0 has other content")} if changed else set()
    assert failures(judged(tmp_path, records, AT_THE_REQUESTOR)) == expected
