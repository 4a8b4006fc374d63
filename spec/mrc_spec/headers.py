"""A typed record for each header of `formats`, and the codec that joins the two."""

from dataclasses import dataclass
from typing import Any

from mrc_spec import formats
from mrc_spec.codec import Codec
from mrc_spec.constants import DEFAULT_P_KEY, FTYPE_TIMESTAMP, NACK_CC_TYPE, ROUTING_TYPE_SRH, SACK_CC_TYPE


@dataclass(slots=True)
class Ethernet:
    dst: bytes = bytes(6)
    src: bytes = bytes(6)
    ethertype: int = 0


@dataclass(slots=True)
class Vlan:
    vid: int = 0
    pcp: int = 0
    dei: int = 0
    ethertype: int = 0


@dataclass(slots=True)
class Ipv4:
    src: bytes = bytes(4)
    dst: bytes = bytes(4)
    dscp: int = 0
    ecn: int = 0
    ttl: int = 64
    version: int = 4
    ihl: int = 5
    length: int = 0
    identification: int = 0
    flags: int = 2
    fragment_offset: int = 0
    protocol: int = 0
    checksum: int = 0


@dataclass(slots=True)
class Ipv6:
    src: bytes = bytes(16)
    dst: bytes = bytes(16)
    dscp: int = 0
    ecn: int = 0
    flow_label: int = 0
    hop_limit: int = 64
    version: int = 6
    length: int = 0
    next_header: int = 0


@dataclass(slots=True)
class Srh:
    segments_left: int = 0
    last_entry: int = 0
    next_header: int = 0
    length: int = 0
    routing_type: int = ROUTING_TYPE_SRH
    flags: int = 0
    tag: int = 0


@dataclass(slots=True)
class Udp:
    sport: int = 0
    dport: int = 0
    length: int = 0
    checksum: int = 0


@dataclass(slots=True)
class Bth:
    opcode: int = 0
    dqp: int = 0
    psn: int = 0
    p_key: int = DEFAULT_P_KEY
    a: int = 0
    rtx: int = 0
    ts: int = 0
    se: int = 0
    m: int = 0
    pad: int = 0
    tver: int = 0
    var_res: int = 0
    inv_res: int = 0
    reserved: int = 0


@dataclass(slots=True)
class Meth:
    rqmsn: int = 0
    msn: int = 0


@dataclass(slots=True)
class Tseth:
    tx_timestamp: int = 0
    tsr: int = 0
    ftype: int = FTYPE_TIMESTAMP
    reserved: int = 0


@dataclass(slots=True)
class Reth:
    va: int = 0
    r_key: int = 0
    dmalen: int = 0


@dataclass(slots=True)
class Immdt:
    value: int = 0


@dataclass(slots=True)
class Aeth:
    syndrome: int = 0
    msn: int = 0


@dataclass(slots=True)
class Seth:
    m: int = 0
    pr: int = 0
    ack_psn_offset: int = 0
    entropy: int = 0
    spdcid: int = 0
    dpdcid: int = 0
    cack_psn: int = 0
    cc_type: int = SACK_CC_TYPE
    cc_fl: int = 0
    mpr: int = 0
    sack_offset: int = 0
    sack_bitmap: int = 0
    reserved: int = 0


@dataclass(slots=True)
class CcState:
    tx_timestamp: int = 0
    ooo_count: int = 0
    restore_cwnd: int = 0
    rcv_cwnd_pen: int = 0
    rcvd_bytes: int = 0
    reserved: int = 0


@dataclass(slots=True)
class Neth:
    nack_reason: int = 0
    vendor_info: int = 0
    entropy: int = 0
    spdcid: int = 0
    dpdcid: int = 0
    nack_psn: int = 0
    cc_type: int = NACK_CC_TYPE
    cc_fl: int = 0
    tx_timestamp: int = 0
    reserved: int = 0


@dataclass(slots=True)
class Peth:
    probe_id: int = 0
    vendor_info: int = 0
    spdcid: int = 0
    dpdcid: int = 0
    tx_timestamp: int = 0
    tsr: int = 0
    ftype: int = 0
    reserved: int = 0


@dataclass(slots=True)
class Erth:
    op: int = 0
    vendor_info: int = 0
    port_status_mask: int = 0
    tx_timestamp: int = 0
    tsr: int = 0
    ftype: int = 0
    reserved: int = 0


@dataclass(slots=True)
class Eeth:
    op: int = 0
    tx_timestamp: int = 0
    reserved: int = 0


ETHERNET = Codec("eth", formats.ETHERNET, Ethernet)
VLAN = Codec("vlan", formats.VLAN, Vlan)
IPV4 = Codec("ipv4", formats.IPV4, Ipv4)
IPV6 = Codec("ipv6", formats.IPV6, Ipv6)
SRH = Codec("srh", formats.SRH, Srh)
UDP = Codec("udp", formats.UDP, Udp)
BTH = Codec("bth", formats.BTH, Bth)
METH = Codec("meth", formats.METH, Meth)
TSETH = Codec("tseth", formats.TSETH, Tseth)
RETH = Codec("reth", formats.RETH, Reth)
IMMDT = Codec("immdt", formats.IMMDT, Immdt)
AETH = Codec("aeth", formats.AETH, Aeth)
SETH = Codec("seth", formats.SETH, Seth)
CC_STATE = Codec("cc_state", formats.CC_STATE, CcState)
NETH = Codec("neth", formats.NETH, Neth)
PETH = Codec("peth", formats.PETH, Peth)
ERTH = Codec("erth", formats.ERTH, Erth)
EETH = Codec("eeth", formats.EETH, Eeth)

CODECS: dict[type, Codec[Any]] = {
    codec.header: codec
    for codec in (
        *(ETHERNET, VLAN, IPV4, IPV6, SRH, UDP),
        *(BTH, METH, TSETH, RETH, IMMDT, AETH, SETH, CC_STATE, NETH, PETH, ERTH, EETH),
    )
}
