"""Transcripts of a responder: how it replies to one request at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.marking import mark, required, transcript
from mrc_conformance.tools.vectors.making.samples import DSCPS, PSN, pattern
from mrc_conformance.tools.vectors.making.stage import FILL, TranscriptRecorder, arrival
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import psn
from mrc_spec.constants import ECN_CONGESTED, PMTUS, EndpointOp, Opcode, Syndrome, write_opcode
from mrc_spec.encode import encode, trim
from mrc_spec.packets import Packet, Write

_GAP = 8  # bytes between messages, where a stray pad would show
# No timestamp is marked as required, since a responder may add its service time.
_REPLY = {
    "ip.src": "7.5.1.1-1",
    "ip.dst": "7.5.1.1-1",
    "ip.dscp": "7.5.5.1-1",
    "udp.dport": "derived",
    "udp.checksum": "7.5.5.2-2",
    "bth.opcode": "6.2.2-1",
    "bth.dqp": "7.5.1.1-1",
    "bth.psn": "7.5.5-1",
    "bth.ts": "7.5.5.3-3",
    "bth.p_key": "R21",
}
_RELIABILITY = _REPLY | {
    f"bth.{name}": "7.5.5.3-1" for name in ("se", "m", "pad", "tver", "var_res", "inv_res")
}
_SACK = _RELIABILITY | {
    "bth.rtx": "7.5.2.3-1",
    "seth.pr": "7.5.5.5-1",
    "seth.ack_psn_offset": "7.5.2.2-4",
    "seth.entropy": "R4",
    "seth.spdcid": "R3",
    "seth.dpdcid": "R3",
    "seth.cack_psn": "7.5-2",
    "seth.cc_type": "7.5.5.4-1",
    "seth.mpr": "R8",
    "seth.sack_bitmap": "R5",
    "cc_state.ooo_count": "7.5.2.2-5",
    "cc_state.rcvd_bytes": "7.5.5.4-2",
}
_PROBE_ANSWER = _SACK | {"bth.psn": "R9", "seth.pr": "7.4.6-1", "seth.ack_psn_offset": "7.4.6-2"}
_NACK = _RELIABILITY | {
    "udp.length": "7.5.5.6-1",
    "bth.rtx": "7.5.3-6",
    "neth.nack_reason": "7.5.3-3",
    "neth.entropy": "R4",
    "neth.spdcid": "R3",
    "neth.dpdcid": "R3",
    "neth.nack_psn": "7.5.3-6",
    "neth.cc_type": "7.5.5.6-2",
}
_ACK = _REPLY | {"aeth.syndrome": "6.4-1", "aeth.msn": "R14", "bth.psn": "R14"}
_RESPONSE = _RELIABILITY | {
    "ip.dscp": "choice",
    "ip.src": "choice",
    "ip.dst": "7.4.7-1",
    "bth.dqp": "7.3-1",
    "bth.psn": "7.3-2",
    "eeth.*": "R24",
}
# The marks for a SACK that may just as well name an earlier packet as its trigger.
_ANY_TRIGGER = dict.fromkeys(("seth.ack_psn_offset", "bth.rtx"), "choice")


class _Script:
    def __init__(
        self, kind: str = "ipv6", *, pmtu: int = PMTUS[0], first_psn: int = PSN, room: int = 256
    ) -> None:
        self._stage, self._kind, self._pmtu, self._room = TranscriptRecorder(), kind, pmtu, room
        self._qpn = self._stage.as_an_endpoint(kind, pmtu=pmtu, receive_psn=first_psn)
        self._r_key, self._address = self._stage.region(room)
        self._psn, self._msn, self._rqmsn, self._used = first_psn, 0, 0, _GAP
        self._bytes_are_open = False  # after a probe or a duplicate, rcvd_bytes depends on reading R22

    def message(self, length: int, *, immediate: bool = False, receive: bool = True) -> list[Write]:
        self._msn, self._rqmsn, packets = self._msn + 1, self._rqmsn + immediate, []
        if immediate and receive:
            self._stage.call("post_receive", qpn=self._qpn, wr_id=self._rqmsn)
        for start in range(0, max(length, 1), self._pmtu):
            opcode = write_opcode(first=not start, last=start + self._pmtu >= length, immediate=immediate)
            packet = samples.write(opcode, self._kind)
            packet.payload = pattern(min(self._pmtu, length - start), self._used + start)
            packet.bth.dqp, packet.bth.psn, self._psn = self._qpn, self._psn, psn.add(self._psn, 1)
            packet.meth.msn, packet.meth.rqmsn = self._msn, self._rqmsn * immediate
            packet.reth = replace(
                packet.reth, va=self._address + self._used + start, r_key=self._r_key, dmalen=length
            )
            if packet.immdt:
                packet.immdt.value += self._rqmsn
            packets.append(packet)
        self._used += length + _GAP
        return packets

    def arrives(
        self,
        note: str,
        packet: Packet,
        *,
        sack: str | None = None,
        ack: str | None = None,
        other: str | None = None,
        marks: Mapping[str, str] = {},
        cut: bool = False,
        again: bool = False,
    ) -> None:
        """Delivers a packet. `sack`, `ack` and `other` name the requirement that demands each reply."""
        stage = self._stage
        packet.envelope.udp.sport = samples.SPORT + len(stage.steps)
        frame = encode(packet)
        self._bytes_are_open |= again or packet.bth.opcode == Opcode.PROBE
        stage.begin_step(note)
        for output in stage.run(arrival(trim(frame, 128, DSCPS.trimmed) if cut else frame)):
            fields = output["fields"]
            if "seth" in fields:
                counted = {"cc_state.rcvd_bytes": "R22"} if self._bytes_are_open else {}
                mark(
                    output,
                    sack,
                    {**(_PROBE_ANSWER if fields["seth"]["pr"] else _SACK), **counted, **marks},
                )
            elif "aeth" in fields:
                is_nak = fields["aeth"]["syndrome"] != Syndrome.ACK
                mark(output, ack, _ACK | ({"aeth.syndrome": ack} if ack and is_nak else {}))
            else:
                mark(output, other, _NACK if "neth" in fields else _RESPONSE)

    def in_order(self, note: str, packet: Write) -> None:
        asks = packet.bth.a
        self.arrives(note, packet, sack="7.5.2-6" if asks else None, ack="6.3.1-4" if asks else None)

    def past_a_hole(self, note: str, packet: Write) -> None:
        self.arrives(note, packet, sack="7.5.2-2" if packet.bth.a else None)

    def leaves_a_hole(self, note: str, packet: Write) -> None:
        """Delivers a packet that advances cack_psn but leaves a hole.

        The SACK that is owed for filling a gap may wait until no hole remains.
        """
        self.arrives(note, packet, sack="7.5.2-2", ack="6.3.1-4", marks=_ANY_TRIGGER)

    def fills_the_hole(self, note: str, packet: Write) -> None:
        self.arrives(note, packet, sack="7.5.2-6", ack="6.3.1-4", marks=_ANY_TRIGGER)

    def probed(self, note: str) -> None:
        probe = samples.probe(self._kind)
        probe.bth.dqp, probe.peth.dpdcid, probe.peth.spdcid = (
            self._qpn,
            self._qpn & 0xFFFF,
            samples.REQUESTOR_QPN & 0xFFFF,
        )
        probe.peth.probe_id += len(self._stage.steps)
        self.arrives(note, probe, sack="7.4.6-1")

    def end(self, name: str, why: str, aims: str, state: str = "6.3.1-3") -> Entry:
        stage = self._stage
        memory = stage.ask("read_memory", r_key=self._r_key, offset=0, length=self._room)["data"]
        body = stage.transcript(
            memory=required(memory, "6.3.2-4"),
            completions=required(stage.ask("poll")["completions"], "6.3.2-3"),
            qp_state=required(stage.ask("query_qp", qpn=self._qpn)["state"], state),
        )
        return transcript(f"responder/{name}", why, aims, body)


def _placement() -> Iterator[Entry]:
    for kind in ("ipv4", "ipv6"):
        script = _Script(kind)
        for length in (4, 1, 0, 23):
            script.in_order(f"A write of {length} bytes.", script.message(length)[0])
        yield script.end(
            f"short_writes_{kind}", "Pads are not placed, and an empty write is acknowledged.", "6.3.2-4"
        )
    script = _Script()
    (packet,) = script.message(16)
    packet.bth.ts, packet.tseth = 0, None
    script.in_order("A write with no TSETH.", packet)
    yield script.end("no_timestamp", "The RETH follows the METH.", "6.3.2-4")
    for pmtu in (256, 1024, 4096):
        script = _Script(pmtu=pmtu, room=2 * pmtu + 64)
        first, middle, last = script.message(2 * pmtu + 21)
        script.in_order("The First packet.", first)
        script.past_a_hole("The Last overtakes the Middle.", last)
        script.fills_the_hole("The Middle fills the hole.", middle)
        yield script.end(f"reordered_{pmtu}", f"A message at PMTU {pmtu} arrives out of order.", "7.5.2-6")
    script = _Script(first_psn=psn.MODULUS - 2)
    packets = [script.message(16)[0] for _ in range(4)]
    script.past_a_hole("PSN 1 comes first.", packets[3])
    script.past_a_hole("Then the highest PSN there is.", packets[1])
    script.leaves_a_hole("The first PSN; 0 is still lacking.", packets[0])
    script.fills_the_hole("PSN 0.", packets[2])
    yield script.end("psn_wrap", "cack_psn and the bitmap cross 2^24.", "7.5-1")


def _completion() -> Iterator[Entry]:
    script = _Script()
    (plain,), (one,), (two,) = (
        script.message(20),
        script.message(9, immediate=True),
        script.message(0, immediate=True),
    )
    script.past_a_hole("The second WriteIMM comes first.", two)
    script.past_a_hole("Then the first; neither may complete.", one)
    script.fills_the_hole("The write before them lets both complete.", plain)
    yield script.end(
        "immediates", "WriteIMMs complete in the order sent, once all before them is placed.", "6.3.2-3"
    )
    script = _Script()
    (packet,) = script.message(12, immediate=True)
    script.in_order("A WriteIMM.", packet)
    packet.bth.rtx = 1
    script.arrives("The same again.", packet, sack="7.5.2-4", again=True)
    yield script.end("duplicate", "A duplicate is acknowledged, and completes nothing.", "6.3.1-5")


def _feedback() -> Iterator[Entry]:
    script = _Script()
    script.probed("A probe before any data.")
    packets = [script.message(16)[0] for _ in range(3)]
    script.past_a_hole("The third write.", packets[2])
    script.probed("A probe finds it.")
    script.leaves_a_hole("The first write.", packets[0])
    script.fills_the_hole("The second.", packets[1])
    yield script.end("probes", "A probe draws the state of the window, and uses no PSN.", "7.4.6-1")
    script = _Script()
    (marked,), (last,) = script.message(16), script.message(16)
    marked.bth.a, marked.envelope.ip.ecn = 0, ECN_CONGESTED
    script.arrives(
        "A marked write, with no ack request.", marked, sack="7.5.2-3", marks={"seth.m": "7.5.2.3-2"}
    )
    script.in_order("One that is not marked.", last)
    yield script.end("ecn_mark", "A mark draws a SACK at once.", "7.5.2-3")
    for kind in ("ipv4", "ipv6"):
        script = _Script(kind)
        (packet,) = script.message(200)
        script.arrives("A write arrives trimmed.", packet, other="7.5.3-3", cut=True)
        packet.bth.rtx = 1
        script.in_order("It is sent again.", packet)
        yield script.end(f"trim_{kind}", "A trim draws a NACK that has the original's UDP length.", "7.5.3-3")
    script = _Script()
    script.arrives(
        "A port status update.",
        samples.edited(
            samples.endpoint_request(op=EndpointOp.PORT_STATUS), erth={"port_status_mask": 0xFFFF_FFFF}
        ),
        other="7.4.8-2",
    )
    yield script.end("port_status", "An endpoint request is answered on QPN 2.", "7.4.8-2")


def _errors() -> Iterator[Entry]:
    for name, why, requirement in (
        ("past_the_region", "It ends one byte past its region", "6.3.5-2"),
        ("wrong_dmalen", "Its dmalen is less than its payload", "6.3.5-4"),
        ("no_receive", "It is an empty WriteIMM with no receive posted", "6.3.3-2"),
    ):
        script = _Script()
        script.in_order("A good write.", script.message(16)[0])
        (bad,) = (
            script.message(0, immediate=True, receive=False) if name == "no_receive" else script.message(24)
        )
        bad.reth.va += (256 - 23 - 16 - 2 * _GAP) * (name == "past_the_region")
        if name == "wrong_dmalen":
            # RC may place a payload before it checks the length, so this payload matches the fill byte.
            bad.reth.dmalen, bad.payload = bad.reth.dmalen - 4, bytes([FILL]) * len(bad.payload)
        script.arrives(f"{why}.", bad, ack=requirement)
        yield script.end(name, "A bad write draws a NAK, and ends the QP.", requirement, requirement)


def responder_transcripts() -> Iterator[Entry]:
    for kind in (_placement, _completion, _feedback, _errors):
        yield from kind()
