"""Holds a device to what a transcript marks as required, and to nothing else in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mrc_conformance.judge import trace
from mrc_conformance.judge.notation import describe
from mrc_conformance.judge.trace import Frame
from mrc_conformance.tester.recorder import Recorder
from mrc_conformance.util.text import excerpt
from mrc_conformance.vector_files.spelling import Entry, encapsulation_of, fields_of, payload_of
from mrc_spec.packets import Packet

# Maps a part's name and its value in the transcript to the values that are acceptable on this test bed.
Translation = Callable[[str, Any], Sequence[Any]]


def flat(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entry flattened, with a `header.field` key for each field."""
    return {
        f"{name}.{field}".rstrip("."): value
        for name, part in entry.items()
        for field, value in (part.items() if isinstance(part, dict) else [("", part)])
    }


def parts_in(entry: Entry) -> dict[str, Any]:
    whole = {
        "port": entry["port"],
        "encapsulation": entry["encapsulation"],
        "payload": payload_of(entry).hex(),
    }
    return whole | flat(entry["fields"])


def parts_of(frame: Frame) -> dict[str, Any]:
    packet = frame.content
    assert isinstance(packet, Packet)
    whole = {"port": frame.port, "encapsulation": encapsulation_of(packet), "payload": packet.payload.hex()}
    return whole | flat(fields_of(packet))


def call_in(calls: list[Entry], op: str) -> Entry:
    """Returns the arguments and the result of the first call of `op`, merged."""
    call = next(call for call in calls if call["op"] == op)
    return {**call["arguments"], **call["result"]}


class Expectations:
    """Compares the device's output with a transcript, and records the first mismatch in the trace."""

    def __init__(self, wire: Recorder[Any], translate: Translation) -> None:
        self._wire, self._translate = wire, translate

    @property
    def hold(self) -> bool:
        """Whether there is no finding yet. After one, the device has left the transcript, so checks stop."""
        return not self._wire.judge.findings

    def _depart(self, requirement: str, message: str, expected: str, frame: Frame | None = None) -> None:
        if self.hold:
            self._wire.record(
                trace.TranscriptMismatch(requirement, message, expected, frame.number if frame else None)
            )

    def _misfits(self, output: Entry, frame: Frame) -> Iterator[tuple[str, str, str]]:
        """Yields the requirement, message and expected value for each required field that differs."""
        golden, actual = parts_in(output), parts_of(frame)
        if "eeth" in output["fields"]:
            actual["bth.psn"] &= 0xFFFF  # Only the low 16 bits of the request's PSN are echoed.
        for name, mark in flat(output["marks"]).items():
            if mark.startswith("MRC-") and name in actual:
                wanted = self._translate(name, golden[name])
                if actual[name] not in wanted:
                    assert isinstance(frame.content, Packet)
                    found, due = excerpt(actual[name]), " or ".join(map(excerpt, wanted))
                    yield (
                        mark,
                        f"{name} is {found}, and the transcript requires {due}: {describe(frame.content)}",
                        f"{name} {due}",
                    )

    def expect(self, output: Entry, candidates: Sequence[Frame], note: str) -> None:
        """Checks that `output` matches one of `candidates`, the device's frames of its kind in this step."""
        if not candidates:
            if output["required"]:
                opcode = output["fields"]["bth"]["opcode"]
                self._depart(
                    output["required"],
                    f'the transcript requires opcode 0x{opcode:02X} at "{note}", and none came',
                    f"opcode 0x{opcode:02X}",
                )
            return
        misfits, frame = min(
            ((list(self._misfits(output, each)), each) for each in candidates), key=lambda pair: len(pair[0])
        )
        if misfits:
            self._depart(*misfits[0], frame)

    def expect_outcome(
        self, final: Entry, name: str, actual: Any, seen_as: Callable[[Any], Any] = lambda value: value
    ) -> None:
        """Checks one of the transcript's final values. `seen_as` converts it to the form of `actual`."""
        if actual != (due := seen_as(final[name]["value"])):
            self._depart(
                final[name]["required"],
                f"{name}: {excerpt(actual)}, and the transcript requires {excerpt(due)}",
                f"{name} {excerpt(due)}",
            )
