"""Renders junit.xml, with a test for each case (for captures, requirement), incident and gate problem."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, parse, tostring

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report import digest
from mrc_conformance.report.experiment import experiment_of
from mrc_conformance.report.model import FindingEntry, Report
from mrc_conformance.report.record import SUITE_NAME
from mrc_conformance.report.terminal import finding_text
from mrc_conformance.util.text import printable

_ELEMENTS = {
    Verdict.FAIL: "failure",
    Verdict.INCONCLUSIVE: "error",
    Verdict.WAIVED: "skipped",
    Verdict.NOT_APPLICABLE: "skipped",
    Verdict.NOT_EXERCISED: "skipped",
    Verdict.UNTESTABLE: "skipped",
}


@dataclass
class Durations:
    """Wall-clock times in seconds. They stay out of report.json, which a seed must reproduce exactly."""

    whole: float = 0
    cases: dict[str, float] = field(default_factory=dict)


def durations_in(path: Path) -> Durations:
    (suite,) = parse(path).getroot()
    cases = {f"{c.get('classname')}/{c.get('name')}": float(c.get("time", 0)) for c in suite.iter("testcase")}
    return Durations(float(suite.get("time", 0)), cases)


def junit(document: Report, durations: Durations) -> bytes:
    whole, notice = f"{durations.whole:.3f}", document.get("notice")
    root = Element("testsuites", {"name": printable(notice)} if notice else {}, time=whole)
    name = f"{SUITE_NAME}: {printable(notice)}" if notice else SUITE_NAME
    suite = SubElement(root, "testsuite", name=name, time=whole, timestamp=document["started"] or "")
    properties = SubElement(suite, "properties")
    for name, value in {
        "suite_version": document["suite"]["version"],
        "suite_commit": document["suite"]["commit"],
        "suite_changed": document["suite"]["changed"],
        "spec_revision": document["specification"]["revision"],
        "catalogue_sha256": document["specification"]["sha256"],
        "profile": document["profile"] and document["profile"]["name"],
        "seed": document.get("seed"),
        "part_with_no": digest.parts_lacking(document),
        "tap": document.get("tap"),
    }.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=printable(str(value)))

    findings: dict[str, list[FindingEntry]] = {}
    for finding in document["findings"]:
        findings.setdefault(finding.get("case", finding["requirement"]), []).append(finding)
    excused = {case["id"]: case["waived"] for case in document.get("cases", ()) if "waived" in case}
    for case in document["cases" if "cases" in document else "requirements"]:
        group, _, name = case["id"].partition("/") if "cases" in document else ("capture", "", case["id"])
        element = SubElement(suite, "testcase", classname=group, name=name)
        if "cases" in document:
            element.set("time", f"{durations.cases.get(case['id'], 0):.4f}")
        own = findings.get(case["id"], [])
        details = "\n\n".join(finding_text(finding) for finding in own)
        if kind := _ELEMENTS.get(case["verdict"]):
            failed = [
                f"{each['requirement']}: {each['message']}" for each in own if each["verdict"] == Verdict.FAIL
            ]
            waived = (
                f"waived: {', '.join(excused.get(case['id'], [name]))}"
                if case["verdict"] == Verdict.WAIVED
                else ""
            )
            message = failed[0] if failed else waived or case["reason"] or ""
            SubElement(element, kind, message=printable(message)).text = details
        elif details:
            SubElement(element, "system-out").text = details
    for number, incident in enumerate(document["incidents"], 1):
        element = SubElement(suite, "testcase", classname="run", name=f"incident {number}")
        SubElement(element, "error", message=printable(incident["message"]))
    if experiment := experiment_of(document):
        element = SubElement(
            suite, "testcase", classname=experiment.kind, name=printable(experiment.name), time=whole
        )
        if experiment.failures:
            SubElement(element, "failure", message=printable("; ".join(experiment.failures)))
    for number, problem in enumerate(document["gate"]["problems"] if document["gate"] else (), 1):
        name = " ".join(filter(None, (str(number), problem["kind"], problem["requirement"])))
        element = SubElement(suite, "testcase", classname="gate", name=name)
        SubElement(element, _ELEMENTS[problem["verdict"]], message=printable(problem["message"]))

    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{kind}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
