"""Transcripts of a switch. Each configures only the table entry that it is about."""

from collections.abc import Iterator
from dataclasses import replace

from mrc_conformance.device.profile.model import SIMULATED_TESTER, Profile
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow, build
from mrc_conformance.tools.vectors.making.marking import Marks, mark, transcript
from mrc_conformance.tools.vectors.making.samples import DSCPS, LABEL, PSN, RESPONDER_QPN, SPORT
from mrc_conformance.tools.vectors.making.stage import TranscriptRecorder, arrival, link
from mrc_conformance.vector_files.spelling import Entry, address
from mrc_spec.switches import (
    EcmpGroup,
    Flavour,
    HopField,
    HopValue,
    Route,
    SwitchConfig,
    Trimming,
    Usid,
    UsidBlock,
)

_TO = {"ipv4": address("203.0.113.1"), "ipv6": address("2001:db8:a::1")}
_BLOCK, _OWN, _NEXT, _FAR = address("fcbb:bb00::"), 0x0001, 0x0002, (0x1B2C, 0x3D4E)
_DATA = Load(DSCPS.trimmable)
_TRANSPORT = ("udp", "bth", "meth", "tseth", "reth", "neth", "seth", "cc_state")
_UNTOUCHED = {"payload": "6.2.2.1-5"} | {f"{name}.*": "6.2.2.1-5" for name in _TRANSPORT}
_UNTOUCHED |= {"udp.checksum": "7.5.5.2-4", "udp.length": "6.2.2.1-5", "bth.var_res": "choice"}
_ROUTED = _UNTOUCHED | dict.fromkeys(
    ("port", "encapsulation", "ip.src", "ip.dst", "ip.dscp", "ip.flow_label"), "9.3-1"
)
_HOPPED = _UNTOUCHED | dict.fromkeys(("port", "encapsulation", "ip.*", "outer.src", "outer.dst"), "9.3.5-3")
_HOPPED |= {
    "outer.hop_limit": "9.3.5-5",
    "outer.dscp": "9.3-1",
    "outer.flow_label": "9.3-1",
    "srh.*": "9.3.5-6",
}


def _frame(flow: SwitchFlow, load: Load, serial: int = 0) -> Entry:
    flow = replace(flow, sport=flow.sport or SPORT, label=LABEL if flow.label is None else flow.label)
    return arrival(build(Profile(tester=SIMULATED_TESTER), link(1), flow, load, RESPONDER_QPN, PSN + serial))


def _transit(
    name: str,
    why: str,
    aim: str,
    subject: str,
    config: SwitchConfig,
    flow: SwitchFlow,
    marks: Marks,
    load: Load = _DATA,
) -> Entry:
    stage = TranscriptRecorder()
    stage.as_a_switch(config)
    stage.begin_step("A frame arrives at an idle switch.")
    for output in stage.run(_frame(flow, load)):
        mark(output, aim, marks)
    return transcript(
        f"switch/{name}",
        why,
        aim,
        {"subject": subject} | stage.transcript(),
        ("R4",) * (subject == "hop_field"),
    )


def _forwarding() -> Iterator[Entry]:
    for kind, to in _TO.items():
        config = SwitchConfig((Route(to, (2,)),))
        yield _transit(
            f"route_{kind}",
            "A write is forwarded, and its iCRC still holds.",
            "6.2.2.1-5",
            "route",
            config,
            SwitchFlow(to),
            _ROUTED,
        )
    to = _TO["ipv6"]
    config, odd = SwitchConfig((Route(to, (2,)),)), _ROUTED | {"udp.length": "7.5.5.6-4"}
    why, nack = (
        "A trim NACK is forwarded, though its UDP length is not its own.",
        Load(DSCPS.control, FrameKind.TRIM_NACK, ecn=0),
    )
    yield _transit("trim_nack", why, "7.5.5.6-4", "route", config, SwitchFlow(to), odd, nack)
    config = SwitchConfig(ecmp=(EcmpGroup(to, ((2,), (3,))),))
    why = "Which member of the group it takes is the switch's choice."
    yield _transit("ecmp", why, "6.2.2.1-5", "ecmp", config, SwitchFlow(to), _ROUTED | {"port": "choice"})
    config = SwitchConfig(hop_fields=(HopField(to, 0, 10, (HopValue(1, (2,)), HopValue(2, (3,)))),))
    why, marks = "The top ten bits of the EV are 2, which names the port.", _ROUTED | {"port": "9.1-2"}
    yield _transit("hop_field", why, "9.1-2", "hop_field", config, SwitchFlow(to, label=2 << 6 | 0x15), marks)


def _usids() -> Iterator[Entry]:
    to, neighbour = _TO["ipv6"], (Usid(_NEXT, (2,)),)
    plain = UsidBlock(_BLOCK, un=(Usid(_OWN),), next=neighbour)
    adjacent = UsidBlock(_BLOCK, ua=(Usid(_OWN, (3,)),), next=neighbour)
    psp, usd = (replace(plain, un=(Usid(_OWN, flavours=(each,)),)) for each in (Flavour.PSP, Flavour.USD))
    onward, last, further = (
        plain.container((_OWN, _NEXT, *_FAR)),
        plain.container((_OWN,)),
        plain.container((_NEXT, *_FAR)),
    )
    promoted = (
        _HOPPED
        | dict.fromkeys(("port", "outer.dst", "srh.segments_left"), "9.3.5-4")
        | {"encapsulation": "9.3.5-7"}
    )
    decapsulated = _UNTOUCHED | dict.fromkeys(("port", "encapsulation", "ip.src", "ip.dst"), "9.3.5-8")
    for name, why, aim, block, flow, marks in (
        (
            "un",
            "A uN shifts, and routes by the next uSID.",
            "9.3.5-3",
            plain,
            SwitchFlow(to, onward),
            _HOPPED,
        ),
        (
            "ua",
            "A uA shifts, and has a port of its own.",
            "9.3.5-3",
            adjacent,
            SwitchFlow(to, onward),
            _HOPPED,
        ),
        (
            "srh_waits",
            "An SRH is left alone while the container has more.",
            "9.3.5-6",
            plain,
            SwitchFlow(to, onward, (further,), 1),
            _HOPPED,
        ),
        (
            "srh_promoted",
            "The next segment becomes the destination.",
            "9.3.5-4",
            plain,
            SwitchFlow(to, last, (further,), 1),
            promoted,
        ),
        (
            "psp",
            "The SRH goes with its last segment.",
            "9.3.5-7",
            psp,
            SwitchFlow(to, last, (further,), 1),
            promoted,
        ),
        (
            "usd",
            "The last uSID removes the outer header.",
            "9.3.5-8",
            usd,
            SwitchFlow(to, last),
            decapsulated,
        ),
    ):
        config = SwitchConfig((Route(to, (4,)),), usid_blocks=(block,))
        yield _transit(name, why, aim, "usid", config, flow, marks)


def _trimming() -> Entry:
    flow, load, stage = SwitchFlow(_TO["ipv6"]), replace(_DATA, size=1024), TranscriptRecorder()
    stage.as_a_switch(SwitchConfig((Route(flow.to, (2,)),), trimming=Trimming(128), limit_bytes=1500))
    stage.begin_step("The data queue is stopped, and a frame fills it.")
    stage.call("hold_queue", port=2, dscp=load.dscp)
    stage.run(_frame(flow, load))
    stage.begin_step("A frame finds no room.")
    kept = {f"{name}.*": "7.5.3-10" for name in ("bth", "meth", "tseth")} | {"bth.var_res": "choice"}
    kept |= dict.fromkeys(("ip.src", "ip.dst", "ip.flow_label", "udp.*"), "7.5.3-14")
    for output in stage.run(_frame(flow, load, 1)):
        mark(
            output,
            "7.5.3-12",
            kept
            | {"port": "7.5.3-17", "ip.dscp": "7.5.5.1-6", "ip.ecn": "7.5.3-16", "udp.length": "7.5.5.2-3"},
        )
    stage.begin_step("The queue starts again.")
    stage.call("release_queue", port=2, dscp=load.dscp)
    for output in stage.run():
        mark(output, None, _ROUTED)
    why = "A frame that a full queue does not admit is trimmed, and overtakes it."
    return transcript("switch/trim", why, "7.5.5.2-3", {"subject": "full_queue"} | stage.transcript())


def switch_transcripts() -> Iterator[Entry]:
    yield from (*_forwarding(), *_usids(), _trimming())
