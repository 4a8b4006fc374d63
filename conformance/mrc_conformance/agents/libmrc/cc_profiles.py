"""Congestion-control profiles."""

from __future__ import annotations

import ctypes
from itertools import count
from typing import Any

from mrc_conformance.agents.libmrc.api import Api, CallRefused
from mrc_conformance.agents.libmrc.changes import Changes
from mrc_conformance.device.protocol.schema import Message

KIND = "cc_profile"
NSCC = b"uet-1.0-nscc"
_NSCC_NAME = ctypes.create_string_buffer(NSCC)
_LARGEST_NOMINAL_HEADERS = 92
_REFERENCE_BDP = 150_000  # 100 Gb/s for 12 µs
_REFERENCE_RTT = 12_000
_NEVER = 0xFFFF_FFFF


def algorithms(offer: Any) -> list[bytes]:
    names: list[bytes] = []
    for place in count() if offer.algorithms else ():
        name = ctypes.c_char_p.from_address(offer.algorithms + place * ctypes.sizeof(ctypes.c_char_p)).value
        if name is None:
            break
        names.append(name)
    return names


def nscc_config(request: Message, *, in_packets: bool = False) -> dict[str, float]:
    """Returns the NSCC configuration for a request.

    The API cannot leave a value unset, so the others are Ultra Ethernet's defaults for a network that trims.
    The API gives no unit for eta and fi. Ultra Ethernet has bytes, and `in_packets` divides by the MTU.
    """
    base_rtt = request.get("base_rtt", _REFERENCE_RTT)
    max_cwnd = request.get("max_cwnd", min(round(1.5 * _REFERENCE_BDP * base_rtt / _REFERENCE_RTT), _NEVER))
    mtu, scale = request.get("pmtu", 4096) + _LARGEST_NOMINAL_HEADERS, max_cwnd / 1.5 / _REFERENCE_BDP
    unit = mtu if in_packets else 1
    return {
        "disable_qa": not request.get("quick_adapt", True),
        "adjust_bytes_threshold": 8 * mtu,
        "adjust_period_threshold": base_rtt,
        "base_rtt": base_rtt,
        "eta": request.get("eta", 0.15 * scale * mtu) / unit,
        "fi": request.get("fi", 5 * scale * mtu) / unit,
        "fi_scale": 0.25 * scale,
        "gamma": 0.8,
        "max_md_jump": 0.5,
        "max_cwnd": max_cwnd,
        "qa_gate": 3,
        "qa_threshold": _NEVER,
        "target_delay": request.get("target_delay", base_rtt * 3 // 4),
    }


def create(api: Api, changes: Changes, most: int, request: Message, *, in_packets: bool) -> int:
    attributes = changes.attributes(KIND)
    config = api.new("mrc_ctl_cc_nscc_cfg", **nscc_config(request, in_packets=in_packets))
    if request["algorithm"] == "nscc":
        attributes.algorithm, attributes.cc_config = ctypes.addressof(_NSCC_NAME), ctypes.addressof(config)
    number = changes.take_profile(KIND, most)
    try:
        changes.modify(
            KIND, number, attributes, api["MRC_CTL_CC_PROFILE_ALGORITHM"], api["MRC_CTL_PROFILE_OFFLINE"]
        )
        changes.modify(
            KIND, number, attributes, api["MRC_CTL_CC_PROFILE_CONFIG"], api["MRC_CTL_PROFILE_ONLINE"]
        )
    except CallRefused:
        changes.abandon(KIND, number)
        raise
    return number
