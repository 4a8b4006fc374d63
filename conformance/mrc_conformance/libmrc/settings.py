"""The agent's options, which `mrc agent` and the bundle share. It is light, for the sake of `mrc --help`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

DEFAULT_LIBRARY = "libmrc.so"
DECLARABLE = ("trim_lasthop", "flow_control", "srv6", "ev_probe")


class Settings(NamedTuple):
    libraries: list[str]
    device: str | None
    declared: list[str]
    host_order: bool

    @classmethod
    def of(cls, given: argparse.Namespace) -> Settings:
        libraries = [given.libmrc or DEFAULT_LIBRARY, *given.library]
        return cls(libraries, given.ib_device, given.declare, given.ev_order == "host")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a NIC, through OCP's API").add_argument
    add(
        "--libmrc",
        nargs="?",
        const=DEFAULT_LIBRARY,
        metavar="PATH",
        help=f"its library (default: {DEFAULT_LIBRARY})",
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
    add("--verify-abi", type=Path, metavar="DIR", help="compare the agent's structs with the headers there")
