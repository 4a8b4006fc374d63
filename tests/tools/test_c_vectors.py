"""examples/c-vectors: a parser in C, written from the docs alone, agrees with the golden vectors."""

import json
import shutil

import pytest

from helpers import ROOT, execute, need_tool, unavailable

VECTORS = ROOT / "vectors/mrc_vectors"
SACK = "frame/opcode/sack/ipv6"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    for tool in ("gcc", "make"):
        need_tool(tool)
    if execute(["gcc", "-E", "-"], input="#include <zlib.h>\n").status:
        unavailable("zlib.h is not installed")
    examples = tmp_path_factory.mktemp("examples")
    for name in ("c-vectors", "c-model"):
        shutil.copytree(ROOT / "examples" / name, examples / name)
    flags = "-Wall -Wextra -Werror -pedantic -fsanitize=undefined -fno-sanitize-recover"
    done = execute(["make", "-B", "CC=gcc", f"CFLAGS={flags}"], cwd=examples / "c-vectors")
    assert done.status == 0, done.stderr
    return examples / "c-vectors/check_vectors"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(VECTORS, tmp_path / "vectors")


def change(path, vector_id, keys, edit):
    document = json.loads(path.read_text())
    holder = next(each for each in document["vectors"] if each["id"] == vector_id)
    *parents, last = keys.split(".")
    for key in parents:
        holder = holder[key]
    holder[last] = edit(holder.get(last))
    path.write_text(json.dumps(document))


def flip_last_bit(text):
    return f"{text[:-1]}{int(text[-1], 16) ^ 1:x}"


def reported(done):
    assert (done.status, done.stderr) == (1, "")
    return [tuple(line.split(": ")[:2]) for line in done.stdout.splitlines()[:-1]]


def test_all_vectors_are_confirmed(program):
    frames, icrcs, invalid = (
        len(json.loads((VECTORS / f"{kind}.json").read_text())["vectors"])
        for kind in ("frames", "icrc", "invalid_frames")
    )
    done = execute([program, VECTORS])
    summary = f"Checked {frames} frames, {icrcs} iCRCs and {invalid} invalid frames. Mismatches: 0\n"
    assert (done.status, done.stdout) == (0, summary)


@pytest.mark.parametrize(
    ("keys", "edit", "name"),
    [
        ("fields.seth.sack_offset", lambda old: old - 2, "seth.sack_offset"),
        ("fields.seth.sack_bitmap", flip_last_bit, "seth.sack_bitmap"),
        ("fields.seth.unheard_of", lambda _: 0, "seth.unheard_of"),
        ("fields.aeth", lambda _: {}, "fields.aeth"),
        ("offsets.cc_state", lambda old: old + 4, "offsets.cc_state"),
        ("payload_length", lambda old: old + 1, "payload_length"),
        ("icrc", flip_last_bit, "icrc"),
    ],
)
def test_a_changed_field_is_reported(program, folder, keys, edit, name):
    change(folder / "frames.json", SACK, keys, edit)
    assert reported(execute([program, folder])) == [(SACK, name)]


@pytest.mark.parametrize(
    ("kind", "vector_id", "keys", "names"),
    [
        ("frames", SACK, "bytes", {"frames.pcap.bytes", "icrc"}),
        ("icrc", "icrc/ipv4/plain", "input.packet", {"output.masked", "output.icrc"}),
        ("invalid_frames", "invalid/tver/1", "bytes", {"invalid_frames.pcap.bytes", "icrc"}),
    ],
)
def test_a_changed_byte_is_reported(program, folder, kind, vector_id, keys, names):
    change(folder / f"{kind}.json", vector_id, keys, flip_last_bit)
    assert set(reported(execute([program, folder]))) == {(vector_id, name) for name in names}


def test_a_right_icrc_is_reported_where_a_wrong_one_is_meant(program, folder):
    change(folder / "invalid_frames.json", "invalid/tver/1", "id", lambda _: "invalid/icrc/right")
    assert reported(execute([program, folder])) == [("invalid/icrc/right", "icrc")]


def test_a_file_with_no_vectors_does_not_pass(program, folder):
    (folder / "icrc.json").write_text('{"format": 1, "vectors": []}')
    assert reported(execute([program, folder])) == [("icrc.json", "vectors")]


@pytest.mark.parametrize("name", ["frames.json", "frames.pcap"])
def test_a_truncated_file_is_unreadable(program, folder, name):
    (folder / name).write_bytes((VECTORS / name).read_bytes()[:-10])
    done = execute([program, folder])
    assert done.status == 2
    assert done.stderr.startswith(f"{name}: ")
    assert "cut short" in done.stderr
