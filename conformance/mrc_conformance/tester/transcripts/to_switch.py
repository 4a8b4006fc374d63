"""Plays a switch's transcript: the same frame, aimed at a matching entry of the device's configuration."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mrc_conformance.device.protocol.switch_messages import switch_from_json
from mrc_conformance.judge.trackers.switch.transits import Transit
from mrc_conformance.tester import SwitchPeer
from mrc_conformance.tester.switching import subjects
from mrc_conformance.tester.switching.frames import FrameKind, Load, SwitchFlow
from mrc_conformance.tester.switching.subjects import Node, Subjects
from mrc_conformance.tester.transcripts.expectations import Expectations, call_in, parts_in, parts_of
from mrc_conformance.vector_files.spelling import Entry
from mrc_spec.evs import SEGMENT_SIZE
from mrc_spec.packets import Packet
from mrc_spec.switches import Flavour, HopField, SwitchConfig, UsidBlock

_AMONG: dict[str, Subjects[Any]] = {"ecmp": subjects.GROUPS, "hop_field": subjects.HOP_FIELDS}


def _config(transcript: Entry) -> SwitchConfig:
    return switch_from_json(call_in(transcript["setup"], "hello_switch")["switch"])


def _last_input(transcript: Entry) -> Entry:
    inputs: list[Entry] = [each for step in transcript["steps"] for each in step["inputs"]]
    return inputs[-1]


def _first(among: Subjects[Any], lacking: str, suits: Callable[[Any], object]) -> Subjects[Any]:
    return Subjects(lacking, lambda config: [pair for pair in among.find(config) if suits(pair[1])][:1])


def subjects_for(transcript: Entry) -> Subjects[Any]:
    """Returns subjects that find the first entry of a configuration that is like the transcript's."""
    golden, fields = _config(transcript), _last_input(transcript)["fields"]
    if transcript["subject"] != "usid":
        size, version = len(golden.destinations[0]), fields["ip"]["version"]
        among = _AMONG.get(transcript["subject"], subjects.ROUTES)
        return _first(among, f"{among.lacking} for IPv{version}", lambda each: len(each.to) == size)
    (own,) = golden.usid_blocks[0].own
    last_segment = "srh" in fields and not any(
        golden.usid_blocks[0].usids_in(bytes.fromhex(fields["outer"]["dst"]))[1:]
    )

    def suits(node: Node) -> bool:
        flavours = set(node.usid.flavours)
        pops_alike = not last_segment or (Flavour.PSP in flavours) == (Flavour.PSP in own.flavours)
        has_srh = node.block.srh or "srh" not in fields
        return (
            bool(node.usid.egress) == bool(own.egress)
            and flavours >= set(own.flavours)
            and pops_alike
            and has_srh
        )

    return _first(subjects.NODES, "a uSID like the transcript's", suits)


def _container(golden: UsidBlock, node: Node, spelt: str) -> bytes:
    """Returns a transcript's container, given in hex, with the device's block and uSIDs in its place."""
    usids = {golden.own[0].usid: node.usid.usid, golden.next[0].usid: node.onward}
    return node.block.container(usids.get(each, each) for each in golden.usids_in(bytes.fromhex(spelt)))


def _flow(transcript: Entry, peer: SwitchPeer[Any]) -> SwitchFlow:
    subject, fields = peer.subject, _last_input(transcript)["fields"]
    if isinstance(subject, HopField):
        return subjects.evs_for(peer.config, subject, subject.egresses[-1].value, peer.random)[0]
    if not isinstance(subject, Node):
        return SwitchFlow(subject.to)
    block, srh = _config(transcript).usid_blocks[0], fields.get("srh", {"segments": "", "segments_left": 0})
    spelt = [
        srh["segments"][at : at + 2 * SEGMENT_SIZE] for at in range(0, len(srh["segments"]), 2 * SEGMENT_SIZE)
    ]
    first, *segments = (_container(block, subject, each) for each in (fields["outer"]["dst"], *spelt))
    inner = next((route.to for route in peer.config.routes if len(route.to) == SEGMENT_SIZE), subject.inner)
    return SwitchFlow(inner, first, tuple(segments), srh["segments_left"])


def _expectations(transcript: Entry, peer: SwitchPeer[Any], transit: Transit) -> Expectations:
    golden, played = parts_in(_last_input(transcript)), parts_of(transit.frame)

    def translate(name: str, value: Any) -> list[Any]:
        if name == "port":
            return transit.prediction.ports
        if golden.get(name) == value and name in played:
            return [played[name]]  # The field must come out as it went in.
        if name == "outer.dst":
            return [_container(_config(transcript).usid_blocks[0], peer.subject, value).hex()]
        if name == "encapsulation" and value.startswith("ipv"):
            return [f"ipv{played['ip.version']}"]
        return [peer.dscps.trimmed, peer.dscps.trimmed_lasthop] if name == "ip.dscp" else [value]

    return Expectations(peer.wire, translate)


def play(transcript: Entry, peer: SwitchPeer[Any]) -> None:
    flow, given = _flow(transcript, peer), _last_input(transcript)
    step = next(step for step in transcript["steps"] if given in step["inputs"])
    if transcript["subject"] == "full_queue":
        filler = peer.trimmable_filler()
        with peer.full_queue(flow, filler):
            transit = peer.send(flow, filler)
    else:
        is_nack = "neth" in given["fields"]
        load = Load(peer.dscps.control, FrameKind.TRIM_NACK) if is_nack else peer.data
        transit = peer.send(flow, replace(load, ecn=given["fields"]["ip"]["ecn"]))
    peer.audit()
    for output in step["outputs"]:
        # The rules decide from the state of the queue whether the frame had to come out, or be trimmed.
        exits = [each.frame for each in transit.exits if each.trimmed == output["trimmed"]]
        if frames := [
            each for each in exits if isinstance(each.content, Packet) and not transit.prediction.doubt
        ]:
            _expectations(transcript, peer, transit).expect(output, frames, step["note"])
