"""`mrc check` against the legal variants and the seeded faults, in clean captures and as labs take them."""

from dataclasses import replace
from random import Random

import pytest

from capture_files import failures, judged, violations, weighed
from captured_faults import FAULTS, OF_THE_REFERENCE, proven
from helpers import ROOT
from lab_conditions import CONDITIONS, Lab
from lab_draws import SLOWER_THAN_DECLARED, TRUE_OF_ALL, VARIANTS, lawful_draw, profile
from mrc_conformance.judge import engine, registry
from mrc_conformance.judge.needs import ANYWHERE, Shows
from mrc_conformance.judge.registry import needs_in_captures
from mrc_conformance.judge.trackers import connection
from mrc_conformance.judge.trackers.observations import SackSeen, Sent
from mrc_conformance.judge.trackers.requestor.observations import Transmitted
from mrc_conformance.suite.changes import CHANGES
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_spec import catalogue
from mrc_spec.decode import decode
from mrc_spec.packets import Sack, Trimmed, Write
from traffic import TAPS, Scene, started_late, thinned, transfer

WARNED = {name for name in VARIANTS if CHANGES[name].warns}  # as in a run


@pytest.mark.parametrize("seed", range(len(VARIANTS) + 1), ids=["reference", *VARIANTS])
@pytest.mark.rotated(16)
def test_a_lawful_device_fails_nothing_from_any_tap(tmp_path, seed):
    """A rule that needs more than it declares would fail here, where each capture shows just so much."""
    variants = VARIANTS[seed - 1 : seed]
    scene, random = replace(Scene.drawn(seed), messages=4), Random(seed)
    taps = transfer(scene, variants, seed).taps
    captures = [(tap, taps[tap]) for tap in TAPS] + [("middle", thinned(taps[tap], random)) for tap in TAPS]
    captures += [(tap, started_late(taps[tap], scene, random)) for tap in ("requestor", "responder")]
    for number, (tap, records) in enumerate(captures):
        declared = (seed + number) % 2 and SLOWER_THAN_DECLARED.isdisjoint(variants)
        text = TRUE_OF_ALL + "timing: {settle_ms: 0.4}"
        outcome = judged(
            tmp_path, records, CaptureOptions(Tap(tap), profile=profile(text) if declared else None)
        )
        found = {(each.suspicion.verdict, each.suspicion.broken.message) for each in outcome.charges}
        assert {each for each in found if each[0] == "fail" or not WARNED & set(variants)} == set()
        assert (outcome.tap, len(outcome.passes) >= 10) == (tap, True)


@pytest.mark.parametrize("first", range(0, 400, 25))
@pytest.mark.rotated(8)
def test_a_lawful_device_fails_nothing_in_any_mix_of_lab_conditions(tmp_path, first):
    """benchmarks/lab_captures.py makes thousands of these draws."""
    for seed in range(first, first + 25):
        drawn, outcome = lawful_draw(seed, tmp_path)
        assert outcome is None or failures(outcome) == set(), drawn


ONCE_FAILED = {
    "two clocks, or one that steps": [100035, 101658, 102905, 200409, 201817, 303906, 406758, 20261307],
    "a reconnection whose start was missed": [100602, 100924, 101367, 407023],
    "a mirror's late copies": [102447, 102505, 103963, 300880, 308534],
    "a mirror's trailer": [203867, 401680],
    "a missed probe or endpoint request": [204175, 206665, 206787, 302380, 302464, 309066],
    "another transport's ACKs": [302026, 304192],
    "two beds, or a flipped opcode": [306359, 307858, 309772],
}


@pytest.mark.parametrize("seed", [seed for seeds in ONCE_FAILED.values() for seed in seeds])
def test_draws_that_once_failed(tmp_path, seed):
    drawn, outcome = lawful_draw(seed, tmp_path)
    assert failures(outcome) == set(), drawn


def test_a_long_capture_with_last_hop_trims_and_no_profile_fails_nothing(tmp_path):
    records = transfer(Scene(qps=1, rounds=8, pause_ns=60_000_000, mishaps=0.04)).taps["responder"]
    outcome = judged(tmp_path, records, CaptureOptions(Tap.RESPONDER))
    assert (outcome.charges, "MRC-7.5.3-3" in outcome.passes) == ([], True)


# Faults that show in one frame, in neighbouring writes, and in a reply against its request.
FRAME_LEVEL = [
    "ack-credit-zero",
    "udp-checksum-set",
    "address-not-advanced",
    "sack-rtx-not-echoed",
    "no-rtx-bit",
]


@pytest.mark.parametrize("fault", [*FRAME_LEVEL, "icrc-big-endian"])
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.rotated(8)
def test_a_fault_is_still_caught_in_each_condition(tmp_path, condition, fault):
    for seed, tap in enumerate(TAPS):
        lab = Lab(tap, Scene(mishaps=0.04, messages=8), [fault], seed)
        CONDITIONS[condition](lab)
        outcome = weighed(lab.save(tmp_path), CaptureOptions(Tap(tap)))
        if (condition, fault) == ("same_low_qpn_bits", "sack-rtx-not-echoed") and tap != "requestor":
            # With these seeds both QPs send the very same packets, so no SACK can be given to either.
            assert not any(each.entry["sacks"] for each in outcome.flows if each.entry)
            continue
        assert FAULTS[fault] in {requirement for requirement, _ in failures(outcome)}, tap


@pytest.mark.parametrize(
    "variant", ["", "cold-start", "short-of-buffers", "slow-and-jittery", "merged-sacks"]
)
@pytest.mark.parametrize("remembered", [4, 40])
@pytest.mark.rotated(8)
def test_a_reply_to_a_request_that_is_forgotten_still_counts(tmp_path, monkeypatch, variant, remembered):
    monkeypatch.setattr(connection, "_LATEST_IN_A_CAPTURE", remembered)
    taps = transfer(Scene(rounds=4, messages=3, mishaps=0.04), list(filter(None, [variant]))).taps
    declared = profile(OF_THE_REFERENCE + "timing: {settle_ms: 0.4}")
    for tap in TAPS:
        found = violations(tmp_path, taps[tap], CaptureOptions(Tap(tap), profile=declared))
        assert [each.suspicion.broken.message for each in found] == []


@pytest.mark.parametrize("tap", TAPS)
def test_a_new_rule_sees_every_frame_that_it_watches_and_only_where_its_needs_are_met(
    tmp_path, monkeypatch, tap
):
    records = transfer(Scene(most_packets=80, mishaps=0), seed=2).taps[tap]
    packets = [decode(each.data) for each in records]
    seen = {name: [] for name in ("sent", "writes", "sacks", "at the requestor")}
    added = [
        registry.Rule("MRC-6.2.2-1", kind, seen[name].append, (), needs)
        for name, kind, needs in (
            ("sent", Sent, ANYWHERE._replace(to_fail=Shows.ANY)),
            ("writes", Transmitted, ANYWHERE),
            ("sacks", SackSeen, ANYWHERE),
            ("at the requestor", Transmitted, ANYWHERE._replace(to_fail=Shows.DEPARTED)),
        )
    ]
    monkeypatch.setattr(
        engine, "rules_for", lambda kind: [each for each in added if issubclass(kind, each.watches)]
    )
    catalogue.lay_over(None)
    try:
        outcome = judged(tmp_path, records, CaptureOptions(Tap(tap)))
    finally:
        catalogue.lay_over(None)
    writes = sum(type(each) is Write for each in packets)
    assert {name: len(each) for name, each in seen.items()} == {
        "sent": sum(type(each) is not Trimmed for each in packets) - outcome.counts.repeated,
        "writes": writes,
        "sacks": sum(type(each) is Sack for each in packets),
        "at the requestor": writes if tap == "requestor" else 0,
    }
    assert writes > 500


# The faults that no capture proves, among those whose requirement a capture can speak to
BEYOND_A_CAPTURE = {
    "it shows in memory, completions or the QP's state": (
        "duplicate-completes-again",
        "rest-not-flushed",
        "naks-all-alike",
        "exponential-retries-left-out",
        "gives-up-at-second-timeout",
        "last-timeout-does-nothing",
        "timeout-limit-wrong-status",
        "stray-mpr-is-fatal",
        "block-ready-after-an-unexpected-event",
        "every-request-gets-the-naks-status",
        "nak-blames-the-last-request",
        "nak-only-flushes",
        "rest-succeed-after-a-nak",
        "timer-outlives-its-ack",
    ),
    "its rule is only for a run, where a bad iCRC surely reached the device": ("endpoint-icrc-not-checked",),
    "it needs what the QP was told": (
        "ack-to-qpn-zero",
        "byte-flipped-on-the-wire-now-and-then",
        "default-port-of-its-own",
        "first-msn-not-as-pinned",
        "flow-control-switched-for-all-qps",
        "immediate-sent-byte-swapped",
        "limited-members-hear-each-other",
        "probe-to-the-context-id",
        "writes-as-a-limited-member",
        "destroyed-qp-lives-on",
        "flow-control-stays-on",
        "psn-one-ahead",
        "psn-of-the-qp-before",
        "qpn-cut-to-16-bits",
        "replies-from-first-address",
        "udp-port-wired-in",
        "writes-from-first-address",
    ),
    "only the responder knows what earned a NAK": (
        "duplicate-key-checked",
        "long-message-refused",
        "middle-before-its-first-naked",
    ),
    "a requestor that ignores feedback, or holds back, looks like one that has nothing to send": (
        "requestor-without-wrap",
        "feedback-with-se-dropped",
        "sack-with-m-dropped",
        "encapsulated-feedback-dropped",
        "smaller-mpr-always-adopted",
        "mpr-only-shrinks",
    ),
    "it is a deep fault, which neither the cases nor this traffic provoke": (
        "probe-forgets-an-ack-request",
        "twice-refused-packet-misaddressed",
    ),
    "its cases end before the frames prove it": (
        "delayed-sack-has-no-timer",
        "icrc-checked-without-ipv4-id",
        "backoff-from-the-start",
        "backoff-without-a-cap",
        "nack-keeps-backoff",
        "sacks-retransmit-again",
        "window-one-long",
        "mpr-overstated",
        "mpr-never-shrinks",
        "fixed-order-without-avoidance",
    ),
}
# These fail under the requirement that the frames prove to be broken, which is not the cause.
BY_CONSEQUENCE = {
    "ack-with-rc-opcode": "MRC-6.2.2-1",
    "no-receive-silent": "MRC-7.5.2-6",
    "no-unexp-event": "MRC-6.3.1-3",
    "probe-takes-psn": "MRC-7.5.5.4-2",
    "probe-takes-a-psn": "MRC-6.2.2-2",
    "own-mpr-as-send-window": "MRC-7.4.4-11",
}
EXCUSED = {name for names in BEYOND_A_CAPTURE.values() for name in names}
ON_THE_WIRE = [
    name
    for name, broken in FAULTS.items()
    if name in BY_CONSEQUENCE or (broken in needs_in_captures() and name not in EXCUSED)
]


@pytest.mark.parametrize("name", ON_THE_WIRE)
@pytest.mark.rotated(32)
def test_a_fault_that_shows_on_the_wire_is_caught(tmp_path, name):
    requirement = BY_CONSEQUENCE.get(name, FAULTS[name])
    due = requirement, "fail" if name in BY_CONSEQUENCE else CHANGES[name].due
    assert any(due in found for found in proven(name, tmp_path))


def test_the_page_counts_the_faults():
    page = (ROOT / "docs/captures.md").read_text()
    assert set(FAULTS) >= EXCUSED
    assert f"{len(ON_THE_WIRE)} of the {len(FAULTS)} seeded endpoint faults" in page
    assert f"speak to {len(needs_in_captures())} of" in page
