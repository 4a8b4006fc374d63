"""The options that `mrc agent` and the bundle share. It imports little, to keep `mrc --help` fast."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

DEFAULT_LIBRARY = "libmrc.so"
TUNING = (
    "library",
    "revision",
    "ib_device",
    "declare",
    "sl",
    "ev_order",
    "req_tc",
    "dest",
    "nscc_unit",
    "link_wait",
)
# Where the API can be read two ways. Unless an option settles it, the tester finds out by trial.
CHOICES = {"dest": ("own", "peer"), "nscc_unit": ("bytes", "packets")}
_LINK_WAIT_S = 8  # within the tester's usual control timeout
DECLARABLE = ("trim_lasthop", "trim_nack", "flow_control", "srv6", "ev_probe")


class Settings(NamedTuple):
    libraries: list[str]
    device: str | None
    declared: list[str]
    host_order: bool
    req_tc_is_a_byte: bool
    link_wait_s: int
    headers: Path | None
    revision: str | None
    service_level: int
    chosen: dict[str, str | None]

    @classmethod
    def of(cls, given: argparse.Namespace) -> Settings:
        libraries = [given.libmrc or DEFAULT_LIBRARY, *given.library]
        return cls(
            libraries,
            given.ib_device,
            given.declare,
            given.ev_order == "host",
            given.req_tc == "byte",
            given.link_wait or _LINK_WAIT_S,
            given.headers,
            given.revision,
            given.sl or 0,
            {name: getattr(given, name) for name in CHOICES},
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a NIC, through OCP's API").add_argument
    add(
        "--libmrc",
        nargs="?",
        const=DEFAULT_LIBRARY,
        metavar="PATH",
        help=f"its library (default: {DEFAULT_LIBRARY})",
    )
    add("--headers", type=Path, metavar="DIR", help="its mrc.h and mrc_ctl.h (default: those beside it)")
    add(
        "--revision", metavar="COMMIT", help="in place of headers, the commit of OCP's that it was built with"
    )
    add("--library", action="append", default=[], metavar="PATH", help="another with part of the API in it")
    add("--ib-device", metavar="NAME", help="the RDMA device (default: the one with the profile's addresses)")
    add(
        "--declare",
        action="append",
        default=[],
        choices=DECLARABLE,
        help="what the API cannot show that it has",
    )
    add(
        "--ev-order", choices=["network", "host"], help="of a UDP or structured EV's bytes (default: network)"
    )
    add("--req-tc", choices=["dscp", "byte"], help="what an endpoint request's class is (default: dscp)")
    add("--sl", type=int, choices=range(16), metavar="N", help="the service level of its QPs (default: 0)")
    add(
        "--dest",
        choices=CHOICES["dest"],
        help="whose limits mpr_dest and max_wimm_dest are (default: by trial)",
    )
    add("--nscc-unit", choices=CHOICES["nscc_unit"], help="of NSCC's eta and fi (default: by trial)")
    add("--link-wait", type=int, metavar="SECONDS", help=f"for a port to come up (default: {_LINK_WAIT_S})")
    add("--verify-abi", type=Path, metavar="DIR", help="say whether the agent can drive the headers there")
