"""report.html in headless Chromium, and summary.md through a Markdown parser."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from capture_files import pcap
from helpers import MRC, ONE_CASE, execute, mrc, need_tool, run
from mrc_conformance.report.page import page as draw
from traffic import Scene, transfer

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "</pre><script>document.title='x'</script><img src=x>&amp;\"' `a` **b** [c](d) | @e {{7*7}}"
NASTY, SHOWN = f"{MARKUP}\n\n# f \x1b[2J\u202e", f"{MARKUP} # f \\x1b[2J\\u202e"
RENAMING_AGENT = """
import json, sys
from mrc_conformance.agents.reference.lock_step import LockStepAgent

class Agent(LockStepAgent):
    def op_hello(self, request):
        return super().op_hello(request) | {"name": sys.argv[1], "notes": [sys.argv[1]]}

Agent(["no-sack-when-gap-fills", "ack-credit-zero"]).serve(sys.stdin.buffer, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def browser():
    chromium = need_tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser):
    """Opens a page with no network. It may ask for nothing else, and may log no error."""
    trouble, contexts = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """The report, its folder, and the page alone in another."""
    out, elsewhere = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("mail")
    report = run(
        "--fault", "no-sack-when-gap-fills", "-k", f"{ONE_CASE} or linear_retries", "--out", out
    ).report
    shutil.copy(out / "report.html", elsewhere)
    return report, out, elsewhere / "report.html"


def test_a_failure_has_its_ladder_frames_capture_and_command(show, failed):
    report, out, alone = failed
    page = show(alone)
    assert page.inner_text("h1") == "The device FAILED."
    card = page.locator("[id='fail-MRC-7.5.2-6']")
    finding = next(
        f for f in report["findings"] if f["case"] == card.locator(".facts code").first.inner_text()
    )
    expected, actual = card.locator(".versus > div").all()
    assert ("SACK cack +2" in expected.inner_text(), finding["message"] in actual.inner_text()) == (
        True,
        True,
    )
    assert expected.bounding_box()["y"] == actual.bounding_box()["y"]

    arrows = [
        "->" if "to-device" in arrow.get_attribute("class") else "<-"
        for arrow in card.locator(".arrow").all()
    ]
    assert arrows == [line.split()[2] for line in finding["timeline"] if " tester " in line] != []
    assert not card.locator(".decisive .decoded").is_visible()
    card.locator(".decisive summary").click()
    decoded = " ".join(card.locator(".decisive .decoded").inner_text().split())
    assert all(words in decoded for words in ("BTH opcode 0xC8", " a 1 ", "dport 4971", "icrc good"))

    with page.expect_download() as download:
        card.locator("a[download]").click()
    assert download.value.path().read_bytes() == (out / finding["evidence"]).read_bytes()
    assert card.locator(".facts .command").inner_text() == finding["again"]
    assert finding["rule"]["name"].startswith("mrc_conformance.suite.sacks.rules.")
    assert all(text in card.locator(".facts").inner_text() for text in finding["rule"].values())


def test_the_filters_narrow_the_requirements(show, failed):
    report, _, alone = failed
    page = show(alone)

    def shown():
        return page.locator("tr[data-verdict]:visible").evaluate_all("rows => rows.map(row => row.id)")

    def having(**wanted):
        return [each["id"] for each in report["requirements"] if wanted.items() <= each.items()]

    assert shown() == having()
    page.click("a[data-only=fail]")
    assert (shown(), page.locator(".requirements th:visible").all_inner_texts()) == (
        ["MRC-7.5.2-6"],
        ["§7.5"],
    )
    page.select_option("[name=verdict]", "pass")
    page.select_option("[name=role]", "req")
    page.select_option("[name=level]", "MUST")
    assert shown() == having(verdict="pass", role="req", level="MUST") != []
    page.click("#untested a[href='#MRC-7.5-5']")
    page.fill("[name=text]", "mrc-6.4 CREDIT")
    assert shown() == ["MRC-6.4-1"]


def test_the_page_says_what_was_declared_read_measured_and_left_untested(show, failed):
    report, _, alone = failed
    page = show(alone, java_script_enabled=False)
    untested = [each for each in report["requirements"] if each["verdict"] not in ("pass", "fail")]
    assert sorted(page.locator("#untested table a").all_inner_texts()) == sorted(
        each["id"] for each in untested
    )
    assert all(reason in page.inner_text("#untested") for reason in {each["reason"] for each in untested})
    assert ", ".join(report["device"]["capabilities"]) in page.inner_text("#device")
    assert "requestor_in_spdcid" in page.inner_text("#readings")
    assert "Timer: 1 times the nominal wait" in page.inner_text("#measurements")
    assert "Only some cases were selected" in page.inner_text("header")


def test_it_fits_a_phone(show, failed):
    page = show(failed[2], viewport={"width": 390, "height": 800}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_run_that_never_reached_its_device_has_a_page(show, tmp_path):
    run("--agent", "sh -c 'echo no licence >&2'", "--out", tmp_path)
    page = show(tmp_path / "report.html")
    assert (page.inner_text("h1"), "no licence" in page.inner_text("main")) == (
        "The device could not be fully judged. The run is incomplete.",
        False,
    )
    assert "exited with status 0" in page.inner_text("main")


def test_a_report_with_no_cases_or_device_has_a_page(show, failed, tmp_path):
    kept = {
        key: failed[0][key]
        for key in ("suite", "specification", "exit_status", "requirements", "causes", "complete")
    }
    findings = [
        {k: f[k] for k in ("requirement", "verdict", "message", "frame", "timeline", "expected", "count")}
        for f in failed[0]["findings"]
    ]
    summary = {"requirements": failed[0]["summary"]["requirements"]}
    (tmp_path / "report.html").write_text(
        draw(kept | {"findings": findings, "summary": summary}, tmp_path.joinpath)
    )
    assert show(tmp_path / "report.html").locator(".finding .arrow").count() == 5


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    agent = [sys.executable, "-c", RENAMING_AGENT, NASTY, str(folder)]  # a bed that no other test has
    profile = {
        "name": NASTY,
        "beds": [{"name": NASTY, "agent": agent}],
        "commands": {"identify": ["echo", NASTY]},
    }
    waivers = [
        {"requirement": "6.4-1", "reason": NASTY},
        {"requirement": "6.4-1", "reason": "x", "cases": [NASTY]},
    ]
    (folder / "odd.yaml").write_text(json.dumps(profile))
    (folder / "waivers.yaml").write_text(json.dumps({"waivers": waivers}))
    result = run(
        "--device", "odd.yaml", "--waivers", "waivers.yaml", "-k", ONE_CASE, "--out", ".", cwd=folder
    )
    return result, folder


def test_text_stays_text_on_the_page(show, nasty):
    page = show(nasty[1] / "report.html")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    for place in ("header", "#gate", "#device", "#run"):
        assert SHOWN in " ".join(page.inner_text(place).split())


def test_text_stays_text_in_markdown(nasty):
    blocks = MarkdownIt("commonmark").enable("table").parse((nasty[1] / "summary.md").read_text())
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
        "hardbreak",
    }
    assert [token.content for token in inline if token.type == "code_inline"].count(SHOWN) == 3
    headings = [
        blocks[place + 1].content for place, block in enumerate(blocks) if block.type == "heading_open"
    ]
    assert headings == [
        "MRC conformance: The device FAILED.",
        "Failures",
        "The gate",
        "Waived",
        "Not exercised",
    ]


def test_text_stays_text_in_the_terminal_and_in_xml(nasty):
    result, folder = nasty
    doctor = execute([*MRC, "doctor", "--device", "odd.yaml"], cwd=folder).stdout
    for text in (result.stderr, doctor, (folder / "junit.xml").read_text()):
        assert ("\x1b" in text, "\u202e" in text, "\\x1b[2J" in text) == (False, False, True)
    assert ElementTree.parse(folder / "junit.xml").find(".//script") is None


def test_the_page_for_a_capture(show, tmp_path):
    name = "<img src=x>.pcap"
    (tmp_path / name).write_bytes(pcap(transfer(Scene(), ["ecn-not-echoed"]).taps["responder"]))
    assert mrc("check", name, "--out", "out", cwd=tmp_path).status == 1
    page = show(tmp_path / "out/report.html")
    assert (page.inner_text("h1"), page.inner_text("header b")) == ("The capture FAILED.", name)
    assert page.locator("#connections tr").count() == 3
    assert "the responder 2001:db8::2" in page.inner_text(".finding .facts")
    assert "mrc_conformance.suite.sacks.rules." in page.inner_text(".finding .facts")
    page.click(".ladder .decisive summary")
    assert "opcode 0xDC" in page.inner_text(".ladder .decisive .decoded")
