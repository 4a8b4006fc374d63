"""The switches in examples/switches get the verdicts that docs/outside-switches.md states."""

import os
import platform
import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

import pytest

from helpers import MRC, ROOT, execute, is_running, need_namespaces, need_tool, unavailable
from namespace import PIPES

EXAMPLES = ROOT / "examples/switches"
PAGE = (ROOT / "docs/outside-switches.md").read_text()
TOOLS = {"linux": ("tc", "nft"), "ovs": ("ovs-vswitchd",), "srv6": ("tc", "busybox", "qemu-system-x86_64")}
REQUIREMENT = r"MRC-[\d.]+-\d+"
PSP = "MRC-9.3.5-7"
# These mistakes lose frames, and the suite waits for each, so one case stands for the rest.
ONE_CASE = {"HOP_SHIFT=9": "ipv4", "NFLEN=32": "full_container and e001"}


def table(heading):
    """The rows of the table under a heading of the page, by the names of its columns."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    names, _, *rows = (
        [cell.strip(" `*") for cell in line.split("|")[1:-1]]
        for line in section.splitlines()
        if line.startswith("|")
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


def stated(name):
    words = {"n/a": "not-applicable", "not exercised": "not-exercised"}
    return {row["Requirement"]: words.get(row[name], row[name]) for row in table("Verdicts")}


def deviations(verdicts):
    return {each: verdict for each, verdict in verdicts.items() if verdict in ("fail", "warn")}


def on(name, *values, label=None):
    """A switch's tests share a worker, so that it is built once."""
    return pytest.param(name, *values, marks=pytest.mark.xdist_group(name), id=label or name)


def need(name):
    if os.geteuid():
        unavailable("the switches need root")
    need_namespaces()
    for tool in ("setpriv", *TOOLS[name]):
        need_tool(tool)
    if name != "linux" and not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        unavailable("/dev/net/tun cannot be opened")
    if name == "srv6" and platform.machine() != "x86_64":
        unavailable("the guest runs this host's ip and tc, which are not for x86-64")
    kernel = Path(os.environ.get("MRC_GUEST_KERNEL") or ROOT / "build/guest-kernel")
    if name == "srv6" and not any(kernel.glob("boot/vmlinuz-*")):
        unavailable("there is no guest kernel; run examples/switches/srv6.sh fetch")


def sharing_a_network_with(pid):
    network, found = Path(f"/proc/{pid}/ns/net").readlink(), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "ns/net").readlink() == network:
                found.append(int(process.name))
    return found


class Switch:
    def __init__(self, name, process, folder, out):
        self.process, self.folder, self.out = process, folder, out
        self.script, self.profile = EXAMPLES / f"{name}.sh", EXAMPLES / f"{name}.yaml"

    def execute(self, *command):
        enter = ["nsenter", f"--target={self.process.pid}", "--net"]
        return execute([*enter, "env", f"MRC_SWITCH_DIR={self.folder}", *command])

    def call(self, *arguments, settings=()):
        done = self.execute(*settings, self.script, *arguments)
        assert done.status == 0, done.stdout + done.stderr

    def run(self, *arguments, settings=()):
        done = self.execute(*settings, *MRC, "run", "--json", "--device", self.profile, *arguments)
        assert done.status in (0, 1), done.stderr
        return done

    @cached_property
    def full_run(self):
        return self.run("--out", self.out)


@contextmanager
def built(name, out=None):
    """The switch lasts until its command's stdin is closed, which happens even if pytest is killed."""
    need(name)
    command = [EXAMPLES / f"{name}.sh", "run", "sh", "-c", 'echo "$MRC_SWITCH_DIR"; exec cat']
    with subprocess.Popen(command, text=True, **PIPES) as process:
        folder = process.stdout.readline().strip()
        assert folder, f"{name}.sh could not build its switch"
        inside = sharing_a_network_with(process.pid)
        yield Switch(name, process, folder, out)
    assert not Path(folder).exists()
    assert not list(filter(is_running, inside))


@pytest.fixture(scope="module")
def switches(tmp_path_factory):
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(built(name, tmp_path_factory.mktemp(name))))


@pytest.mark.parametrize("name", [on(name) for name in TOOLS])
def test_the_verdicts_are_those_on_the_page(switches, name):
    done = switches(name).full_run
    found = {each["id"]: each["verdict"] for each in done.report["requirements"] if each["role"] == "sw"}
    assert found == stated(name), done.stderr
    assert done.status == ("fail" in found.values())


@pytest.mark.parametrize(
    ("name", "row"),
    [on(row["Switch"], row, label=f"{row['Switch']}-{row['Setting']}") for row in table("Misconfigurations")],
)
def test_a_mistake_breaks_what_the_page_says(switches, name, row):
    switch, settings = switches(name), [row["Setting"]]
    broken = {
        each: verdict
        for verdict, column in (("fail", "Fails"), ("warn", "Warns"))
        for each in re.findall(REQUIREMENT, row[column])
    }
    assert {stated(name)[each] for each in broken} == {"pass"}
    selection = ["--requirement", next(iter(broken))]
    if row["Setting"] in ONE_CASE:
        selection += ["-k", ONE_CASE[row["Setting"]]]
    try:
        switch.call("configure", settings=settings)
        done = switch.run(*selection, settings=settings)
    finally:
        switch.call("configure")
    assert dict(deviations(done.verdicts).items() - stated(name).items()) == broken, done.stderr
    assert done.status == ("fail" in broken.values())


def test_each_switch_has_a_mistake_that_fails_it():
    assert {row["Switch"] for row in table("Misconfigurations") if row["Fails"]} == set(TOOLS)


@pytest.mark.xdist_group("ovs")
def test_ovs_is_warned_under_r26_of_a_length_that_tshark_finds_stale(switches):
    switch = switches("ovs")
    (finding,) = {each["message"][-13:] for each in switch.full_run.report["findings"]}
    assert finding == "(reading R26)"
    trimmed = dissect(switch, "a_full_queue_trims.ipv6-*", "ipv6.tclass.dscp == 9", "frame.len", "ipv6.plen")
    assert ("256", "1072") in trimmed
    assert ("256", "202") not in trimmed


def dissect(switch, case, frames, *fields):
    """What tshark reads in a case's evidence, from the outermost header of each frame that matches."""
    (capture,) = switch.out.glob(f"switch/{case}.pcapng")
    options = ["-n", "-Y", frames, "-T", "fields", "-E", "occurrence=f", *(f"-e{each}" for each in fields)]
    done = execute([need_tool("tshark"), "-r", capture, *options])
    assert done.status == 0, done.stderr
    return {tuple(line.split("\t")) for line in done.stdout.splitlines()}


@pytest.mark.xdist_group("srv6")
def test_tshark_finds_the_srh_that_psp_left_on(switches):
    switch = switches("srv6")
    assert switch.full_run.verdicts[PSP] == "fail"
    promoted = "ipv6.dst == fcbb:bb00:2::/48"
    assert dissect(switch, "psp_removes_*", promoted, "ipv6.nxt", "ipv6.routing.segleft") == {("43", "0")}


@pytest.mark.xdist_group("srv6")
def test_psp_passes_in_an_entry_of_its_own(switches):
    switch, last_usid = switches("srv6"), "fcbb:bb00:3::/128"
    switch.call("guest", f"sid {last_usid} End flavors psp")
    try:
        done = switch.run("--requirement", PSP)
    finally:
        switch.call("guest", f"ip -6 route delete {last_usid}")
    assert (done.verdicts[PSP], deviations(done.verdicts)) == ("pass", {}), done.stderr


@pytest.mark.xdist_group("ovs")
def test_a_terminated_script_leaves_nothing_behind():
    with built("ovs") as switch:
        switch.process.terminate()
        assert switch.process.wait() == -signal.SIGTERM


@pytest.mark.parametrize("name", [on("linux"), on("ovs")])
def test_a_failed_command_gives_its_status_and_leaves_no_file(name, tmp_path):
    need(name)
    command = [EXAMPLES / f"{name}.sh", "run", "sh", "-c", "exit 7"]
    assert execute(command, env=os.environ | {"TMPDIR": str(tmp_path)}).status == 7
    assert not list(tmp_path.iterdir())
