"""`mrc explore` and `mrc replay`."""

import json
import re
import shlex
import sys
from dataclasses import replace
from random import Random

import pytest

from helpers import AGENT, MRC, ROOT, execute, mrc, run
from mrc_conformance.judge.trace import Frame
from mrc_conformance.runner.exploration.playing import VOCABULARY
from mrc_conformance.runner.exploration.steering import _GROUPS, _LEADS_TO, Steering
from mrc_conformance.runner.exploration.story import Side, Story
from mrc_conformance.runner.exploration.story_file import load_story, to_text
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.tools.selfcheck.trials import attached
from mrc_conformance.util.errors import UsageError
from mrc_spec import coverage

PAGE = (ROOT / "docs/exploring.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1]
FAULT = "twice-refused-packet-misaddressed"
# Each once made a rule blame a lawful device.
ONCE_MISJUDGED = {
    "hole-long-before-its-overtaker": (),
    "sacks-triggered-before-the-last-write": (),
    "larger-duplicate-overtakes": ("--variant", "jittery"),
    "sacks-after-a-tail-loss-retransmission": ("--variant", "tail-loss-retransmission"),
    "sacks-after-a-tail-loss-retransmission-of-a-hole": ("--variant", "tail-loss-retransmission"),
    "sacked-hole-sent-again-for-its-ack": ("--variant", "tail-loss-retransmission"),
    "probes-unanswered-after-a-fast-retransmission": ("--variant", "probes-on-timeout"),
}


def some_plays(side, count, **options):
    with attached(Options(**{"seed": 1} | options)) as (_, station):
        runner = StoryRunner(station)
        return [runner._first_play(runner._outline(side, number, Steering())) for number in range(count)]


def frames_of(attempt):
    return [event.data for event in attempt.events if isinstance(event, Frame)]


def explore(tmp_path, *arguments):
    return mrc("explore", "--json", *arguments, cwd=tmp_path)


@pytest.mark.rotated(8)
def test_the_pages_fault_is_found_shrunk_saved_and_played_again(tmp_path):
    command = shlex.split(re.search(r"```sh\nmrc explore (.*?)\n```", PAGE)[1])
    result = explore(tmp_path, *command, "--stories", 600, "--shrink-time", 300)
    (finding,) = result.report["findings"]
    (case,) = [each for each in result.report["cases"] if each["verdict"] == "fail"]
    assert (result.status, finding["requirement"]) == (1, "MRC-7.4.4-12")
    assert len(load_story(tmp_path / "explored" / case["replay"]).steps) <= 4
    assert execute([*MRC, *shlex.split(finding["again"])[1:]], cwd=tmp_path).status == 1
    assert {path.name for path in tmp_path.iterdir()} == {"explored"}


def test_the_pages_story_plays_on_another_device_with_other_numbers(tmp_path):
    (tmp_path / "story.yaml").write_text(EXAMPLE)
    outcomes = []
    for agent in (f"{AGENT} --fault {FAULT} --variant msn-from-zero", AGENT):
        (tmp_path / "device.yaml").write_text(
            json.dumps({"agent": agent, "envelopes": ["srv6"], "pmtus": [1024]})
        )
        result = mrc("replay", "story.yaml", "--device", "device.yaml", "--json", cwd=tmp_path)
        assert "this device gets it over srv6 with 1024" in result.stderr
        outcomes.append((result.status, result.verdicts["MRC-7.4.4-12"]))
    assert outcomes == [(1, "fail"), (0, "pass")]


def test_the_reference_shows_nothing_and_is_really_exercised(tmp_path):
    # MRC-7.5.3-8 needs both kinds of trim on one QP, which not every seed gives in so few stories.
    result = explore(tmp_path, "--stories", 40, "--seed", 2)
    assert (result.status, result.report["findings"]) == (0, [])
    cases = {each["id"]: each for each in result.report["cases"]}
    assert {name: each["attempts"] for name, each in cases.items()} == {
        "responder/exploration": 20,
        "requestor/exploration": 20,
    }
    assert {"MRC-7.5.3-3", "MRC-6.3.1-5", "MRC-7.4.6-1", "MRC-6.3.2-3"} <= set(
        cases["responder/exploration"]["exercised"]
    )
    assert {"MRC-7.5.3-8", "MRC-7.4.4-1", "MRC-6.2.1-1"} <= set(cases["requestor/exploration"]["exercised"])


@pytest.mark.parametrize("name", ONCE_MISJUDGED)
def test_a_lawful_device_is_not_blamed(name):
    result = mrc("replay", ROOT / "tests/stories" / f"{name}.yaml", "--json", *ONCE_MISJUDGED[name])
    assert (result.status, result.report["findings"]) == (0, [])


ONE_BAD_ACK = """
import sys
from mrc_conformance.suite.mutations import on_the_way_out
from mrc_conformance.cli import main
from mrc_spec.packets import Ack
acks = []
@on_the_way_out("once", "MRC-6.4-1", Ack)
def once(ack):
    acks.append(ack.bth.dqp)
    if len(set(acks)) == 3 and acks.count(ack.bth.dqp) == 1:
        {}
sys.exit(main(["agent", "--fault", "once"]))
"""


def with_one_bad_ack(tmp_path, what):
    agent = shlex.join([sys.executable, "-c", ONE_BAD_ACK.format(what)])
    return explore(tmp_path, "--agent", agent, "--role", "responder", "--stories", 10)


def test_a_failure_that_does_not_repeat_says_so_and_keeps_its_evidence(tmp_path):
    result = with_one_bad_ack(tmp_path, "ack.aeth.syndrome = 0")
    (finding,) = result.report["findings"]
    assert (result.status, "did not repeat in 3 more plays" in finding["message"]) == (1, True)
    assert "ACK" in mrc("decode", tmp_path / "explored" / finding["evidence"]).stdout


def test_a_story_that_kills_the_device_is_saved(tmp_path):
    result = with_one_bad_ack(tmp_path, "sys.exit(9)")
    (case,) = [each for each in result.report["cases"] if each["verdict"] == "inconclusive"]
    assert (result.status, "exited with status 9" in case["reason"]) == (3, True)
    assert load_story(tmp_path / "explored" / case["replay"]).steps


@pytest.mark.rotated(8)
def test_mrc_run_explores_and_shrinks_too(tmp_path):
    result = run("--fault", "nack-rtx-not-echoed", "-k", "responder/a_generated_story", "--out", tmp_path)
    (saved,) = [each["replay"] for each in result.report["cases"] if "replay" in each]
    assert (result.status, len(result.report["cases"])) == (1, 8)
    assert len(load_story(tmp_path / saved).steps) <= 3


def test_a_role_that_the_device_lacks_passes_nothing(tmp_path):
    (tmp_path / "story.yaml").write_text(EXAMPLE)
    assert mrc("replay", tmp_path / "story.yaml", "--variant", "no-requestor").status == 3
    assert explore(tmp_path, "--variant", "no-requestor", "--role", "requestor").status == 2


@pytest.mark.parametrize("side", Side)
def test_stories_follow_the_seed_use_every_step_and_survive_their_file(tmp_path, side):
    told = [story for story, _ in some_plays(side, 24)]
    assert told[0] == some_plays(side, 1)[0][0] != some_plays(side, 1, seed=2)[0][0]
    assert {step.name for story in told for step in story.steps} == set(VOCABULARY[side])
    for story in told:
        (tmp_path / "story.yaml").write_text(text := to_text(story, "a remark\nsteps: \x1b[0m"))
        loaded = load_story(tmp_path / "story.yaml")
        assert replace(loaded, steps=()) == replace(story, steps=())
        assert to_text(loaded, "a remark\nsteps: \x1b[0m") == text


@pytest.mark.parametrize("side", Side)
def test_a_written_story_replays_with_the_same_kinds_of_frame(side):
    for seed in range(3):
        ((story, written),) = some_plays(side, 1, seed=seed)
        with attached(Options(seed=seed)) as (_, station):  # A device sprays each of its QPs differently.
            replayed = StoryRunner(station)._play(story)
        assert list(map(len, frames_of(written))) == list(map(len, frames_of(replayed))) != []
        assert written.bins == replayed.bins


def test_the_steps_depend_on_what_the_device_does():
    def steps(**options):
        return [story.steps for story, _ in some_plays(Side.REQUESTOR, 4, **options)]

    assert steps() != steps(variants=("resource-nacks-left-to-the-timer",))


def test_stories_aim_at_the_bins_that_were_hit_least():
    steering, opening = Steering(), Story(Side.REQUESTOR, ())
    missing = "setbacks/kind=immediate,first=refusal,second=loss"
    others = {*coverage.crossings_of("setbacks"), *coverage.crossings_of("sack")} - {missing}
    for _ in range(2):
        steering.note(steering.outline(opening, Random(0)), others)
    outlines = [steering.outline(opening, Random(seed)) for seed in range(8)]
    aimed = [each for each in outlines if each.aim.startswith("setbacks/")]
    assert {each.aim for each in aimed} == {missing}
    assert all(each.opening.short_timer and each.favourites["immediate"] for each in aimed)
    assert all({"nack", "lose", "time_out"} <= set(each.kinds) for each in aimed)


def test_steering_names_only_values_of_the_coverage_model():
    samples = [
        each
        for groups in _GROUPS.values()
        for group in groups
        for each in coverage.crossings_of(group).values()
    ]
    assert set(_LEADS_TO) <= {f"{point}={value}" for sample in samples for point, value in sample.items()}


def test_with_no_time_to_shrink_the_whole_story_is_kept(tmp_path):
    result = explore(tmp_path, "--fault", "ack-credit-zero", "--shrink-time", 0.001)
    (case,) = [each for each in result.report["cases"] if each["verdict"] == "fail"]
    assert len(load_story(tmp_path / "explored" / case["replay"]).steps) > 20


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format: 1", "format: 2", "this version reads format 1"),
        ("role: requestor\n", "", "role: missing"),
        ("role: requestor", "role: responder", "expected one of write, arrive"),
        ("- nack\n", "- nakc\n", "expected one of post"),
        ("immediate: true", "imediate: true", "unknown key"),
        ("immediate: true", "packets: 0", "from 1 to 127"),
        ("reason: no_bitmap", "pick: last", "0 for the oldest"),
        ("- nack\n", "- {nack: , ack: }\n", "expected a step"),
        ("- nack\n", "- ack\n  " * 200 + "- ack\n", "over the limit of 200 steps"),
    ],
)
def test_a_mistake_in_a_story_is_named_with_its_line(tmp_path, old, new, complaint):
    (tmp_path / "story.yaml").write_text(EXAMPLE.replace(old, new))
    with pytest.raises(UsageError, match=rf"story\.yaml:\d+:.*{complaint}"):
        load_story(tmp_path / "story.yaml")


def test_the_page_has_every_step_field_and_choice():
    for side, steps in VOCABULARY.items():
        table = PAGE.split(f"| To a {side} |")[1].split("\n\n")[0]
        for name, fields in steps.items():
            (row,) = [line for line in table.splitlines() if f"`{name}`" in line.partition(" | ")[0]]
            assert all(f"`{field}`" in row for field in fields), name
            words = {each for choices in fields.values() for each in choices if isinstance(each, str)}
            assert all(f"`{word}`" in table for word in words), name


TWO_FAULTS = ("--fault", "ack-credit-zero", "--fault", "ecn-not-echoed")


@pytest.mark.rotated(8)
def test_shrinking_one_failure_hides_no_other(tmp_path):
    both = {"MRC-6.4-1", "MRC-7.5.2.3-2"}
    as_cases = run(*TWO_FAULTS, "-k", "responder/a_generated_story", "--out", tmp_path / "run")
    without_shrinking = run(*TWO_FAULTS, "-k", "responder/a_generated_story")
    found = [
        {(f["case"], f["requirement"]) for f in each.report["findings"]}
        for each in (as_cases, without_shrinking)
    ]
    assert (found[0] == found[1], {name for _, name in found[0]} >= both) == (True, True)
    explored = explore(tmp_path, *TWO_FAULTS, "--role", "responder", "--stories", 8, "--keep-going")
    assert {each["requirement"] for each in explored.report["findings"]} >= both


INTERRUPTED = """
import sys
from mrc_conformance.cli import main
from mrc_conformance.runner.exploration import writing
write, calls = writing.write, []
def interrupt(outline, *arguments):
    if outline in calls:
        raise KeyboardInterrupt
    calls.append(outline)
    write(outline, *arguments)
writing.write = interrupt
sys.exit(main())
"""


def test_an_interruption_while_shrinking_keeps_the_failure(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, "explore", "--json", "--fault", "ack-credit-zero"]
    result = execute(command, cwd=tmp_path)
    assert (result.status, result.verdicts["MRC-6.4-1"]) == (1, "fail")
    assert len(list((tmp_path / "explored").glob("responder/*.yaml"))) == 1


@pytest.mark.rotated(8)
def test_a_later_exploration_keeps_earlier_stories_and_their_captures(tmp_path):
    for fault in ("ack-credit-zero", "sack-cc-type"):
        assert explore(tmp_path, "--fault", fault).status == 1
    saved = sorted(path.suffix for path in (tmp_path / "explored/responder").iterdir())
    assert saved == [".pcapng", ".pcapng", ".yaml", ".yaml"]


@pytest.mark.parametrize("side", Side)
def test_a_story_with_nothing_to_do_passes_nothing(tmp_path, side):
    (tmp_path / "story.yaml").write_text(f"role: {side}\nsteps: [arrive, settle]\n")
    assert mrc("replay", tmp_path / "story.yaml").status == 3
