"""Vectors for the pure functions of a switch: a uSID hop, and trimming."""

from collections.abc import Iterator

from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.tools.vectors.making.samples import DSCPS, edited, write
from mrc_conformance.vector_files.spelling import Entry, address, vector
from mrc_reference.switching.usids import UsidProcessor
from mrc_spec.constants import ECN_CONGESTED, Opcode
from mrc_spec.datagram import Datagram
from mrc_spec.encode import encode, smallest_trim, trim
from mrc_spec.headers import Srh
from mrc_spec.switches import Flavour, Usid, UsidBlock, UsidFormat

_BLOCKS = UsidBlock(address("fcbb:bb00::"), UsidFormat.F3216), UsidBlock(address("fcbc::"), UsidFormat.F1616)
_OWN = 0x0A01
_FAR = (0x1B02, 0x2C03, 0x3D04, 0x4E05, 0x5F06, 0x6007)


def _hop(
    name: str,
    why: str,
    requirements: str,
    block: UsidBlock,
    rest: tuple[int, ...],
    segments: tuple[tuple[int, ...], ...] = (),
    left: int = 0,
    flavours: tuple[Flavour, ...] = (),
) -> Entry:
    packet = write(kind="srv6", size=4)
    envelope = packet.envelope
    assert envelope.outer
    envelope.outer.dst = block.container((_OWN, *rest))
    if segments:
        envelope.srh, envelope.segments = (
            Srh(left, len(segments) - 1),
            b"".join(map(block.container, segments)),
        )
    datagram = Datagram.of_frame(encode(packet))
    assert datagram
    given = {
        "format": block.format.value,
        "block": block.prefix.hex(),
        "usid": _OWN,
        "flavours": [each.value for each in flavours],
        "packet": datagram.pack().hex(),
    }
    result = UsidProcessor(DSCPS).process(block, Usid(_OWN, flavours=flavours), datagram)
    output = {"forwarded": result is not None} | (
        {"destination": result.ip.dst.hex(), "packet": result.pack().hex()} if result else {}
    )
    return vector(f"usid/{block.format}/{name}", why, requirements, input=given, output=output)


def usid_hops() -> Iterator[Entry]:
    psp, usd = (Flavour.PSP,), (Flavour.USD,)
    for block in _BLOCKS:
        for count in range(1, len(block.usids_in(block.block))):
            yield _hop(
                f"shift/{count}",
                f"The {count} after its own move left, and zeros follow.",
                "9.3.5-3",
                block,
                _FAR[:count],
            )
        yield _hop("shift/gap", "Any bit after its own uSID means a shift.", "9.3.5-3", block, (0, _FAR[0]))
        yield _hop(
            "srh/copy",
            "An SRH with no segment left is not touched.",
            "9.3.5-6",
            block,
            _FAR[:2],
            ((_OWN, *_FAR[:2]),),
        )
        yield _hop(
            "srh/waits",
            "The SRH waits while the container has more.",
            "9.3.5-6",
            block,
            _FAR[:1],
            (_FAR[1:3],),
            1,
            psp,
        )
        yield _hop(
            "srh/promoted", "The next segment becomes the destination.", "9.3.5-4", block, (), (_FAR[:3],), 1
        )
        yield _hop(
            "psp/last", "The SRH goes with its last segment.", "9.3.5-7", block, (), (_FAR[:3],), 1, psp
        )
        yield _hop(
            "psp/not_last",
            "The SRH stays while it has a segment left.",
            "9.3.5-7 9.3.5-4",
            block,
            (),
            (_FAR[3:], _FAR[:3]),
            2,
            psp,
        )
        yield _hop("usd/plain", "The last uSID removes the outer header.", "9.3.5-8", block, (), flavours=usd)
        yield _hop(
            "usd/srh", "A used-up SRH goes with the outer header.", "9.3.5-8", block, (), ((_OWN,),), 0, usd
        )
        yield _hop("usd/lacking", "Without USD, the last uSID forwards nothing.", "9.3.5-8", block, ())


def _trim(
    name: str, why: str, requirements: str, frame: bytes, size: int, dscp: int = DSCPS.trimmed
) -> Entry:
    given = {"frame": frame.hex(), "trim_size": size, "trimmed_dscp": dscp}
    output = {"frame": trim(frame, max(size, smallest_trim(frame)), dscp).hex()}
    return vector(f"trim/{name}", why, f"{requirements} 7.5.3-14 7.5.5.2-3", input=given, output=output)


def trims() -> Iterator[Entry]:
    for kind in ("ipv4", "ipv6", "vlan", "srv6", "srv6_ipv4", "srv6_srh_further"):
        frame = encode(write(Opcode.WRITE_MIDDLE, kind))
        for size in (128, 206):
            if size < smallest_trim(frame):
                yield _trim(
                    f"{kind}/{size}",
                    "The trim size would cut into the headers, so more is kept.",
                    "7.5.3-10",
                    frame,
                    size,
                )
            else:
                why = f"Only the outermost IP header changes, over {samples.ENVELOPES[kind]}."
                yield _trim(f"{kind}/{size}", why, "7.5.3-13 7.5.3-15", frame, size)
    marked = encode(edited(write(Opcode.WRITE_MIDDLE), ip={"ecn": ECN_CONGESTED}))
    yield _trim("marked", "The ECN bits stay as they were.", "7.5.3-16", marked, 128)
    yield _trim(
        "last_hop",
        "The last hop has a DSCP of its own.",
        "7.5.5.1-6",
        encode(write(Opcode.WRITE_MIDDLE)),
        128,
        DSCPS.trimmed_lasthop,
    )
