"""The numbers that MRC gives names to."""

from enum import IntEnum

DEFAULT_UDP_PORT = 4971
ROCE_UDP_PORT = 4791
UDP_PORTS = frozenset({DEFAULT_UDP_PORT, ROCE_UDP_PORT})  # reading R1
DEFAULT_P_KEY = 0xFFFF
FULL_MEMBER = 0x8000  # in a P_Key, whose other bits name the partition
ENDPOINT_QPN = 2
PMTUS = (256, 512, 1024, 2048, 4096)

TIMEOUT_UNIT_NS = 1024
MAX_TIMEOUT = 24  # the exponent at which a wait stops doubling
ENDLESS_RETRIES = 25

TIMESTAMP_UNIT_NS = 128
TIMESTAMP_MODULUS = 1 << 16
FTYPE_TIMESTAMP = 1
NOMINAL_HEADER_SIZE = 40  # added to the UDP length wherever bytes are counted (§8.3.1)
LARGEST_NOMINAL_HEADERS = 92  # that, and UDP, BTH, METH, TSETH, RETH, ImmDt and the iCRC
RCVD_BYTES_UNIT = 256
MIN_ACK_PACKET_SIZE = 1024
DEFAULT_SACK_THRESHOLD = 16 * 1024  # reading R20
SACK_CC_TYPE = 0
NACK_CC_TYPE = 2

DONT_FRAGMENT = 2  # among IPv4's flags
ECN_CAPABLE = 2
ECN_CONGESTED = 3

FRAMING_BYTES = 24  # an Ethernet frame's FCS, preamble and gap
ETHERTYPE_IPV4 = 0x0800
ETHERTYPE_ARP = 0x0806
ETHERTYPE_VLAN = 0x8100
ETHERTYPE_IPV6 = 0x86DD
ETHERTYPE_MAC_CONTROL = 0x8808  # pause and PFC
ETHERTYPE_QINQ = 0x88A8
VLAN_ETHERTYPES = (ETHERTYPE_VLAN, ETHERTYPE_QINQ, 0x9100)  # the last is QinQ's before 802.1ad
PROTOCOL_ICMP = 1
PROTOCOL_IPV4 = 4
PROTOCOL_UDP = 17
PROTOCOL_IPV6 = 41
PROTOCOL_ROUTING = 43
PROTOCOL_ICMPV6 = 58
ROUTING_TYPE_SRH = 4


class Opcode(IntEnum):
    WRITE_FIRST = 0xC6
    WRITE_MIDDLE = 0xC7
    WRITE_LAST = 0xC8
    WRITE_LAST_IMM = 0xC9
    WRITE_ONLY = 0xCA
    WRITE_ONLY_IMM = 0xCB
    ACK = 0xD1
    ENDPOINT_REQUEST = 0xD8
    ENDPOINT_RESPONSE = 0xD9
    SACK = 0xDC
    NACK = 0xDD
    PROBE = 0xDE


MRC_OPCODE_SPACE = range(0xC0, 0xE0)
RC_RESPONSE_OPCODES = frozenset({0xCD, 0xCE, 0xCF, 0xD0, 0xD2})  # read and atomic responses
ONLY_OPCODES = frozenset({Opcode.WRITE_ONLY, Opcode.WRITE_ONLY_IMM})
LAST_OPCODES = frozenset({Opcode.WRITE_LAST, Opcode.WRITE_LAST_IMM})
FINAL_OPCODES = ONLY_OPCODES | LAST_OPCODES
FIRST_OPCODES = ONLY_OPCODES | {Opcode.WRITE_FIRST}
IMMEDIATE_OPCODES = frozenset({Opcode.WRITE_LAST_IMM, Opcode.WRITE_ONLY_IMM})
REPLY_OPCODES = frozenset({Opcode.ACK, Opcode.SACK, Opcode.NACK, Opcode.ENDPOINT_RESPONSE})
WRITE_OPCODES = FINAL_OPCODES | {Opcode.WRITE_FIRST, Opcode.WRITE_MIDDLE}


def write_opcode(*, first: bool, last: bool, immediate: bool) -> Opcode:
    """The opcode of one packet of a message; `immediate` describes the message."""
    if not last:
        return Opcode.WRITE_FIRST if first else Opcode.WRITE_MIDDLE
    if first:
        return Opcode.WRITE_ONLY_IMM if immediate else Opcode.WRITE_ONLY
    return Opcode.WRITE_LAST_IMM if immediate else Opcode.WRITE_LAST


class Syndrome(IntEnum):
    ACK = 0x1F  # with the credit code that means "no credits"
    SEQUENCE_ERROR = 0x60
    INVALID_REQUEST = 0x61
    REMOTE_ACCESS_ERROR = 0x62
    REMOTE_OPERATIONAL_ERROR = 0x63


ACK_SYNDROMES = range(0x20)
RNR_SYNDROMES = range(0x20, 0x40)


class NackReason(IntEnum):
    TRIMMED = 0x01
    TRIMMED_LASTHOP = 0x02
    NO_BITMAP = 0x06
    NO_PKT_BUFFER = 0x07
    NO_RESOURCE = 0x0A
    PSN_OOR_WINDOW = 0x0B
    UNEXP_EVENT = 0x19


TRIM_REASONS = frozenset({NackReason.TRIMMED, NackReason.TRIMMED_LASTHOP})
RESOURCE_REASONS = frozenset({NackReason.NO_BITMAP, NackReason.NO_PKT_BUFFER, NackReason.NO_RESOURCE})


class PathMark(IntEnum):
    """SETH.m"""

    NONE = 0
    SKIP = 1
    ALWAYS_SKIP = 2


class EndpointOp(IntEnum):
    PORT_STATUS = 0
    EV_PROBE = 1


def name_of(names: type[IntEnum], value: int) -> str:
    """The name of a value from the wire, or its hex if it has none."""
    try:
        return names(value).name
    except ValueError:
        return f"0x{value:02X}"
