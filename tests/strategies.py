"""Hypothesis strategies for headers and packets, drawn from the Construct definitions."""

from hypothesis import strategies as st

from mrc_spec import headers, packets
from mrc_spec.constants import IMMEDIATE_OPCODES, UDP_PORTS, WRITE_OPCODES, Opcode

CONTROL = {
    Opcode.ACK: (packets.Ack, [headers.AETH]),
    Opcode.SACK: (packets.Sack, [headers.SETH, headers.CC_STATE]),
    Opcode.NACK: (packets.Nack, [headers.NETH]),
    Opcode.PROBE: (packets.Probe, [headers.PETH]),
    Opcode.ENDPOINT_REQUEST: (packets.EndpointRequest, [headers.ERTH]),
    Opcode.ENDPOINT_RESPONSE: (packets.EndpointResponse, [headers.EETH]),
}


def header(codec, **fixed):
    def value(field):
        if field.name in fixed:
            return st.just(fixed[field.name])
        if field.is_bytes:
            return st.binary(min_size=field.width // 8, max_size=field.width // 8)
        lowest = -(1 << field.width - 1) if field.signed else 0
        return st.integers(lowest, lowest + (1 << field.width) - 1)

    return st.builds(codec.header, **{field.name: value(field) for field in codec.fields if field.name})


@st.composite
def envelopes(draw):
    ipv6 = header(headers.IPV6, version=6)
    ip = draw(header(headers.IPV4, version=4, ihl=5, flags=2, fragment_offset=0) | ipv6)
    udp = draw(header(headers.UDP, dport=draw(st.sampled_from(sorted(UDP_PORTS)))))
    vlans = tuple(draw(st.lists(header(headers.VLAN), max_size=2)))
    envelope = packets.Envelope(draw(header(headers.ETHERNET)), ip, udp, vlans, draw(st.none() | ipv6))
    if envelope.outer and (count := draw(st.integers(0, 2))):
        envelope.srh = draw(header(headers.SRH, routing_type=4, last_entry=count - 1))
        envelope.segments = draw(st.binary(min_size=16 * count, max_size=16 * count))
    return envelope


@st.composite
def writes(draw):
    opcode = draw(st.sampled_from(sorted(WRITE_OPCODES)))
    bth = draw(header(headers.BTH, opcode=opcode))
    return packets.Write(
        draw(envelopes()),
        bth,
        draw(header(headers.METH)),
        draw(header(headers.TSETH)) if bth.ts else None,
        draw(header(headers.RETH)),
        draw(header(headers.IMMDT)) if opcode in IMMEDIATE_OPCODES else None,
        payload=draw(st.binary(max_size=300)),
    )


@st.composite
def control_packets(draw):
    opcode = draw(st.sampled_from(sorted(CONTROL)))
    kind, codecs = CONTROL[opcode]
    return kind(
        draw(envelopes()), draw(header(headers.BTH, opcode=opcode)), *(draw(header(c)) for c in codecs)
    )


any_packet = writes() | control_packets()


@st.composite
def damaged(draw, frame):
    """The frame with a few bytes changed, and perhaps cut or extended."""
    data = bytearray(frame)
    for _ in range(draw(st.integers(0, 4))):
        data[draw(st.integers(0, min(len(data), 200) - 1))] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))]) + draw(st.binary(max_size=6))
