"""Plays a requestor's transcript: the same work, and the same feedback in the device's own dialect."""

from typing import Any

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.tester import ResponderPeer
from mrc_conformance.tester.requests import Reply
from mrc_conformance.tester.transcripts import endpoints
from mrc_conformance.tester.transcripts.expectations import call_in
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import psn
from mrc_spec.constants import MAX_TIMEOUT, WRITE_OPCODES, NackReason, Syndrome
from mrc_spec.device import WriteRequest


def _post(peer: ResponderPeer, calls: list[Entry]) -> None:
    work = call_in(calls, "post_write")
    data = bytes.fromhex(call_in(calls, "write_memory")["data"]) if work["length"] else b""
    local_key, local_address = peer.source.holding(data)
    remote = work["r_key"], work["remote_address"]
    peer.post_request(
        WriteRequest(work["wr_id"], local_key, local_address, len(data), *remote, work.get("immediate")), data
    )


def _reply(peer: ResponderPeer, entry: Entry, copies: dict[int, Copy]) -> Reply:
    """Rebuilds a transcript's reply for this device. `copies` has its latest transmission of each PSN."""
    fields = entry["fields"]
    if "seth" in fields:
        copy = copies[psn.add(fields["seth"]["cack_psn"], fields["seth"]["ack_psn_offset"])]
        peer.responder.receive(copy)
        return peer.inbox.sack(copy)
    copy = copies[fields["bth"]["psn"]]
    if "neth" in fields:
        return peer.inbox.nack(copy, NackReason(fields["neth"]["nack_reason"]))
    if (syndrome := Syndrome(fields["aeth"]["syndrome"])) is not Syndrome.ACK:
        return peer.inbox.nak(copy.index, syndrome)
    peer.responder.acked = copy.index
    return peer.inbox.ack(copy.index)


def _like(output: Entry, peer: ResponderPeer, start: int) -> list[Frame]:
    bth = output["fields"]["bth"]
    frames = endpoints.frames_since(peer.session, start)
    return [
        frame for frame, each in frames if each.bth.opcode in WRITE_OPCODES and each.bth.psn == bth["psn"]
    ]


def play(transcript: Entry, peer: ResponderPeer) -> None:
    session, attributes = peer.session, call_in(transcript["setup"], "connect_qp")
    if any("immediate" in call["arguments"] for step in transcript["steps"] for call in step["calls"]):
        peer.needs_immediates()
    peer.pmtu = endpoints.pmtu_for(transcript, peer.declared.pmtus)
    timer: dict[str, Any] = (
        {} if attributes["timeout"] == MAX_TIMEOUT else {"timeout": peer.pace.short_timeout}
    )
    peer.connect(send_psn=attributes["send_psn"], **timer)
    expectations = endpoints.expectations_for(transcript, session, peer.responder.route)
    copies: dict[int, Copy] = {}
    for step in transcript["steps"]:
        start, owed = len(session.wire.replies), [each for each in step["outputs"] if each["required"]]
        if step["calls"]:
            _post(peer, step["calls"])
            fresh = peer.collect()
        else:
            peer.send(*(_reply(peer, each, copies) for each in step["inputs"]))
            fresh = peer.wait_for(len(owed))
        copies |= {copy.packet.bth.psn: copy for copy in fresh}
        if not timer or not fresh:  # a short timer would run out again meanwhile
            peer.audit(patiently=len(fresh) < len(owed))
        for output in owed:
            expectations.expect(output, _like(output, peer, start), step["note"])
        if not expectations.hold:
            return
    peer.audit()
    endpoints.expect_the_end(transcript, session, expectations)
