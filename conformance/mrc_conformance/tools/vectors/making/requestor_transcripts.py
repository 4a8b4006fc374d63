"""Transcripts of a requestor: what it sends for its work requests, and how it reacts to each reply."""

from collections.abc import Iterator

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.marking import mark, required, transcript
from mrc_conformance.tools.vectors.making.samples import PSN, pattern
from mrc_conformance.tools.vectors.making.stage import STEP_NS, TranscriptRecorder, arrival
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import headers, psn
from mrc_spec.constants import (
    ENDLESS_RETRIES,
    FINAL_OPCODES,
    MAX_TIMEOUT,
    PMTUS,
    RCVD_BYTES_UNIT,
    TIMEOUT_UNIT_NS,
    TRIM_REASONS,
    NackReason,
    Opcode,
    Syndrome,
)
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Ack, Envelope, Nack, Packet, Sack, Write

_REMOTE_KEY, _REMOTE_ADDRESS = 0x5566_7788, 0x7F11_2233_4000
_SHORT_TIMEOUT = 8
_OF_THE_FEEDBACK = ("R3", "R4", "R5", "R14")
_WRITE = {
    "payload": "6.2.2.2-6",
    "ip.src": "6.2.2.1-4",
    "ip.dst": "6.2.2.1-4",
    "udp.dport": "derived",
    "bth.p_key": "derived",
    "bth.tver": "6.2.2-1",
    "udp.checksum": "7.5.5.2-2",
    "bth.opcode": "6.2.2-2",
    "bth.pad": "6.2.2.2-6",
    "bth.dqp": "6.2.2.1-4",
    "bth.psn": "6.2.2.1-4",
    "bth.rtx": "6.2.2.1-3",
    "meth.msn": "R13",
    "reth.va": "6.2.2.2-2",
    "reth.r_key": "6.2.2.2-3",
    "reth.dmalen": "6.2.2.2-4",
    "immdt.value": "6.2.2-2",
}


class _RequestorScript:
    def __init__(
        self, kind: str = "ipv6", *, pmtu: int = PMTUS[0], first_psn: int = PSN, timeout: int = MAX_TIMEOUT
    ) -> None:
        self._stage, self._kind, self._first_psn = TranscriptRecorder(), kind, first_psn
        self._qpn = self._stage.as_an_endpoint(
            kind,
            pmtu=pmtu,
            send_psn=first_psn,
            timeout=timeout,
            exponential_retries=ENDLESS_RETRIES,
            without_congestion_control=True,
        )
        self._key, self._address = self._stage.region(3 * pmtu, remote_write=False)
        self._posts = self._used = 0
        self._latest: dict[int, Write] = {}  # by index, the last copy sent
        self._arrived: dict[int, Write] = {}

    def _run(self, owed: str | None, *inputs: Entry, duration: int = STEP_NS) -> None:
        for output in self._stage.run(*inputs, duration=duration):
            packet = decode(bytes.fromhex(output["bytes"]))
            if isinstance(packet, Write):
                self._latest[psn.diff(packet.bth.psn, self._first_psn)] = packet
                final, again = packet.bth.opcode in FINAL_OPCODES, packet.bth.rtx
                where = {
                    ("bth.rtx", "7.4.4-1"): again,
                    ("bth.a", "7.5.2-5"): final and not again,
                    ("meth.rqmsn", "R13"): packet.immdt,
                }
                mark(output, owed, _WRITE | dict(pair for pair, applies in where.items() if applies))
            else:
                mark(output, None, {})

    def post(self, note: str, length: int, immediate: int | None = None) -> None:
        self._posts += 1
        self._stage.begin_step(note)
        if length:
            self._stage.call(
                "write_memory", r_key=self._key, offset=self._used, data=pattern(length, self._posts).hex()
            )
        self._stage.call(
            "post_write",
            qpn=self._qpn,
            wr_id=self._posts,
            local_key=self._key,
            local_address=self._address + self._used,
            length=length,
            r_key=_REMOTE_KEY,
            remote_address=_REMOTE_ADDRESS + self._used,
            **({} if immediate is None else {"immediate": immediate}),
        )
        self._used += length
        self._run("6.2.2.1-4", duration=STEP_NS // 10)

    def _reply(
        self, note: str, packet: Packet, owed: str | None = None, udp_length: int | None = None
    ) -> None:
        packet.bth.dqp = self._qpn
        self._stage.begin_step(note)
        self._run(owed, arrival(encode(packet, udp_length=udp_length)), duration=STEP_NS // 10)

    def _around(self) -> Envelope:
        return samples.envelope(self._kind, samples.DSCPS.control)

    def _reflection(self, request: Write) -> dict[str, int]:
        entropy = (request.envelope.flow_label & 0xFFFF) << 16 | request.envelope.udp.sport
        return {"entropy": entropy, "spdcid": self._qpn & 0xFFFF, "dpdcid": samples.REQUESTOR_QPN & 0xFFFF}

    @property
    def _cack(self) -> int:
        return next(index for index in range(len(self._latest) + 1) if index not in self._arrived) - 1

    def sacked(self, note: str, index: int) -> None:
        request = self._arrived[index] = self._latest[index]
        cack, cack_psn = self._cack, psn.add(self._first_psn, self._cack)
        bits = sum(1 << each - cack - 1 for each in self._arrived if each > cack)
        seth = headers.Seth(
            ack_psn_offset=index - cack,
            cack_psn=cack_psn,
            sack_offset=1,
            sack_bitmap=bits,
            **self._reflection(request),
        )
        units = -(-sum(each.nominal_size for each in self._arrived.values()) // RCVD_BYTES_UNIT)
        state = headers.CcState(
            request.tseth.tx_timestamp if request.tseth else 0, bits.bit_count(), rcvd_bytes=units
        )
        self._reply(
            note,
            Sack(self._around(), headers.Bth(Opcode.SACK, psn=cack_psn, rtx=request.bth.rtx), seth, state),
        )

    def nacked(self, note: str, index: int, reason: NackReason, owed: str | None) -> None:
        request = self._latest[index]
        stamp = request.tseth.tx_timestamp if request.tseth else 0
        neth = headers.Neth(reason, nack_psn=request.bth.psn, tx_timestamp=stamp, **self._reflection(request))
        nack = Nack(self._around(), headers.Bth(Opcode.NACK, psn=request.bth.psn, rtx=request.bth.rtx), neth)
        self._reply(note, nack, owed, request.envelope.udp.length if reason in TRIM_REASONS else None)

    def acked(self, note: str, syndrome: Syndrome = Syndrome.ACK) -> None:
        """Delivers an ACK of all that has arrived in order, or a NAK of the next PSN."""
        named = psn.add(self._first_psn, self._cack + (syndrome is not Syndrome.ACK))
        messages = sum(self._arrived[index].bth.opcode in FINAL_OPCODES for index in range(self._cack + 1))
        self._reply(
            note, Ack(self._around(), headers.Bth(Opcode.ACK, psn=named), headers.Aeth(syndrome, messages))
        )

    def all_arrives(self) -> None:
        for index in sorted(self._latest.keys() - self._arrived.keys()):
            self.sacked(f"Packet {index} is SACKed.", index)
        self.acked("A transport ACK completes the work.")

    def times_out(self, note: str) -> None:
        self._stage.begin_step(note)
        self._run("7.4.1-1", duration=(TIMEOUT_UNIT_NS << _SHORT_TIMEOUT) + STEP_NS // 10)

    def end(self, name: str, why: str, aims: str, outcome: str = "6.2.1-1") -> Entry:
        stage = self._stage
        body = stage.transcript(
            completions=required(stage.ask("poll")["completions"], outcome),
            qp_state=required(stage.ask("query_qp", qpn=self._qpn)["state"], outcome),
        )
        return transcript(f"requestor/{name}", why, aims, body, _OF_THE_FEEDBACK)


def _segmentation() -> Iterator[Entry]:
    for kind in ("ipv4", "ipv6"):
        script = _RequestorScript(kind)
        script.post("A write that needs a pad.", 21)
        script.post("An empty write.", 0)
        script.post("A WriteIMM.", 6, 0x99AABBCC)
        script.all_arrives()
        yield script.end(
            f"short_writes_{kind}", "Each is one Only packet, and they complete in order.", "6.2.2.2-6"
        )
    for pmtu in (256, 1024, 4096):
        script = _RequestorScript(pmtu=pmtu)
        script.post("Two PMTUs and a byte.", 2 * pmtu + 1)
        script.all_arrives()
        yield script.end(
            f"segments_{pmtu}",
            f"First, Middle and Last at PMTU {pmtu}, each with its own address.",
            "6.2.2.2-2",
        )
    script = _RequestorScript(first_psn=psn.MODULUS - 1)
    for number in ("highest PSN there is", "PSN 0"):
        script.post(f"A write takes the {number}.", 16)
    script.all_arrives()
    yield script.end("psn_wrap", "PSNs and their acknowledgements cross 2^24.", "6.2.2.1-4")


def _recovery() -> Iterator[Entry]:
    for name, requirement, reasons in (
        ("trim_nacks", "7.5.3-8", (NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP)),
        ("resource_nacks", "7.4.4-3", (NackReason.NO_RESOURCE, NackReason.NO_PKT_BUFFER)),
    ):
        script = _RequestorScript()
        script.post("A write.", 200)
        for reason in reasons:
            script.nacked(f"A NACK: {reason.name}.", 0, reason, requirement)
        script.all_arrives()
        yield script.end(name, "The packet goes again after each, with rtx set.", requirement)
    script = _RequestorScript(timeout=_SHORT_TIMEOUT)
    script.post("A write.", 16)
    script.times_out("Nothing is heard, and the timer runs out.")
    script.all_arrives()
    yield script.end("timeout", "The timer recovers a loss that nothing reports.", "7.4.1-1")


def _errors() -> Iterator[Entry]:
    script = _RequestorScript()
    for number in ("first", "second", "third"):
        script.post(f"The {number} write.", 16)
    script.sacked("The first is SACKed.", 0)
    script.acked("And acknowledged.")
    script.acked("The second draws a NAK.", Syndrome.REMOTE_ACCESS_ERROR)
    yield script.end("nak", "A NAK fails its work request, and flushes the next.", "6.2.4-1", "6.2.4-1")
    script = _RequestorScript()
    script.post("A write.", 16)
    script.nacked("A NACK: UNEXP_EVENT.", 0, NackReason.UNEXP_EVENT, None)
    yield script.end("nack_unexp_event", "This one reason ends the QP.", "7.4.4-5", "7.4.4-5")


def requestor_transcripts() -> Iterator[Entry]:
    for kind in (_segmentation, _recovery, _errors):
        yield from kind()
