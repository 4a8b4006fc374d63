"""Draws a lawful device, a tap and a mix of lab conditions from a seed."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

from capture_files import weighed
from lab_conditions import CONDITIONS, Lab
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec.device import Capability, Role
from traffic import TAPS, Scene, capabilities_of

ENDPOINT_CHANGES = {name: change for name, change in CHANGES.items() if change.role is Role.ENDPOINT}
# A block has no whole transfer to capture.
VARIANTS = [
    name
    for name, change in ENDPOINT_CHANGES.items()
    if not change.requirement and not (change.layer and change.layer.lacks)
]
SLOWER_THAN_DECLARED = {"late-acks", "late-sacks"}
DECLARED = "attachment: builtin\ndscp: {control: 48}\np_key: 0xFFFF\n"
TRUE_OF_ALL = DECLARED + "control_p_key: 0xFFF0\nlimits: {max_mpr: 32}\n"


@cache
def profile(text):
    return load_profile(Path("profile.yaml"), text)


def lawful_draw(seed, folder):
    """Returns what was drawn, and what `mrc check` makes of it."""
    random = Random(seed)
    variants = [random.choice(VARIANTS)] if random.random() < 0.75 else []
    scene = replace(
        Scene.drawn(seed),
        messages=random.choice([2, 4]),
        qps=random.choice([1, 2]),
        most_packets=random.choice([1, 8, 24]),
        pause_ns=60_000_000 if seed % 2 else 1_500_000,  # The longer one outlasts the default settle time.
    )
    tap, chosen = random.choice(TAPS), random.sample(sorted(CONDITIONS), random.choice([1, 1, 2, 2, 3, 4]))
    lab, names = Lab(tap, scene, variants, seed), [name for name in CONDITIONS if name in chosen]
    for name in names:
        if lab.records:
            CONDITIONS[name](lab)
    declared, text = random.choice(["nothing", "nothing", "the device", "its QPs"]), TRUE_OF_ALL
    settle = "settle_ms: 0.4" if SLOWER_THAN_DECLARED.isdisjoint(variants) else ""
    if declared == "its QPs":
        text += f"timing: {{captured_timeout: {scene.timeout}, {settle}}}\n"
        dynamic = scene.negotiated and Capability.DYNAMIC_MPR in capabilities_of(variants)
        text += f"captured: {{mpr: {scene.mpr}, dynamic_mpr: {dynamic}, linear_retries: 7, evs: {scene.evs}}}"
    else:
        text += f"timing: {{{settle}}}\n"
    options = CaptureOptions(Tap(tap), profile=None if declared == "nothing" else profile(text))
    drawn = f"{seed}: {variants} at the {tap}, {names}, declaring {declared}"
    paths = lab.save(folder)
    return drawn, weighed(paths, options) if paths else None
