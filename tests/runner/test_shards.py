"""`--shard` and `mrc report merge`."""

import json

import pytest

from helpers import mrc, run, verdicts

SELECTION = (
    "--fault",
    "ack-credit-zero",
    "-k",
    "gap_before or a_trimmed or (switch/ and ecn) or sack_is_lost",
)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for number in range(1, 5):
        run(*SELECTION, "--shard", f"{number}/4", "--out", folder / str(number))
    return [folder / str(number) for number in range(1, 5)]


def merge(folders, out, *options):
    return mrc("report", "merge", *folders, "--out", out, "--json", *options)


def assert_alike(merged, whole):
    assert merged.status == whole.status
    for kind in ("requirements", "cases"):
        assert verdicts(merged.report, kind) == verdicts(whole.report, kind)


def test_four_shards_give_the_verdicts_of_one_run(shards, tmp_path):
    merged = merge(shards[::-1], tmp_path)
    assert_alike(merged, run(*SELECTION))
    assert merged.status == 1
    assert all((tmp_path / each["evidence"]).is_file() for each in merged.report["findings"])
    assert mrc("report", "verify", tmp_path).status == 0


@pytest.mark.rotated(16)
def test_so_do_those_of_the_whole_suite_and_they_cost_about_the_same(tmp_path):
    folders = [tmp_path / str(number) for number in range(1, 5)]
    parts = [run("--shard", f"{each.name}/4", "--out", each).report for each in folders]
    assert_alike(merge(folders, tmp_path / "all"), run())
    assert max(each["frames"] for each in parts) < 1.5 * min(each["frames"] for each in parts)


@pytest.mark.parametrize(
    ("numbers", "words"), [((0, 1, 3), "missing, of 4 shards: 3"), ((0, 1, 1, 2, 3), "2/4 is given 2 times")]
)
def test_a_missing_or_repeated_shard_cannot_pass(shards, tmp_path, numbers, words):
    (tmp_path / "w.yaml").write_text("waivers: [{requirement: MRC-6.4-1, reason: known}]")
    waived = ("--waivers", tmp_path / "w.yaml")
    assert merge(shards, tmp_path / "whole", *waived).status == 0
    result = merge([shards[each] for each in numbers], tmp_path / "out", *waived)
    assert result.status == 3
    assert words in json.dumps(result.report["incidents"])


def test_shards_of_different_runs_are_refused(shards, tmp_path):
    run(*SELECTION, "--shard", "4/4", "--seed", "2", "--out", tmp_path / "other")
    result = merge([*shards[:3], tmp_path / "other"], tmp_path / "out")
    assert (result.status, "their seed differs" in result.stderr) == (2, True)


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1", "1/0", "a/b"])
def test_a_bad_shard_is_refused(shard):
    result = mrc("run", "--shard", shard)
    assert (result.status, "expected K/N" in result.stderr) == (2, True)
