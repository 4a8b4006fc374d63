"""Lawful devices as they are in an RTL simulation: with a declared latency, or as one block of a NIC."""

from dataclasses import replace

from mrc_conformance.suite.mutations import CHANGES, configure, layered_variant, variant
from mrc_conformance.suite.variants.layer import Latency, LayerSettings
from mrc_reference.config import Refused
from mrc_reference.memory import Memory
from mrc_spec.device import Part, Region

LATENCY_NS = 2000
_PROMPT = LayerSettings(late_calls=frozenset())

layered_variant(
    "declares-2-us", "It answers within 2 µs, and declares that.", replace(_PROMPT, latency_ns=LATENCY_NS)
)
configure("declares-2-us", service_time_ns=LATENCY_NS)
layered_variant(
    "declares-too-little",
    "It declares a latency of 2 µs, and its calls and completions take up to a hundred times that.",
    LayerSettings(control=Latency(200_000), completion=Latency(200_000), latency_ns=LATENCY_NS),
)
for _name, _lacks in (
    ("block-without-completions", (Part.COMPLETIONS,)),
    ("responder-block", (Part.REQUESTOR, Part.IPV4, Part.SRV6)),
    ("requestor-block", (Part.RESPONDER,)),
):
    layered_variant(_name, f"It is a block with no {' or '.join(_lacks)}.", replace(_PROMPT, lacks=_lacks))


@variant("block-without-memory")
class NoMemory(Memory):
    """It is a block with no DMA engine. It takes any key and address, stores nothing and sends zeros."""

    def register(self, length: int, *, remote_write: bool = True, address: int | None = None) -> Region:
        raise Refused("there is no memory")

    def region(self, r_key: int) -> Region | None:
        return Region(r_key, 0, 1 << 64)

    def read(self, r_key: int, address: int, length: int) -> bytes:
        return bytes(length)

    def write(self, r_key: int, address: int, data: bytes) -> None:
        pass


CHANGES["block-without-memory"] = replace(
    CHANGES["block-without-memory"], layer=replace(_PROMPT, lacks=(Part.MEMORY,))
)
