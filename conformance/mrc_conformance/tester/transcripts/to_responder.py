"""Plays a responder's transcript: the same requests, to the device's own QP and memory."""

from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.requests import EndpointPacket, ProbePacket, Request, WritePacket
from mrc_conformance.tester.transcripts import endpoints
from mrc_conformance.tester.transcripts.expectations import call_in
from mrc_conformance.vector_files.spelling import Entry, payload_of
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, TRIM_REASONS, EndpointOp
from mrc_spec.device import Part, Region
from mrc_spec.packets import Nack


def _request(peer: RequestorPeer, entry: Entry, setup: list[Entry], region: Region) -> Request:
    fields = entry["fields"]
    bth, marked = fields["bth"], fields["ip"]["ecn"] == ECN_CONGESTED
    if "peth" in fields:
        return ProbePacket(probe_id=fields["peth"]["probe_id"], marked=marked)
    if "erth" in fields:
        return EndpointPacket(
            op=EndpointOp(fields["erth"]["op"]),
            request_id=bth["psn"],
            port_mask=fields["erth"]["port_status_mask"],
        )
    reth, earlier = fields["reth"], peer.declared.first_msn - 1
    packet = WritePacket(
        index=psn.diff(bth["psn"], peer.route.first_psn),
        opcode=bth["opcode"],
        va=int(reth["va"], 16) - call_in(setup, "register_memory")["address"] + region.address,
        r_key=region.r_key,
        dmalen=reth["dmalen"],
        payload=payload_of(entry).ljust(reth["dmalen"] * entry["trimmed"], b"\1"),
        msn=fields["meth"]["msn"] + earlier,
        rqmsn=fields["meth"]["rqmsn"] + earlier * ("immdt" in fields),
        immediate=fields.get("immdt", {}).get("value"),
        ack_request=bool(bth["a"]),
        rtx=bool(bth["rtx"]),
        marked=marked,
        timestamp="tseth" in fields,
    )
    return peer.trimmed(packet) if entry["trimmed"] else packet


def play(transcript: Entry, peer: RequestorPeer) -> None:
    session, setup = peer.session, transcript["setup"]
    receives = [call["arguments"]["wr_id"] for call in setup if call["op"] == "post_receive"]
    has_one = any("immdt" in each["fields"] for step in transcript["steps"] for each in step["inputs"])
    peer.needs_immediates(max(len(receives), has_one))
    peer.pmtu = endpoints.pmtu_for(transcript, peer.declared.pmtus)
    peer.connect(first_psn=call_in(setup, "connect_qp")["receive_psn"])
    region = peer.region(call_in(setup, "register_memory")["length"])
    for wr_id in receives:
        session.post_receive(peer.route.qpn, wr_id)
    expectations, on_course = endpoints.expectations_for(transcript, session, peer.route), True
    for step in transcript["steps"]:
        start = len(session.wire.replies)
        peer.send(*(_request(peer, each, setup, region) for each in step["inputs"]))
        if any("eeth" in each["fields"] for each in step["outputs"]):
            peer.wait_for_endpoint_responses()
        peer.settle()
        peer.poll()
        replies = endpoints.frames_since(session, start)
        # A device may refuse any packet for lack of resources. Its later replies answer the retry, so they
        # are not compared with the transcript.
        on_course &= not any(
            isinstance(each, Nack) and each.neth.nack_reason not in TRIM_REASONS for _, each in replies
        )
        for output in step["outputs"] * on_course:
            if output["required"]:
                opcode = output["fields"]["bth"]["opcode"]
                expectations.expect(
                    output, [frame for frame, each in replies if each.bth.opcode == opcode], step["note"]
                )
    peer.audit()
    if on_course:
        endpoints.expect_the_end(transcript, session, expectations)
    if on_course and Part.MEMORY not in peer.declared.lacks:
        expectations.expect_outcome(transcript["final"], "memory", session.control.read_memory(region).hex())
