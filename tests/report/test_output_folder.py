"""The --out folder never shows a stale result, and no run costs a file."""

import errno
import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import OWN_PYTEST, ROOT, execute, mrc
from lab import CREDIT, NO_CREDIT, ONE_SETUP, STORED, Lab, files_in

CHECK = ("check", STORED / "capture.pcapng")
COMMANDS = {
    "run": ("run", *NO_CREDIT, *ONE_SETUP),
    "check": CHECK,
    "explore": ("explore", "--stories", "1"),
    "replay": ("replay", STORED / "story.yaml"),
    "fabric": ("fabric", STORED / "scenario.yaml"),
}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_a_killed_run_leaves_no_old_pass_and_resume_judges_the_new_firmware(tmp_path):
    lab = Lab(tmp_path)
    assert lab.run(*ONE_SETUP).status == 0
    good = files_in(lab.out)
    with lab.stalled_run(*ONE_SETUP):
        pass
    assert (report_in(lab.out)["exit_status"], report_in(lab.out)["complete"]) == (3, False)
    assert not any(b"No requirement failed" in each for each in files_in(lab.out, private=False).values())
    assert files_in(lab.out / "private/previous") == good

    lab.flash(faults=["ack-credit-zero"])
    assert lab.run("--resume").status == 1
    assert not (lab.out / "private/previous").exists()


@pytest.mark.parametrize("change", ["greeting", "identify"])
def test_resume_refuses_a_device_that_has_changed(tmp_path, change):
    lab = Lab(tmp_path, commands={"identify": "cat version"})
    (tmp_path / "version").write_text("1.0")
    assert lab.run(*ONE_SETUP).status == 0
    assert lab.run("--resume").status == 0
    before = files_in(lab.out, private=False)
    if change == "greeting":
        lab.flash(greeting={"name": "firmware 1.1"})
    else:
        (tmp_path / "version").write_text("1.1")
    result = lab.run("--resume")
    assert (result.status, change in result.stderr) == (2, True)
    assert files_in(lab.out, private=False) == before


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    """A folder with a run that passed and has a capture. The profile notes when a device is reached."""
    folder = tmp_path_factory.mktemp("passed")
    (folder / "lab.yaml").write_text("{attachment: builtin, commands: {identify: touch reached}}")
    waived = ("--waivers", STORED / "waivers.yaml", "--seed", "1001")
    assert mrc(*Lab.RUN, *NO_CREDIT, *ONE_SETUP, *waived, cwd=folder).status == 0
    (folder / "reached").unlink()
    return folder


@pytest.mark.parametrize("mishap", ["kill", "error", "full disk"])
@pytest.mark.parametrize("share", range(8))
@pytest.mark.rotated(16)
def test_a_run_that_is_stopped_at_any_step_leaves_one_run_in_the_folder(passed, tmp_path, mishap, share):
    old, script = files_in(passed / "out"), ROOT / "tests/failing_writes.py"
    template = shutil.copytree(passed, tmp_path / "lab")
    # A replay writes as `mrc run` does, and starts much sooner.
    (template / "story.yaml").write_text("{role: responder, steps: [write, all_arrive]}")
    arguments = ("replay", "story.yaml", "--device", "lab.yaml", *NO_CREDIT, "--out", "out")
    lines = execute([sys.executable, script, mishap, share, 8, template, *arguments]).stdout.splitlines()
    assert lines
    for line in lines:
        folder, status = Path(line.split()[0]), int(line.split()[1])
        out, said = folder / "out", (folder / "output").read_text()
        shown = files_in(out, private=False)
        assert "Traceback" not in said and "internal error" not in said, said
        if shown == old:
            assert not (folder / "reached").exists()
            assert status in (-9, 3)
            continue
        report = report_in(out)
        assert report["seed"] != 1001
        assert not set(shown.values()) & set(old.values())
        if report["complete"]:
            assert (report["exit_status"], len(shown)) == (1, len(old))
        else:
            assert (report["exit_status"], status in (-9, 3)) == (3, True)
            assert b"could not" in shown["summary.md"].lower()
            assert files_in(out / "private/previous") == old
        assert mrc("report", "verify", out).status == 0


class Stopped(BaseException):
    pass


def stop_at(step, monkeypatch):
    """From that call on nothing more happens to the disk, as after a kill."""
    steps = itertools.count()

    def guarded(call):
        def guard(*arguments, **options):
            if next(steps) >= step:
                raise Stopped
            return call(*arguments, **options)

        return guard

    for name in ("replace", "link", "symlink", "unlink", "mkdir", "rmdir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


def no_links(*arguments, **options):
    raise OSError(errno.EPERM, "This file system has no links")


NAMES = st.sets(st.sampled_from(["a", "b", "c/d", "c/e", "f/g/h"]))


@settings(max_examples=15)
@given(old=NAMES, new=NAMES, has_links=st.booleans())
def test_an_update_that_is_stopped_at_any_step_never_mixes_files(tmp_path_factory, old, new, has_links):
    from mrc_conformance.report.output.update import Update

    old, new = dict.fromkeys(old, b"old"), dict.fromkeys(new, b"new")
    for step in itertools.count():
        root = tmp_path_factory.mktemp("update")
        update = Update(root, root / "private")
        update.apply(old)
        with pytest.MonkeyPatch.context() as patch:
            for name in () if has_links else ("link", "symlink"):
                patch.setattr(os, name, no_links)
            stop_at(step, patch)
            try:
                update.apply(new, remove=old)
                break
            except Stopped:
                pass
        shown = files_in(root, private=False)
        assert shown in (old, new) if has_links else len(set(shown.values())) <= 1
        update.settle()
        assert files_in(root) == shown
        assert not any(path.is_symlink() for path in root.rglob("*"))
    assert files_in(root) == new


@pytest.mark.parametrize(
    "mistake",
    [
        ("-k", "gap_befor_typo"),
        ("-k", "gap_before and"),
        ("--requirement", "MRC-99"),
        ("--agent", "./absent"),
    ],
)
def test_a_mistyped_command_leaves_the_folder_as_it_was(passed, tmp_path, mistake):
    out = shutil.copytree(passed / "out", tmp_path / "out")
    assert mrc("run", *mistake, "--out", out).status in (2, 3)
    assert files_in(passed / "out") in (files_in(out), files_in(out / "private/previous"))
    assert mistake[0] == "--agent" or files_in(out) == files_in(passed / "out")


def test_checking_a_runs_capture_into_its_own_folder_is_refused(passed, tmp_path):
    out = shutil.copytree(passed / "out", tmp_path / "out")
    result = mrc("check", next(out.glob("responder/*.pcapng")), "--out", out)
    assert (result.status, "name another --out" in result.stderr) == (2, True)
    assert files_in(out) == files_in(passed / "out")


@every_command
@pytest.mark.parametrize("name", ["summary.md", "private/notes.txt"])
def test_a_users_file_is_never_replaced(tmp_path, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("My own notes.")
    result = mrc(*command, "--out", tmp_path)
    assert (result.status, name.split("/")[0] in result.stderr) == (2, True)
    assert files_in(tmp_path) == {name: b"My own notes."}


def test_a_report_that_the_user_has_edited_is_not_replaced(tmp_path):
    mrc(*CHECK, "--out", tmp_path)
    with (tmp_path / "summary.md").open("a") as summary:
        summary.write("My own notes.")
    before = files_in(tmp_path)
    assert mrc(*CHECK, "--out", tmp_path).status == 2
    assert files_in(tmp_path) == before


def test_a_capture_gives_way_to_a_users_file_of_its_name(tmp_path):
    own = tmp_path / f"findings/1.{CREDIT}.pcapng"
    own.parent.mkdir()
    own.write_text("My own capture.")
    for _ in range(2):
        (finding,) = mrc(*CHECK, "--json", "--out", tmp_path).report["findings"]
        assert set(own.parent.iterdir()) == {own, tmp_path / finding["evidence"]}
    assert own.read_text() == "My own capture."


def test_a_second_command_in_one_folder_exits_2_and_touches_nothing(tmp_path):
    lab = Lab(tmp_path, timing={"control_timeout_s": 300})
    with lab.stalled_run(*ONE_SETUP):
        before = files_in(lab.out)
        for command in (*COMMANDS.values(), ("vectors", "generate")):
            result = mrc(*command, "--out", lab.out)
            assert (result.status, "another run is writing" in result.stderr) == (2, True)
        assert "another run is writing" in execute([*OWN_PYTEST, "--mrc-out", lab.out], cwd=tmp_path).stderr
        assert files_in(lab.out) == before


@every_command
@pytest.mark.rotated(2)
def test_a_whole_run_replaces_the_one_before_and_keeps_other_files(passed, tmp_path, command):
    out = shutil.copytree(passed / "out", tmp_path / "out")
    (out / "responder/mine.pcapng").write_text("My own capture.")
    assert mrc(*command, "--out", out).status in (0, 1)
    assert not set(files_in(out).values()) & set(files_in(passed / "out").values())
    result = mrc("report", "verify", out)
    assert (result.status, "responder/mine.pcapng is not part" in result.stdout) == (0, True)
    assert (out / "responder/mine.pcapng").read_text() == "My own capture."


@pytest.mark.parametrize("command", [("init",), ("dissector",), ("agent", "--bundle")])
def test_a_file_of_the_users_is_not_written_over(tmp_path, command):
    (tmp_path / "mine").write_text("My own notes.")
    result = mrc(*command, tmp_path / "mine")
    assert (result.status, "mine" in result.stderr, "usage" in result.stderr) == (2, True, False)
    assert files_in(tmp_path) == {"mine": b"My own notes."}
