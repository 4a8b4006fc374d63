"""`mrc check` against the legal variants and the seeded faults."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import pytest

from capture_files import judged, violations
from helpers import ROOT
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.device.profile.model import SIMULATED_DEVICE, Encapsulation
from mrc_conformance.judge import trace
from mrc_conformance.judge.capture_trackers import checker, owed_replies, predicted_sacks
from mrc_conformance.judge.capture_trackers.options import CaptureOptions, Tap
from mrc_conformance.judge.registry import needs_in_captures
from mrc_conformance.report.gate.policy import Gate
from mrc_conformance.runner.attempts import Script
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.station import Station
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tester.case import Setup
from mrc_conformance.tools.check.account import Invocation, account
from mrc_conformance.tools.selfcheck.trials import _attached, _cases
from mrc_spec import catalogue, psn
from mrc_spec.device import Role
from traffic import TAPS, Scene, started_late, thinned, transfer

ENDPOINT_CHANGES = {name: change for name, change in CHANGES.items() if change.role is Role.ENDPOINT}
VARIANTS = [name for name, change in ENDPOINT_CHANGES.items() if not change.requirement]
FAULTS = {name: change.requirement for name, change in ENDPOINT_CHANGES.items() if change.requirement}
WARNED = {name for name in VARIANTS if CHANGES[name].warns}  # as in a run
SLOWER_THAN_DECLARED = {"late-acks", "late-sacks"}
DECLARED = "attachment: builtin\ndscp: {control: 48}\np_key: 0xFFFF\n"
TRUE_OF_ALL = DECLARED + "control_p_key: 0xFFF0\nlimits: {max_mpr: 32}\ntiming: {settle_ms: 0.4}"
TRUE_OF_THE_REFERENCE = DECLARED + (
    "capabilities: {trim_nack: yes, trim_lasthop: yes, ev_probe: yes}\nlimits: {sack_threshold: 16384}\n"
    "timing: {settle_ms: 0.4}"
)


@cache
def profile(text):
    return load_profile(Path("profile.yaml"), text)


@pytest.mark.parametrize("seed", range(len(VARIANTS) + 1), ids=["reference", *VARIANTS])
@pytest.mark.rotated(8)
def test_a_lawful_device_fails_nothing_from_any_tap(tmp_path, seed):
    variants = VARIANTS[seed - 1 : seed]
    scene, random = replace(Scene.drawn(seed), messages=4), Random(seed)
    taps = transfer(scene, variants, seed).taps
    captures = [(tap, taps[tap]) for tap in TAPS] + [("middle", thinned(taps[tap], random)) for tap in TAPS]
    captures += [(tap, started_late(taps[tap], scene, random)) for tap in ("requestor", "responder")]
    for number, (tap, records) in enumerate(captures):
        declared = (seed + number) % 2 and SLOWER_THAN_DECLARED.isdisjoint(variants)
        terms = CaptureOptions(Tap(tap), profile=profile(TRUE_OF_ALL) if declared else None)
        engine = judged(tmp_path, records, terms).checker.engine
        verdicts = {(each.verdict, each.broken.message) for each in engine.findings.values()}
        assert {each for each in verdicts if each[0] == "fail" or not WARNED & set(variants)} == set()
        assert len(engine.exercised) >= 10


@pytest.mark.parametrize(
    "variant", ["", "cold-start", "short-of-buffers", "slow-and-jittery", "merged-sacks"]
)
@pytest.mark.parametrize("remembered", [4, 40])
@pytest.mark.rotated(4)
def test_a_reply_to_a_request_that_is_forgotten_still_counts(tmp_path, monkeypatch, variant, remembered):
    monkeypatch.setattr(checker, "REMEMBERED_FRAMES", remembered)
    taps = transfer(Scene(rounds=4, messages=3, mishaps=0.04), list(filter(None, [variant]))).taps
    for tap in TAPS:
        found = violations(
            tmp_path, taps[tap], CaptureOptions(Tap(tap), profile=profile(TRUE_OF_THE_REFERENCE))
        )
        assert [each.broken.message for each in found] == []


# The faults that the frames cannot prove, among those whose requirement a capture can speak to
BEYOND_A_CAPTURE = {
    "it shows in memory, completions or the QP's state": (
        "duplicate-completes-again",
        "rest-not-flushed",
        "naks-all-alike",
    ),
    "it needs the QP's own settings": ("flow-control-stays-on", "window-one-short", "p-key-not-checked"),
    "only the responder knows what earned a NAK": (
        "nak-psn-too-high",
        "trim-is-length-error",
        "duplicate-key-checked",
    ),
    "a requestor that ignores feedback looks like one that lost it": (
        "requestor-without-wrap",
        "feedback-with-se-dropped",
        "sack-with-m-dropped",
        "encapsulated-feedback-dropped",
    ),
    "only a timer that is early by more than the capture's clock can be off shows": (
        "timer-in-microseconds",
        "backoff-from-the-start",
    ),
    "it is over before the settle time is": ("unexpected-event-retried",),
    "it is a deep fault, which neither the cases nor this traffic provoke": (
        "probe-forgets-an-ack-request",
        "twice-refused-packet-misaddressed",
    ),
}
# These fail under the requirement that the frames prove to be broken, which is not the cause.
BY_CONSEQUENCE = {
    "ack-with-rc-opcode": "MRC-6.2.2-1",
    "ev-probe-answer-misaddressed": "MRC-7.3-2",
    "signed-compare": "MRC-7.5.2.2-1",
    "no-receive-silent": "MRC-6.3.1-4",
    "no-unexp-event": "MRC-6.3.1-3",
    "probe-takes-psn": "MRC-7.5.5.4-2",
    "probe-takes-a-psn": "MRC-6.2.2-2",
}
EXCUSED = {name for names in BEYOND_A_CAPTURE.values() for name in names}
ON_THE_WIRE = [
    name
    for name, broken in FAULTS.items()
    if name in BY_CONSEQUENCE or (broken in needs_in_captures() and name not in EXCUSED)
]
# A reply is owed only by a QP that answers before and after, which a case has no need to arrange.
STIMULI = {
    "no-sack-on-rtx": lambda peer: [peer.singles(1)[0].but(ack_request=False).with_bth(rtx=1)],
    "threshold-counts-payload": lambda peer: [
        peer.write(length=16)[0].but(ack_request=False) for _ in range(20)
    ],
    "probe-reserved-bits-checked": lambda peer: [peer.probe().with_bth(inv_res=1)],
    "probe-psn-checked": lambda peer: [peer.probe().with_bth(psn=0x400000)],
    "unsupported-opcode-dropped": lambda peer: [peer.singles(1)[0].but(opcode=0xC4)],
}
SMALL_WINDOW = Scene(most_packets=200, messages=8, qps=1, rounds=1, mishaps=0.03), "limits: {max_mpr: 1}"
SCENES = {
    "send-window-two-long": SMALL_WINDOW,
    "send-window-from-sacks": SMALL_WINDOW,
    "timer-half-as-long": (
        Scene(most_packets=1, messages=1, qps=1, rounds=12, mishaps=0.4, timeout=12),
        "timing: {captured_timeout: 12}",
    ),
}


def one_packet_with_an_srh(peer):
    """The QP answers packets without an SRH before and after it, so it is known to exist."""
    peer.warm_up()
    (write,) = peer.singles(1, ack_request=True)
    peer.session.send(replace(peer.route, envelope=Encapsulation.SRV6_SRH), write)
    peer.settle()
    peer.ask_state()


def frames_of(attempt):
    return [
        CaptureRecord(event.time, event.data, 0) for event in attempt.events if isinstance(event, trace.Frame)
    ]


def captures_of(name, monkeypatch, folder):
    """Of the device with that fault, each with the terms to judge it on."""
    declared = CaptureOptions(Tap.RESPONDER, SIMULATED_DEVICE.all, profile(TRUE_OF_THE_REFERENCE))
    if name in SCENES:
        scene, setting = SCENES[name]
        terms = CaptureOptions(Tap.REQUESTOR, profile=profile(f"attachment: builtin\n{setting}"))
        assert violations(folder, transfer(scene).taps["requestor"], terms) == []
        yield transfer(scene, [name]).taps["requestor"], terms
        return
    attempts, play = [], Station.play
    monkeypatch.setattr(Station, "play", lambda *arguments: attempts.append(play(*arguments)) or attempts[-1])
    with _attached(Options(faults=(name,))) as (_, station):
        if name in STIMULI:

            def provoke(peer):
                peer.warm_up()
                peer.send(*STIMULI[name](peer))
                peer.settle()

            yield (
                frames_of(station.play(Script(provoke), Setup(Encapsulation.IPV4, 256, False), set(), "")),
                declared,
            )
        if name == "packets-with-an-srh-dropped":
            setup = Setup(Encapsulation.SRV6_DECAPSULATED, 256, False)
            yield frames_of(station.play(Script(one_packet_with_an_srh), setup, set(), "")), declared
        for result in _cases(station, lambda case: FAULTS[name] in case.plan.requirements):
            if result.findings:
                yield frames_of(attempts[-1]), declared
    for seed, envelope in enumerate(("ipv6", "ipv4", "srv6"), 1):
        taps = transfer(Scene(envelope, first_psn=psn.MODULUS - 40, mishaps=0.03), [name], seed, 1500).taps
        for tap in ("responder", "requestor"):
            yield taps[tap], CaptureOptions(Tap(tap), profile=declared.profile)


@pytest.mark.parametrize("name", ON_THE_WIRE)
@pytest.mark.rotated(8)
def test_a_fault_that_shows_on_the_wire_is_caught(tmp_path, monkeypatch, name):
    requirement = BY_CONSEQUENCE.get(name, FAULTS[name])
    due = requirement, "fail" if catalogue.requirements()[requirement].level.binding else "warn"
    for records, terms in captures_of(name, monkeypatch, tmp_path):
        found = violations(tmp_path, records, terms)
        if any(each.key[:2] == due and (not terms.at or each.host.address in terms.at) for each in found):
            return
    pytest.fail(f"no capture shows {due}")


def test_the_page_counts_the_faults():
    page = (ROOT / "docs/captures.md").read_text()
    assert set(FAULTS) >= EXCUSED
    assert f"{len(ON_THE_WIRE)} of the {len(FAULTS)} seeded endpoint faults" in page
    assert f"speak to {len(needs_in_captures())} of" in page


PREDICTED = [
    *("", "jittery", "msb-first-bitmap", "port-high-entropy", "stored-send-times", "probes-counted"),
    *("own-timestamp-units", "cack-passes-hole", "bitmap-off-by-one", "ooo-count-is-span", "ecn-not-echoed"),
    *(
        "second-plane-loses-marks",
        "ack-psn-offset-unsigned",
        "rcvd-bytes-payload-only",
        "trim-marks-received",
    ),
    *("address-not-advanced", "msn-per-packet", "r-key-in-first-packet-only", "sack-timestamp-zero"),
]


def outcome(folder, records, terms):
    report = account(judged(folder, records, terms), Invocation([]), Gate(), lambda stem, capture: None)
    return {key: report[key] for key in ("requirements", "findings", "connections", "readings", "frames")}


@pytest.mark.parametrize("seed", range(len(PREDICTED)), ids=PREDICTED)
@pytest.mark.rotated(8)
def test_header_prediction_changes_no_report(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(predicted_sacks, "_SAMPLE", 4)
    monkeypatch.setattr(owed_replies, "_SAMPLE", 4)
    scene = replace(Scene.drawn(seed), pmtu=256, most_packets=80, messages=4, mishaps=0.01)
    taps = transfer(scene, list(filter(None, [PREDICTED[seed]])), seed, 1500).taps
    for tap in TAPS:
        predicted, in_full = (
            outcome(tmp_path, taps[tap], CaptureOptions(Tap(tap), predicts=on)) for on in (True, False)
        )
        assert predicted == in_full
