"""What a run is asked to do, whether by `mrc run` or through the pytest plugin."""

import re
import shlex
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mrc_conformance.device.profile import Profile, load_profile
from mrc_conformance.device.profile.model import SIMULATOR_TIMING, AttachmentKind
from mrc_conformance.judge.drafts import requirement_id
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.report.model import ReportKind
from mrc_conformance.runner.costs import parse_shard
from mrc_conformance.util import command_lines
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import shell_line
from mrc_spec import catalogue

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Options:
    device: Path | None = None
    agent: str | None = None
    socket: bool = False
    faults: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    keyword: str = ""
    requirements: tuple[str, ...] = ()
    full_matrix: bool = False
    soak: bool = False
    smoke: bool = False
    shard: str | None = None  # K/N
    stop_at_a_failure: bool = False
    extend: tuple[str, ...] = ()  # as given, and already loaded by the command
    seed: int | None = None
    out: Path | None = None
    every_capture: bool = False  # keep the captures of cases that passed, too
    resume: bool = False
    beds: tuple[str, ...] = ()
    tx: str | None = None  # the --tx specification of this worker
    waivers: tuple[Path, ...] = ()
    baseline: Path | None = None
    strict: bool = False
    spec: Path | None = None  # a draft of the specification, already adopted by the command
    stories: tuple[Path, ...] = ()  # those that are being replayed
    launcher: str | None = None  # the command that reaches this device, if `mrc run` alone does not

    @classmethod
    def for_a_report(cls, given: Namespace, **rest: Any) -> "Options":
        """Builds options from the arguments that every command that makes a report has."""
        gate = {"waivers": tuple(given.waivers), "baseline": given.baseline, "strict": given.strict}
        rest["extend"] = tuple(given.extend)
        return cls(out=given.out, every_capture=given.evidence == "all", **gate, **rest)

    @classmethod
    def for_a_device(cls, given: Namespace, **rest: Any) -> "Options":
        """Builds options as `for_a_report` does, adding the arguments that choose a device."""
        faults, variants, beds = (tuple(each) for each in (given.fault, given.variant, given.bed))
        device = {
            "device": given.device,
            "agent": given.agent,
            "socket": given.socket,
            "faults": faults,
            "variants": variants,
        }
        return cls.for_a_report(given, **device, beds=beds, **rest)

    @property
    def inputs(self) -> list[Path]:
        return [
            each for each in (self.device, *self.waivers, self.baseline, self.spec, *self.stories) if each
        ]

    def checked(self) -> "Options":
        """Returns the options with requirement ids spelt as in the catalogue. Raises UsageError."""
        if self.device and self.agent is not None:
            raise UsageError("give --device or --agent, not both; a profile names its own agent")
        if self.socket and self.agent is None:
            raise UsageError("--socket goes with --agent; in a profile, write `socket: true`")
        if self.resume and not self.out:
            raise UsageError("--resume needs the --out folder of the run that it is to finish")
        if self.every_capture and not self.out:
            raise UsageError("--evidence all needs an --out folder for the captures")
        if self.seed is not None and not 0 <= self.seed < 1 << 53:
            raise UsageError("the seed must be from 0 to 2^53 - 1")
        shard = None if self.shard is None else "{}/{}".format(*parse_shard(self.shard))
        return replace(self, requirements=tuple(map(requirement_id, self.requirements)), shard=shard)

    def gate(self, kind: ReportKind) -> Gate:
        """Returns the gate that the waivers, baseline and strictness make. Raises UsageError."""
        return Gate.of(kind, self.waivers, self.baseline, self.out, strict=self.strict)

    def profile(self, text: str | None = None) -> Profile:
        """Returns the profile to use. `text` replaces the contents of its file, which a worker may lack."""
        profile = load_profile(self.device, text) if self.device else Profile()
        if self.agent is not None:
            try:
                command = tuple(shlex.split(self.agent))
            except ValueError as error:
                raise UsageError(f"--agent: {error}") from None
            if not command:
                raise UsageError("--agent needs a command")
            # The user's shell has expanded its variables already.
            name, command = command_lines.program_of(command), command_lines.literal(command)
            profile = Profile(name=name, attachment=AttachmentKind.PROCESS, agent=command)
            if self.socket:
                profile = replace(profile, socket=True, timing=SIMULATOR_TIMING)
        if self.faults or self.variants:
            from mrc_conformance.suite.changes import find

            if profile.attachment is not AttachmentKind.BUILTIN:
                raise UsageError(
                    "--fault and --variant change the built-in reference; otherwise give them to `mrc agent`"
                )
            changes = [find(name, is_fault=True) for name in self.faults]
            for change in (*changes, *(find(name, is_fault=False) for name in self.variants)):
                profile = profile if profile.path else replace(profile, **change.profile)
                if profile.role not in (None, change.role):
                    raise UsageError(
                        f"{change.name} changes the {change.role}, and this profile's role is {profile.role}"
                    )
        settled = {name: each.settled for name, each in catalogue.readings().items() if each.settled}

        def under_the_draft(own: Profile) -> Profile:
            return replace(
                own, readings={**own.readings, **settled}, beds=tuple(map(under_the_draft, own.beds))
            )

        return under_the_draft(profile) if settled else profile

    def beds_of(self, profile: Profile) -> list[Profile]:
        """Returns the test beds that the run may use. A profile that lists no beds is itself the only one."""
        listed = {bed.bed or "": bed for bed in profile.beds}
        for name in self.beds:
            if name not in listed:
                raise UsageError(f"there is no bed {name!r}; the profile lists {', '.join(listed) or 'none'}")
        return [listed[name] for name in dict.fromkeys(self.beds or listed)] or [profile]

    def command_for(self, case: str, seed: int, bed: str | None, replay: str | None = None) -> str:
        """Returns the command that runs one case again. `replay` names its story in the output folder."""
        story = next(iter(self.stories), None) or (
            self.out / replay if self.out and replay and not (self.launcher or self.tx or self.spec) else None
        )
        words = ["mrc", "replay", str(story)] if story else ["mrc", "run"]
        words += ["--device", str(self.device)] if self.device else []
        words += ["--agent", short_agent(self.agent)] if self.agent else []
        words += ["--socket"] if self.socket else []
        words += [word for name in self.faults for word in ("--fault", name)]
        words += [word for name in self.variants for word in ("--variant", name)]
        words = shlex.split(self.launcher) if self.launcher else words
        words += [word for source in self.extend for word in ("--extend", source)]
        words += ["--bed", bed] if bed else []
        if story:
            return shell_line(words)
        words += ["--tx", short_worker(self.tx)] if self.tx else []
        words += ["--spec", str(self.spec)] if self.spec else []
        words += ["--full-matrix"] if self.full_matrix else []
        words += ["--soak"] if self.soak else []
        return shell_line([*words, "-k", case, "--seed", str(seed)])


def short_agent(typed: str) -> str:
    """Returns an agent's command with dots in place of its arguments, which may hold a secret."""
    words = shlex.split(typed)
    program = command_lines.program_of(words)
    return typed if len(words) == 1 and Path(words[0]).name == program else f"{program} ..."


def short_worker(spec: str) -> str:
    """Returns a --tx specification with dots in place of its host and its environment."""
    way = re.search(r"\b(popen|ssh|vagrant_ssh|socket)\b", spec)
    return spec if spec == "popen" else f"{way[1] if way else 'worker'} ..."
