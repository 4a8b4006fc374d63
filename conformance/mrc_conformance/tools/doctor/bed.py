"""The test bed that the doctor is checking, and what its steps have learnt so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.net.link import LinkInfo
from mrc_conformance.device.profile.model import Encapsulation, Profile
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attempts import Attempt, Script, run_case
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup
from mrc_conformance.tester.declaration import Declaration
from mrc_conformance.tester.switching.bench import SwitchBench
from mrc_spec.device import Capability

SEED = 1


@dataclass
class BedUnderCheck:
    """The state that the steps share. A field with `init=False` is set by one step for the later ones."""

    profile: Profile
    links: list[LinkInfo] = field(default_factory=list)
    found: dict[str, Any] = field(default_factory=dict)  # values discovered for the profile, by key
    attachment: Attachment = field(init=False)
    declared: Declaration = field(init=False)
    bench: Bench = field(init=False)
    switch: SwitchBench = field(init=False)

    @property
    def sends(self) -> bool:
        return Capability.REQUESTOR in self.declared.capabilities

    @property
    def roce_offload(self) -> str:
        """Returns advice about RoCE offload on the tester's NIC, for use in a check's message."""
        if bound := [f"{name} on {link.name}" for link in self.links for name in link.rdma_devices()]:
            return f"RoCE offload on the tester's own NIC ({', '.join(bound)}): switch it off"
        return "RoCE offload on the tester's own NIC, if it has any: switch it off"

    def play(
        self,
        script: Callable[[Any], None],
        *,
        device_sends: bool = False,
        full_size: bool = False,
        over: Encapsulation | None = None,
    ) -> Attempt:
        """Runs a script as a case is run. The doctor ignores the findings. Raises DeviceLost."""
        declared = self.declared
        setup = Setup(over or declared.envelopes[0], declared.pmtus[-1 if full_size else 0], wrap=False)
        attempt = run_case(self.bench, Script(script, device_sends), setup, set(), Readings(), "doctor")
        if attempt.lost:
            raise attempt.lost
        return attempt
