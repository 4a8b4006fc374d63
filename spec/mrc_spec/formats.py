"""Every header's layout, in Construct. Nothing else in the project knows where a field lies.

Padding is reserved space. The fast codec in `codec` is derived from these definitions.
"""

from typing import NamedTuple

from construct import BitsInteger, BitStruct, Bytes, Bytewise, Padding

ETHERNET = BitStruct(
    "dst" / Bytewise(Bytes(6)),
    "src" / Bytewise(Bytes(6)),
    "ethertype" / BitsInteger(16),
)

VLAN = BitStruct(
    "pcp" / BitsInteger(3),
    "dei" / BitsInteger(1),
    "vid" / BitsInteger(12),
    "ethertype" / BitsInteger(16),
)

IPV4 = BitStruct(
    "version" / BitsInteger(4),
    "ihl" / BitsInteger(4),
    "dscp" / BitsInteger(6),
    "ecn" / BitsInteger(2),
    "length" / BitsInteger(16),
    "identification" / BitsInteger(16),
    "flags" / BitsInteger(3),
    "fragment_offset" / BitsInteger(13),
    "ttl" / BitsInteger(8),
    "protocol" / BitsInteger(8),
    "checksum" / BitsInteger(16),
    "src" / Bytewise(Bytes(4)),
    "dst" / Bytewise(Bytes(4)),
)

IPV6 = BitStruct(
    "version" / BitsInteger(4),
    "dscp" / BitsInteger(6),
    "ecn" / BitsInteger(2),
    "flow_label" / BitsInteger(20),
    "length" / BitsInteger(16),
    "next_header" / BitsInteger(8),
    "hop_limit" / BitsInteger(8),
    "src" / Bytewise(Bytes(16)),
    "dst" / Bytewise(Bytes(16)),
)

# `length` more units of eight bytes follow: the segments, last one first.
SRH = BitStruct(
    "next_header" / BitsInteger(8),
    "length" / BitsInteger(8),
    "routing_type" / BitsInteger(8),
    "segments_left" / BitsInteger(8),
    "last_entry" / BitsInteger(8),
    "flags" / BitsInteger(8),
    "tag" / BitsInteger(16),
)

UDP = BitStruct(
    "sport" / BitsInteger(16),
    "dport" / BitsInteger(16),
    "length" / BitsInteger(16),
    "checksum" / BitsInteger(16),
)

BTH = BitStruct(
    "opcode" / BitsInteger(8),
    "se" / BitsInteger(1),
    "m" / BitsInteger(1),
    "pad" / BitsInteger(2),
    "tver" / BitsInteger(4),
    "p_key" / BitsInteger(16),
    "var_res" / BitsInteger(8),
    "dqp" / BitsInteger(24),
    "a" / BitsInteger(1),
    Padding(1),
    "rtx" / BitsInteger(1),
    "ts" / BitsInteger(1),
    "inv_res" / BitsInteger(4),
    "psn" / BitsInteger(24),
)

METH = BitStruct(
    "rqmsn" / BitsInteger(16),
    "msn" / BitsInteger(16),
)

_TIMESTAMP = (
    "tx_timestamp" / BitsInteger(16),
    "tsr" / BitsInteger(1),
    Padding(11),
    "ftype" / BitsInteger(4),
)

TSETH = BitStruct(*_TIMESTAMP)

RETH = BitStruct(
    "va" / BitsInteger(64),
    "r_key" / BitsInteger(32),
    "dmalen" / BitsInteger(32),
)

IMMDT = BitStruct("value" / BitsInteger(32))

AETH = BitStruct(
    "syndrome" / BitsInteger(8),
    "msn" / BitsInteger(24),
)

SETH = BitStruct(
    Padding(9),
    "m" / BitsInteger(2),
    Padding(3),
    "pr" / BitsInteger(1),
    Padding(1),
    "ack_psn_offset" / BitsInteger(16, signed=True),
    "entropy" / BitsInteger(32),
    "spdcid" / BitsInteger(16),
    "dpdcid" / BitsInteger(16),
    Padding(8),
    "cack_psn" / BitsInteger(24),
    "cc_type" / BitsInteger(4),
    "cc_fl" / BitsInteger(4),
    "mpr" / BitsInteger(8),
    "sack_offset" / BitsInteger(16, signed=True),
    "sack_bitmap" / BitsInteger(64),
)

CC_STATE = BitStruct(
    "tx_timestamp" / BitsInteger(16),
    Padding(1),
    "ooo_count" / BitsInteger(15),
    "restore_cwnd" / BitsInteger(1),
    "rcv_cwnd_pen" / BitsInteger(7),
    "rcvd_bytes" / BitsInteger(24),
)

NETH = BitStruct(
    Padding(16),
    "nack_reason" / BitsInteger(8),
    "vendor_info" / BitsInteger(8),
    "entropy" / BitsInteger(32),
    "spdcid" / BitsInteger(16),
    "dpdcid" / BitsInteger(16),
    Padding(8),
    "nack_psn" / BitsInteger(24),
    "cc_type" / BitsInteger(4),
    "cc_fl" / BitsInteger(4),
    Padding(8),
    "tx_timestamp" / BitsInteger(16),
)

PETH = BitStruct(
    Padding(24),
    "vendor_info" / BitsInteger(8),
    "probe_id" / BitsInteger(16),
    Padding(16),
    "spdcid" / BitsInteger(16),
    "dpdcid" / BitsInteger(16),
    *_TIMESTAMP,
)

ERTH = BitStruct(
    Padding(14),
    "op" / BitsInteger(2),
    Padding(8),
    "vendor_info" / BitsInteger(8),
    "port_status_mask" / BitsInteger(32),
    Padding(32),
    *_TIMESTAMP,
)

EETH = BitStruct(
    Padding(12),
    "op" / BitsInteger(2),
    Padding(210),
    "tx_timestamp" / BitsInteger(16),
    Padding(48),
)


class Origin(NamedTuple):
    basis: str  # "text": MRC's tables give it all; "inferred": in part they do not; "inherited"
    source: str
    readings: tuple[str, ...] = ()
    revision: str = "1.0"


ORIGINS = {
    "eth": Origin("inherited", "IEEE 802.3"),
    "vlan": Origin("inherited", "IEEE 802.1Q"),
    "ipv4": Origin("inherited", "RFC 791"),
    "ipv6": Origin("inherited", "RFC 8200"),
    "srh": Origin("inherited", "RFC 8754"),
    "udp": Origin("inherited", "RFC 768"),
    "bth": Origin("inferred", "Tables 6-4 and 7-11, with se and m in InfiniBand's order", ("R28",)),
    "meth": Origin("text", "Table 6-9"),
    "tseth": Origin("text", "Table 6-7"),
    "reth": Origin("text", "Table 6-5"),
    "immdt": Origin("inherited", "InfiniBand"),
    "aeth": Origin("inherited", "InfiniBand"),
    "seth": Origin("inferred", "Table 7-15, less the six reserved bits that do not fit", ("R35",)),
    "cc_state": Origin("text", "Table 7-13"),
    "neth": Origin("text", "Table 7-17"),
    "peth": Origin("text", "Table 7-19"),
    "erth": Origin("text", "Table 7-21"),
    "eeth": Origin(
        "inferred",
        "Table 7-23, which adds up to 270 bits and so leaves the size and the timestamp open",
        ("R24",),
    ),
}
