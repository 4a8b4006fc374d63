"""The default configuration of a switch in lock step. It uses every feature that a switch section has."""

from ipaddress import ip_address

from mrc_spec.switches import (
    EcmpGroup,
    Ecn,
    Flavour,
    HopField,
    HopValue,
    Route,
    SwitchConfig,
    Trimming,
    Usid,
    UsidBlock,
    UsidFormat,
)

_LAG = (5, 6)
_FLAVOURS = (Flavour.PSP, Flavour.USD)
_BY_VALUE = (HopValue(1, (2,)), HopValue(2, (3,)), HopValue(11, (4,)), HopValue(12, _LAG))


def _address(text: str) -> bytes:
    return ip_address(text).packed


SIMULATED_SWITCH = SwitchConfig(
    routes=(
        Route(_address("2001:db8:a::1"), (2,)),
        Route(_address("203.0.113.1"), (3,)),
        Route(_address("2001:db8:a::2"), _LAG),
    ),
    ecmp=(
        EcmpGroup(_address("2001:db8:b::1"), ((2,), (3,), (4,), _LAG)),
        EcmpGroup(_address("203.0.113.2"), ((2,), (3,), (4,))),
    ),
    # The first two are hop 0 and hop 1 of Table 9-2.
    hop_fields=(
        HopField(_address("2001:db8:c::1"), 0, 10, _BY_VALUE),
        HopField(_address("2001:db8:c::2"), 10, 8, _BY_VALUE),
        HopField(_address("203.0.113.3"), 2, 4, _BY_VALUE),
    ),
    usid_blocks=(
        UsidBlock(
            _address("fcbb:bb00::"),
            UsidFormat.F3216,
            un=(Usid(0x0001), Usid(0x0003, flavours=_FLAVOURS)),
            ua=(Usid(0xE001, (3,)), Usid(0xE002, _LAG, _FLAVOURS)),
            next=(Usid(0x0002, (2,)), Usid(0x0004, (4,))),
        ),
        UsidBlock(
            _address("fcbc::"),
            UsidFormat.F1616,
            un=(Usid(0x0101, flavours=_FLAVOURS),),
            ua=(Usid(0xE101, (4,)),),
            next=(Usid(0x0102, (2,)),),
        ),
    ),
    trimming=Trimming(128, last_hop_ports=(3,)),
    ecn=Ecn(16_000, 48_000),
    limit_bytes=96_000,
)
