"""`mrc vectors` and drafts, as a specification's editor uses them."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from helpers import MRC, ROOT, execute, mrc, run
from mrc_conformance.judge import drafts
from mrc_conformance.tools.selfcheck import impact
from mrc_conformance.tools.selfcheck.trials import failures_of
from mrc_conformance.tools.vectors.making import KINDS
from mrc_conformance.util.errors import UsageError
from mrc_conformance.vector_files import folder
from mrc_spec import catalogue

PAGE = (ROOT / "docs/editing.md").read_text()
STORED = folder.read(folder.INSTALLED)


def contents(place):
    return {path.name: path.read_bytes() for path in place.iterdir() if path.suffix in (".json", ".pcap")}


@pytest.fixture
def vectors(tmp_path):
    return Path(shutil.copytree(folder.INSTALLED, tmp_path / "vectors"))


@pytest.fixture
def clone(tmp_path):
    """Runs `mrc` with the formats, vectors and pages of a copy."""
    for name in ("spec", "vectors", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "examples").mkdir()
    for name in ("pyproject.toml", "examples/mrc.lua"):
        shutil.copy(ROOT / name, tmp_path / name)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(tmp_path / name) for name in ("spec", "vectors"))
    }
    return lambda *arguments: mrc(*arguments, env=environment, cwd=tmp_path / "docs")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_generation_gives_the_stored_bytes(tmp_path, hash_seed):
    assert (
        mrc("vectors", "generate", "--out", tmp_path, env=os.environ | {"PYTHONHASHSEED": hash_seed}).status
        == 0
    )
    assert contents(tmp_path) == contents(folder.INSTALLED)


def test_no_kind_depends_on_those_made_before_it():
    for kind in reversed(KINDS):
        assert json.loads(json.dumps(list(KINDS[kind]()))) == STORED.kinds[kind]


@pytest.mark.rotated(8)
def test_moving_a_field_takes_one_command(tmp_path, clone):
    last = '    Padding(8),\n    "tx_timestamp"'
    first, second = '    "cc_type" / BitsInteger(4),\n', '    "cc_fl" / BitsInteger(4),\n'
    edit(tmp_path / "spec/mrc_spec/formats.py", first + second + last, second + first + last)
    stale = clone("vectors", "check")
    assert stale.status == 1
    assert {
        Path(line.split()[0]).name for line in stale.stdout.splitlines() if line.endswith(" differs")
    } == {
        "frames.json",
        "frames.pcap",
        "icrc.json",
        "responder.json",
        "requestor.json",
        "switch.json",
        "index.json",
        "vectors.schema.json",
        "formats.md",
        "mrc.lua",
    }

    said = clone("vectors", "generate").stdout
    assert said.startswith(re.search(r"```text\n(.*?)```", PAGE, re.S)[1])
    moved = folder.read(tmp_path / "vectors/mrc_vectors").by_id
    named = {line.strip() for line in said.splitlines()} & moved.keys()
    assert named == {name for name, vector in STORED.by_id.items() if vector != moved[name]}
    assert all('"neth"' in json.dumps(moved[name]) for name in named - {"icrc/trim_nack"})
    assert set(re.findall(r"^  (\S+) was", said, re.M)) == {"neth.cc_type", "neth.cc_fl"}
    assert clone("vectors", "diff", folder.INSTALLED, tmp_path / "vectors/mrc_vectors").stdout in said
    assert clone("vectors", "check").status == 0

    nack = moved["frame/opcode/nack/ipv6"]
    assert bytes.fromhex(nack["bytes"])[nack["offsets"]["neth"] + 16] == 0x02
    decoded = clone("decode", "--json", tmp_path / "vectors/mrc_vectors/frames.pcap").stdout.splitlines()
    assert json.loads(decoded[list(moved).index(nack["id"])])["neth"]["cc_type"] == 2
    assert clone("run", "-k", "transcript_trim").status == 0


def test_a_failed_generation_leaves_the_old_files(tmp_path, clone):
    edit(
        tmp_path / "spec/mrc_spec/formats.py",
        '"rcvd_bytes" / BitsInteger(24),',
        'Padding(16),\n    "rcvd_bytes" / BitsInteger(8),',
    )
    failed = clone("vectors", "generate")
    assert (failed.status, "cc_state.rcvd_bytes" in failed.stderr) == (2, True)
    assert contents(tmp_path / "vectors/mrc_vectors") == contents(folder.INSTALLED)


def test_check_names_each_kind_of_damage_and_generate_mends_it(vectors):
    edit(vectors / "frames.json", '"psn": 1193046', '"psn": 1193047')
    assert (
        "bth.psn was 1193047; it is now 1193046 (1)\n    frame/opcode/write_first/ipv4"
        in mrc("vectors", "check", vectors).stdout
    )
    (vectors / "frames.pcap").write_bytes((vectors / "frames.pcap").read_bytes()[:-1])
    (vectors / "psn.json").write_text("{")
    (vectors / "nscc.json").unlink()
    (vectors / "extra.json").touch()
    damaged = mrc("vectors", "check", vectors)
    assert damaged.status == 1
    for words in (
        "frames.pcap differs",
        "psn.json is damaged",
        "nscc.json is missing",
        "extra.json is not one of",
    ):
        assert words in damaged.stdout
    assert mrc("vectors", "generate", "--out", vectors).status == 0
    assert contents(vectors) == contents(folder.INSTALLED) | {"extra.json": b""}


@pytest.mark.parametrize(
    ("name", "old", "new", "status", "words"),
    [
        (
            "psn.json",
            '"psn/add/000000/1"',
            '"psn/\\u001b[2J"',
            1,
            "added (1)\n    psn/\\x1b[2J\n  removed (1)\n    psn/add/000000/1",
        ),
        ("index.json", '"level": "MUST"', '"level": "INFO"', 1, "MRC-6.2.1-1 was MUST; it is now INFO"),
        ("psn.json", '"format": 1', '"format": 2', 2, "has format 2, and this release reads 1"),
        ("index.json", '"width": 48', '"wide": 48', 2, "damaged"),
        ("index.json", '"frames"', '"../frames"', 2, "expected its kinds"),
        ("psn.json", '"why"', '"why"', 0, "the same"),
    ],
)
def test_diff(vectors, name, old, new, status, words):
    edit(vectors / name, old, new)
    result = mrc("vectors", "diff", folder.INSTALLED, vectors)
    assert (result.status, words in result.stdout + result.stderr) == (status, True)


def test_diff_sees_a_damaged_pcap_and_generate_mends_a_damaged_index(vectors):
    (vectors / "frames.pcap").unlink()
    assert mrc("vectors", "diff", folder.INSTALLED, vectors).stdout == "frames.pcap differs\n"
    (vectors / "index.json").write_text("")
    advice = mrc("vectors", "check", vectors).stderr.partition("anew: mrc ")[2]
    assert (mrc(*shlex.split(advice)).status, contents(vectors)) == (0, contents(folder.INSTALLED))


@pytest.mark.parametrize(
    ("reading", "option", "requirement"),
    [
        ("R13", "from_zero", "6.2.2.4-1"),
        ("R16", "nak", "6.3.5-1"),
        ("R17", "from_one", "7.4.2-2"),
        ("R26", "stale_length_dropped", "7.5.3-3"),
        ("R27", "outer_label", "7.5.2.1-1"),
    ],
)
def test_a_draft_that_settles_against_the_reference_fails_it(tmp_path, reading, option, requirement):
    draft = drafts.load_draft(tmp_path, f"revision: next\nreadings: {{{reading}: {option}}}")
    catalogue.lay_over(draft)
    try:
        assert f"MRC-{requirement}" in failures_of((), impact.tightened(draft))
    finally:
        catalogue.lay_over(None)


def test_a_folder_of_other_files_is_spared(tmp_path):
    (tmp_path / "index.json").write_text("mine")
    refused = mrc("vectors", "generate", "--out", tmp_path)
    assert (refused.status, contents(tmp_path)) == (2, {"index.json": b"mine"})


@pytest.mark.rotated(16)
def test_the_pages_draft_does_what_the_page_says(tmp_path):
    (tmp_path / "draft.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].replace("-k probe", "-k transcript_probes")
    made, ran, shown = (
        execute([*MRC, *shlex.split(line)[1:]], cwd=tmp_path) for line in commands.splitlines()
    )
    assert (made.status, ran.status, shown.status) == (0, 0, 0)
    for words in (
        "MRC-7.5.2-4 was SHOULD; it is now MUST",
        "MRC-7.5.2-8 is new (SHOULD)",
        "R9 was open (zero, cack_psn); it is now settled as zero",
        "removed (1)\n    frame/reading/R9/cack_psn",
    ):
        assert words in made.stdout
    failing = folder.read(tmp_path / "draft-vectors").index["no_longer_passing"]
    assert list(failing) == ["probe-answer-has-cack"]
    assert "would no longer pass\n  probe-answer-has-cack fails MRC-7.4.6-3" in made.stdout
    assert mrc("vectors", "diff", folder.INSTALLED, tmp_path / "draft-vectors").stdout in made.stdout
    assert ("OCP MRC 1.1-draft" in ran.stdout, "no rule judges it" in shown.stdout) == (True, True)
    assert mrc("vectors", "generate", "--spec", tmp_path / "draft.yaml").status == 2


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.rotated(8)
def test_a_run_under_a_draft(tmp_path, workers):
    (tmp_path / "draft.yaml").write_text(
        "revision: next\nrequirements:\n"
        "- {id: MRC-7.5.2-3, level: MUST, statement: Marks draw SACKs., editorial: yes}\n"
        "- {id: MRC-6.4-1, statement: The credit field is 0.}\n"
    )
    options = (
        "--fault",
        "no-sack-on-ecn",
        "--requirement",
        "7.5.2-3",
        "--requirement",
        "6.4-1",
        "--out",
        tmp_path,
    )
    drafted = run(*options, "--spec", tmp_path / "draft.yaml", "-n", workers)
    assert (drafted.status, drafted.verdicts["MRC-7.5.2-3"], drafted.verdicts["MRC-6.4-1"]) == (
        1,
        "fail",
        "untestable",
    )
    assert "--spec" in drafted.report["findings"][0]["again"]
    assert "had another draft" in run(*options, "--resume").stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("readings: {R5: lsb_first}", ":1: revision: missing"),
        ("revision: 1.0", "another name than"),
        (
            "revision: x\nreadings: {R5: middle_first}",
            ":2: readings.R5: expected one of lsb_first, msb_first",
        ),
        ("revision: x\nreadings: {R6: any}", "no options to choose from"),
        ("revision: x\nrequirements:\n- {id: 9.9-1, level: MUST}", ":3: requirements: role: missing"),
        ("revision: x\nrequirements:\n- {id: 6.4-1, role: sw}", "binds rsp"),
        ("revision: x\nrequirements: [{id: 6.4-1}, {id: 6.4-1}]", "listed twice"),
        ("revision: x\nrequirements: [{id: sack}]", "expected an id"),
        ("format: 2\nrevision: x", "format"),
    ],
)
def test_a_mistake_in_a_draft_is_named(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        drafts.load_draft(tmp_path / "draft.yaml", text)
