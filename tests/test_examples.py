"""What is in examples/."""

import shutil

from helpers import ROOT, execute, mrc, need_tool


def test_the_c_model_passes_with_its_waivers_and_not_without(tmp_path):
    need_tool("gcc")
    shutil.copytree(
        ROOT / "examples/c-model", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model")
    )
    flags = "CFLAGS=-std=c11 -O1 -Wall -Wextra -Werror -pedantic -fsanitize=undefined -fno-sanitize-recover"
    built = execute([need_tool("make"), flags], cwd=tmp_path)
    assert built.status == 0, built.stderr
    gated = mrc(
        "run",
        "--json",
        "--agent",
        "./model",
        "--waivers",
        "waivers.yaml",
        "--strict",
        "--out",
        "out",
        cwd=tmp_path,
    )
    counts = gated.report["summary"]["requirements"]
    assert (gated.status, counts["pass"], counts["waived"], counts["inconclusive"]) == (0, 60, 5, 0)
    assert mrc("run", "--agent", "./model", "--out", "out", "--resume", cwd=tmp_path).status == 1
