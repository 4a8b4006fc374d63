"""Frames that show how the same event looks on the wire under each option of a reading."""

from collections.abc import Iterator

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.frames import frame
from mrc_conformance.tools.vectors.making.samples import (
    CONTEXT_IDS,
    DSCPS,
    LABEL,
    PSN,
    SPORT,
    edited,
    sack,
    write,
)
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec import psn
from mrc_spec.constants import (
    DEFAULT_P_KEY,
    DEFAULT_UDP_PORT,
    ROCE_UDP_PORT,
    EndpointOp,
    NackReason,
    Opcode,
    Syndrome,
)
from mrc_spec.packets import Packet

_SWAPPED_IDS = dict(zip(CONTEXT_IDS, reversed(CONTEXT_IDS.values()), strict=True))
_FULL_UDP_LENGTH = 4144


def _options(reading: str, event: str, requirements: str, **packets: Packet) -> Iterator[Entry]:
    for option, packet in packets.items():
        yield frame(
            f"reading/{reading}/{option}", f"{event}: {option}.", requirements, packet, {reading: option}
        )


def _any(reading: str, name: str, why: str, requirements: str, packet: Packet) -> Entry:
    return frame(f"reading/{reading}/{name}", why, requirements, packet, {reading: ""})


def _probe_answer(bth_psn: int) -> Packet:
    return edited(
        sack(), seth={"pr": 1, "ack_psn_offset": samples.probe().peth.probe_id}, bth={"psn": bth_psn}
    )


def _nak(named: int) -> Packet:
    return edited(samples.ack(), aeth={"syndrome": Syndrome.REMOTE_ACCESS_ERROR}, bth={"psn": named})


def _in_sacks() -> Iterator[Entry]:
    yield from _options(
        "R3",
        "The context ids of a SACK",
        "7.5.5-2",
        requestor_in_spdcid=sack(),
        responder_in_spdcid=edited(sack(), seth=_SWAPPED_IDS),
    )
    yield from _options(
        "R4",
        f"The entropy for flow label {LABEL:#x} and source port {SPORT:#x}",
        "7.5.2.1-1",
        label_high=sack(),
        port_high=edited(sack(), seth={"entropy": SPORT << 16 | LABEL}),
    )
    yield from _options(
        "R5",
        "The PSNs 2, 3 and 5 past cack_psn have arrived",
        "7.5.2.2-1",
        lsb_first=sack(),
        msb_first=edited(sack(), seth={"sack_bitmap": psn.mirrored(sack().seth.sack_bitmap)}),
    )
    behind = edited(sack(), seth={"sack_offset": -2, "sack_bitmap": sack().seth.sack_bitmap << 3 | 0b111})
    yield _any("R6", "negative_offset", "A bitmap that starts behind cack_psn.", "7.5.2.2-2", behind)
    yield from _options(
        "R8",
        "A QP of MPR 8, with dynamic MPR off",
        "7.5.4-1",
        zero=sack(),
        own_value=edited(sack(), seth={"mpr": 8}),
    )
    yield from _options(
        "R9",
        "BTH.PSN in the answer to a probe",
        "7.4.6-3 7.5.5-1",
        zero=_probe_answer(0),
        cack_psn=_probe_answer(PSN),
    )
    yield from _options(
        "R21",
        "The P_Key of a SACK",
        "7.5.5.3-4",
        qp_p_key=edited(sack(), bth={"p_key": DEFAULT_P_KEY}),
        declared_p_key=edited(sack(), bth={"p_key": 0xFFF0}),
    )
    yield from _options(
        "R22",
        "rcvd_bytes after writes of 4096 nominal bytes, a probe of 80 and a duplicate of 1024",
        "7.5.5.4-2",
        **{
            option: edited(sack(), cc_state={"rcvd_bytes": -(-total // 256)})
            for option, total in (("writes", 4096), ("writes_and_probes", 4176), ("duplicates_too", 5120))
        },
    )
    yield from _options(
        "R27",
        f"The entropy for inner label {LABEL:#x} and outer label {LABEL ^ 0x5A5A:#x}",
        "7.5.2.1-1",
        inner_label=sack("srv6"),
        outer_label=edited(sack("srv6"), seth={"entropy": (LABEL ^ 0x5A5A) << 16 | SPORT}),
    )


def _in_nacks() -> Iterator[Entry]:
    yield from _options(
        "R2", "A PSN past the window", "6.3.1-6", nack=samples.nack(reason=NackReason.PSN_OOR_WINDOW)
    )
    yield from _options(
        "R7", "The UDP length of a NACK that is not for a trim", "7.5.5.6-2", true_length=samples.nack()
    )
    why = "The UDP length of a NACK that is not for a trim: request_length."
    yield frame(
        "reading/R7/request_length",
        why,
        "7.5.5.6-2",
        samples.nack(),
        {"R7": "request_length"},
        udp_length=_FULL_UDP_LENGTH,
    )
    reasons = NackReason.NO_RESOURCE, NackReason.UNEXP_EVENT, NackReason.PSN_OOR_WINDOW
    yield from _options(
        "R11",
        "An error in the bitmap",
        "7.5.3-11",
        **{each.name.lower(): samples.nack(reason=each) for each in reasons},
    )
    yield from _options(
        "R14",
        f"cack_psn is {PSN:#x}, and the packet three past it has a bad R_Key",
        "7.5.5-1 6.3.5-2",
        failing_psn=_nak(PSN + 3),
        cack_psn=_nak(PSN),
        expected_psn=_nak(PSN + 1),
    )
    for name, ticks in (("zero", 0), ("service_time", 31)):
        why = f"A NACK for a packet with no timestamp, {'with' if ticks else 'without'} service time."
        yield _any(
            "R23", name, why, "7.5.5.6-3 7.5.5.8-5", edited(samples.nack(), neth={"tx_timestamp": ticks})
        )


def _in_requests() -> Iterator[Entry]:
    yield from _options(
        "R1",
        "The UDP destination port",
        "7.5.5.2-1",
        **{
            f"port_{port}": edited(write(), udp={"dport": port}) for port in (DEFAULT_UDP_PORT, ROCE_UDP_PORT)
        },
    )
    yield from _options(
        "R10",
        "The class of a reliability probe",
        "7.5.5.1-3",
        data_class=samples.probe(),
        control_class=edited(samples.probe(), ip={"dscp": DSCPS.control, "ecn": 0}),
    )
    why = "A Last packet's dmalen is that of its whole message."
    yield _any("R12", "whole_message", why, "6.2.2.2-4", write(Opcode.WRITE_LAST))
    yield from _options(
        "R13",
        "A connection's first message, a WriteIMM",
        "6.2.2.4-1 6.2.2.4-2",
        **{
            option: edited(write(Opcode.WRITE_ONLY_IMM), meth={"msn": first, "rqmsn": first})
            for option, first in (("from_one", 1), ("from_zero", 0))
        },
    )


def _in_endpoint_packets() -> Iterator[Entry]:
    yield from _options(
        "R19",
        "Ports 1, 3 and 4 are reachable",
        "7.4.8-1",
        **{
            f"port_1_in_bit_{bit}": edited(
                samples.endpoint_request(op=EndpointOp.PORT_STATUS), erth={"port_status_mask": 0b1101 << bit}
            )
            for bit in (0, 1)
        },
    )
    short = samples.endpoint_response()
    short.eeth.tx_timestamp, short.missing_bytes = 0, 20
    yield from _options(
        "R24",
        "The answer to an EV probe",
        "7.5.6.2-1",
        as_inferred=samples.endpoint_response(),
        other_layout=short,
    )


def reading_frames() -> Iterator[Entry]:
    for kind in (_in_requests, _in_sacks, _in_nacks, _in_endpoint_packets):
        yield from kind()
