"""Drives the reference through the device protocol, and records the calls and frames as a transcript."""

from dataclasses import asdict
from ipaddress import ip_address
from typing import Any

from mrc_conformance.device import protocol
from mrc_conformance.device.protocol import messages
from mrc_conformance.device.protocol.switch_messages import switch_to_json
from mrc_conformance.runner.builtin import DirectCalls
from mrc_conformance.tools.vectors.making import samples
from mrc_conformance.vector_files.spelling import Entry, described
from mrc_spec.constants import DEFAULT_P_KEY, DEFAULT_UDP_PORT
from mrc_spec.decode import decode
from mrc_spec.device import Link, QpAttributes
from mrc_spec.packets import Trimmed
from mrc_spec.switches import SwitchConfig

STEP_NS = 100_000
FILL = 0xA5
TRIMMED_DSCPS = samples.DSCPS.trimmed, samples.DSCPS.trimmed_lasthop
_GREETINGS = ("hello", "hello_switch")


def link(port: int) -> Link:
    """Returns the link on this port, as the tester sees it."""
    return Link(bytes([2, 0, 0, 0, 1, port]), bytes([2, 0, 0, 0, 2, port]))


def arrival(frame: bytes) -> Entry:
    trimmed = isinstance(decode(frame, trimmed_dscps=TRIMMED_DSCPS), Trimmed)
    return {"port": 1, **described(frame, trimmed=trimmed)}


class TranscriptRecorder:
    def __init__(self) -> None:
        self.setup: list[Entry] = []
        self.steps: list[Entry] = []
        self._device = DirectCalls(())
        self._calls = self.setup
        self._now = 0

    def ask(self, op: str, **arguments: Any) -> Entry:
        """Makes a call without recording it in the transcript."""
        return self._device.call(op, arguments)

    def call(self, op: str, **arguments: Any) -> Entry:
        result = self.ask(op, **arguments)
        self._calls.append({"op": op, "arguments": arguments, "result": {} if op in _GREETINGS else result})
        return result

    def _greet(self, op: str, ports: int, **more: Any) -> None:
        links = {number: link(number) for number in range(1, ports + 1)}
        listed = [
            {"number": n, "mac": each.peer_mac.hex(":"), "peer_mac": each.mac.hex(":")}
            for n, each in links.items()
        ]
        self.call(
            op,
            protocol=protocol.VERSION,
            mode=protocol.LOCK_STEP,
            seed=1,
            ports=listed,
            dscp=asdict(samples.DSCPS),
            **more,
        )

    def as_a_switch(self, config: SwitchConfig) -> None:
        ports = max(port for egress in config.egresses() for port in egress)
        self._greet("hello_switch", ports, addresses=[], switch=switch_to_json(config))

    def as_an_endpoint(self, kind: str, **attributes: Any) -> int:
        """Sets up an endpoint with the address of the samples' responder and one QP, and returns the QPN."""
        ip = samples.envelope(kind, 0).ip
        self._greet(
            "hello", 1, addresses=[str(ip_address(ip.dst))], udp_port=DEFAULT_UDP_PORT, p_key=DEFAULT_P_KEY
        )
        if attributes.pop("without_congestion_control", False):
            attributes["cc_profile_id"] = self.call("create_cc_profile", algorithm="none")["cc_profile_id"]
        qpn: int = self.call("create_qp")["qpn"]
        connected = QpAttributes(ip.dst, ip.src, samples.REQUESTOR_QPN, mpr=1, peer_mpr=1, **attributes)
        self.call("connect_qp", qpn=qpn, **messages.attributes_to_json(connected))
        return qpn

    def region(self, length: int, *, remote_write: bool = True) -> tuple[int, int]:
        """Registers and fills a memory region, and returns its R_Key and address."""
        made = self.call("register_memory", length=length, remote_write=remote_write)
        self.call("fill_memory", r_key=made["r_key"], byte=FILL)
        return made["r_key"], made["address"]

    def begin_step(self, note: str) -> Entry:
        """Starts a step. Later calls are recorded in it, and precede its frames when it is played."""
        step: Entry = {"note": note, "time": self._now, "calls": [], "inputs": [], "outputs": []}
        self.steps.append(step)
        self._calls = step["calls"]
        return step

    def run(self, *inputs: Entry, duration: int = STEP_NS) -> list[Entry]:
        """Delivers the inputs, runs the device for `duration`, and returns the step's output frames."""
        step, until = self.steps[-1], self._now + duration
        step["inputs"] += inputs
        frames = [{"port": each["port"], "data": each["bytes"]} for each in inputs]
        while True:
            result, frames = self.ask("step", frames=frames, until=until), []
            self._now = result["now"]
            for each in result["frames"]:
                step["outputs"].append(
                    {"time": each["time"]} | arrival(bytes.fromhex(each["data"])) | {"port": each["port"]}
                )
            if self._now == until and not result["frames"]:
                outputs: list[Entry] = step["outputs"]
                return outputs

    def transcript(self, **final: Any) -> Entry:
        return {"setup": self.setup, "steps": self.steps, "final": {"time": self._now, **final}}
