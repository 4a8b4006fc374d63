"""The ways in which these tests save time lose nothing."""

from collections import Counter
from types import SimpleNamespace

import pytest

import forks
import rotation
from helpers import MRC, ONE_CASE, execute


def test_the_shares_hold_each_rotated_test_once_and_every_other_test_always():
    marks = [None, pytest.mark.rotated(4).mark, pytest.mark.rotated(8).mark] * 21
    items = [
        SimpleNamespace(number=number, get_closest_marker=lambda _, mark=mark: mark)
        for number, mark in enumerate(marks)
    ]
    missed = Counter(item.number for commit in "89abcdef" for item in rotation.left_out(items, commit))
    assert [8 - missed[item.number] for item in items] == [8, 2, 1] * 21


@pytest.mark.parametrize(
    "arguments",
    [("run", "--fault", "no-sack-when-gap-fills", "-k", ONE_CASE), ("run", "--device", "absent.yaml")],
    ids=["a failure", "bad usage"],
)
def test_a_fork_does_what_a_process_does(tmp_path, arguments):
    real = execute([*MRC, *arguments], cwd=tmp_path)
    assert forks.run(arguments, 600, tmp_path) == (real.status, real.stdout, real.stderr)
