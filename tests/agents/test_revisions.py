"""The agent gives a library the layouts of its own revision of the API, or refuses."""

import re
import shutil
import subprocess
import sys

import pytest

from agents.test_libmrc import HELLO, talking_to
from fake_nic import history
from fake_nic.bed import build_library, headers_of, need_compiler, running_nic
from fake_nic.headers import NEWEST, write_headers
from helpers import MRC, execute, mrc
from mrc_conformance.agents.libmrc import probe, revisions
from mrc_conformance.agents.libmrc.api import Api, Unfit
from mrc_conformance.agents.libmrc.settings import Settings
from mrc_conformance.util.errors import UsageError

AUGUST = "b3adcdc"
OF_AUGUST = ("--august-2025", "--masks", "mscclpp")
needs_the_history = pytest.mark.skipif(not history.clone(), reason="MRC_OCP_HISTORY names no clone of OCP's")


@pytest.fixture(scope="module")
def early_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("early"), revision=AUGUST)


def refusal(nic, library, *options, **how):
    done = execute(nic.agent(library, *options, **how), stdin=subprocess.DEVNULL)
    assert (done.status, nic.state("history")["contexts"]) == (2, 0)
    return done.stderr


def name_of_the_device(command):
    with talking_to(command) as agent:
        return agent.ask("hello", **HELLO)["name"]


@pytest.mark.early
@pytest.mark.rotated(32)
@pytest.mark.parametrize("revision", [AUGUST, "afe1437"])
def test_the_suite_fails_nothing_through_an_earlier_revision(namespace, tmp_path, revision):
    library = build_library(tmp_path, revision=revision)
    with running_nic(namespace, *OF_AUGUST * (revision == AUGUST)) as nic:
        before = nic.state()
        result = namespace.mrc(
            "run", nic.profile(nic.agent(library, "--headers", headers_of(library))), tmp_path
        )
        assert nic.state() == before
    assert (result.status, [each for each in result.report["findings"] if each["verdict"] == "fail"]) == (
        0,
        [],
    )
    assert result.report["summary"]["requirements"]["pass"] >= (110 if revision == AUGUST else 150)


@pytest.mark.rotated(8)
def test_what_august_2025_lacks_is_not_offered_and_not_judged(namespace, early_library, tmp_path):
    with running_nic(namespace, *OF_AUGUST) as nic:
        profile = nic.profile(nic.agent(early_library, "--revision", AUGUST, "--sl", "3"))
        result = namespace.mrc("run", profile, tmp_path, "-k", "ipv4 and (gap_before or linear_retries)")
        assert (nic.state()["profiles"], nic.state("history")["sl"]) == (["cc 7 2", "ev 7 2"], 3)
    assert (result.status, result.report["device"]["capabilities"]) == (0, ["requestor"])
    assert (result.verdicts["MRC-7.5.2-6"], result.verdicts["MRC-7.4.2-1"]) == ("pass", "not-exercised")
    notes = " ".join(result.report["device"]["notes"])
    assert all(each in notes for each in ("retry counts", "trim_nack", "nscc"))


def test_a_library_of_no_known_revision_is_refused_before_any_call(namespace, early_library, library):
    with running_nic(namespace, *OF_AUGUST) as nic:
        assert re.search("Give --headers .* or --revision with one of b3adcdc", refusal(nic, early_library))
        assert "give --headers" in refusal(nic, early_library, "--revision", "0123456")
        wrong = refusal(nic, early_library, "--headers", headers_of(library))
        assert "the library has mrc_ctl_destroy_ev_profile, which is not in the headers" in wrong
        assert "has mrc_query_version, which is not in" in refusal(nic, library, "--revision", AUGUST)


@pytest.mark.rotated(8)
def test_headers_are_found_beside_the_library_or_carried_in_a_bundle(namespace, early_library, tmp_path):
    installed = tmp_path / "doca/lib/x86_64-linux-gnu"
    installed.mkdir(parents=True)
    shutil.copy(early_library, installed)
    shutil.copytree(headers_of(early_library), tmp_path / "doca/include")
    bundle = tmp_path / "mrc-agent"
    assert mrc("agent", "--bundle", bundle, "--headers", headers_of(early_library)).status == 0
    no_compiler = ["env", "CC=absent", sys.executable, "-I", "-S", bundle]
    with running_nic(namespace, *OF_AUGUST) as nic:
        beside = installed / "libmrc.so"
        assert "could not be measured" in refusal(nic, beside, command=["env", "CC=absent", *MRC, "agent"])
        assert name_of_the_device(nic.agent(beside)).endswith("doca/include")
        assert name_of_the_device(nic.agent(early_library, command=no_compiler)).endswith("that were bundled")


def test_nvidias_earlier_api_is_named(tmp_path):
    (tmp_path / "library.c").write_text(
        "void mrc_create_context(void) {}\nvoid mrc_create_ev_array(void) {}\n"
    )
    built = execute([need_compiler(), "-shared", "-fPIC", "-o", "libnv_mrc.so", "library.c"], cwd=tmp_path)
    done = execute([*MRC, "agent", "--libmrc", "libnv_mrc.so"], cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert (built.status, done.status, "NVIDIA's earlier mrc.h" in done.stderr) == (0, 2, True)


@pytest.mark.rotated(8)
@pytest.mark.parametrize("masks", ["rdma-core", "mscclpp", "headers"])
def test_a_qp_connects_however_the_library_takes_its_masks(namespace, library, tmp_path, masks):
    with running_nic(namespace, "--masks", masks) as nic:
        result = namespace.mrc("run", nic.profile(nic.agent(library)), tmp_path, "-k", "gap_before and ipv4")
        assert ("verbs_retries" in nic.state("history")) == (masks != "headers")
    assert result.status == 0


@pytest.mark.rotated(32)
@pytest.mark.parametrize("option", [None, "own"])
def test_a_library_that_swaps_the_limits_is_found_by_trial(namespace, library, tmp_path, option):
    with running_nic(namespace, "--dest-is-the-peer") as nic:
        profile = nic.profile(nic.agent(library, *["--dest", option] * bool(option)))
        result = namespace.mrc("run", profile, tmp_path, "-k", "ipv4 and (window or mpr)")
        doctor = namespace.mrc("doctor", profile, tmp_path)
    assert result.status == (1 if option else 0)
    assert ("--dest peer" in doctor.stdout) == (not option)


@pytest.mark.rotated(16)
def test_a_library_that_takes_nsccs_gains_in_packets_is_not_blamed(namespace, library, tmp_path):
    with running_nic(namespace, "--nscc-in-packets") as nic:
        result = namespace.mrc(
            "run",
            nic.profile(nic.agent(library)),
            tmp_path,
            "--requirement",
            "MRC-8.2-3",
            "--requirement",
            "MRC-8.2-7",
        )
    assert result.report["findings"] == []


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("", "", 0, "The agent can drive"),
        (r"exp_cnt;", "exponential;", 0, "Not offered: retry counts"),
        (r"uint8_t timeout;", "float timeout;", 1, "no integer timeout in struct mrc_qp_attr"),
        (
            r"(MRC_QP_MPR_DEST\s+)(= 1 << 3|8u)",
            r"\1\2 >> 1",
            1,
            "MRC_QP_MPR and MRC_QP_MPR_DEST are the same",
        ),
        (r"int mrc_destroy_qp\(", "int mrc_destroy_qp(int flags, ", 1, "no mrc_destroy_qp of the form"),
        (r"int mrc_get_qpn\(struct mrc_qp", "int mrc_get_qpn(struct mrc_cq", 1, "no mrc_get_qpn of the form"),
        (r"uint8_t timeout;", "uint8_t timeout", 1, "the headers do not compile: mrc.h"),
    ],
    ids=["whole", "renamed", "retyped", "clash", "argument", "pointer", "broken"],
)
@pytest.mark.rotated(3)
def test_verify_abi_says_whether_headers_can_be_driven(tmp_path, old, new, status, words):
    need_compiler()
    header = write_headers(tmp_path) / "mrc.h"
    header.write_text(re.sub(old, new, header.read_text(), count=1))
    result = mrc("agent", "--verify-abi", tmp_path)
    assert (result.status, words in result.stdout) == (status, True), result.stdout


def test_a_vendors_own_members_and_bits_move_the_layout(tmp_path):
    need_compiler()
    header = write_headers(tmp_path) / "mrc.h"
    text = header.read_text().replace("struct mrc_qp_attr {", "struct mrc_qp_attr { uint64_t vendor[3];")
    header.write_text(re.sub(r"(MRC_QP_MPR_DEST\s+)(= 1 << 3|8u)", r"\1\2 << 20", text))
    api, usual = revisions.of_headers(tmp_path), revisions.named(NEWEST)
    assert bytes(api.new("mrc_qp_attr", timeout=9)) == bytes(24) + bytes(usual.new("mrc_qp_attr", timeout=9))
    assert api["MRC_QP_MPR_DEST"] == 1 << 23


@needs_the_history
def test_the_named_revisions_are_as_measured():
    assert history.measured() == revisions.known()


@needs_the_history
@pytest.mark.rotated(32)
def test_no_revision_in_ocps_history_gets_another_ones_layout(tmp_path):
    settings = Settings(["libmrc.so"], None, [], False, False, 0, None, None, 0, {})
    for commit in history.distinct_commits():
        folder = history.write_real_headers(commit, tmp_path / commit)
        text = re.sub(r"(?s)/\*.*?\*/", "", "".join(each.read_text() for each in folder.iterdir()))
        exported = set(re.findall(r"\b(mrc_\w+)\(", text))
        try:
            own = probe.measure(folder)
            Api(own, commit)
        except Unfit as cause:
            own = str(cause)
            assert own.startswith(("it ", "the headers do not compile", "MRC_")), commit
        else:
            assert revisions.api_of(settings._replace(headers=folder), [], exported.__contains__)
        try:
            guessed = revisions.api_of(settings, [], exported.__contains__)
        except UsageError:
            continue
        assert own == revisions.known()[guessed.source.split()[-1]], commit
