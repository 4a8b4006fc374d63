import pytest

from mrc_conformance.judge import needs
from mrc_conformance.judge.needs import Needs, Shows


@pytest.mark.parametrize(
    ("declared", "text"),
    [
        (needs.ANYWHERE, "judged at any tap"),
        (needs.AT_RESPONDER, "judged with --tap responder"),
        (needs.BREACH_AT_REQUESTOR, "judged with --tap requestor; it can fail, and never passes"),
        (needs.RESPONDERS_STATE, "judged with --tap responder or requestor; a pass needs --tap responder"),
        (Needs(Shows.ARRIVED | Shows.DSCPS), "judged with --tap responder and a profile with dscp"),
    ],
)
def test_a_rules_needs_are_told_as_options_of_mrc_check(declared, text):
    assert str(declared) == text


def test_only_what_the_capture_lacks_is_asked_for():
    declared = Needs(Shows.ARRIVED | Shows.DSCPS)
    assert declared.lacking(Shows.DSCPS) == ["--tap responder"]
    assert declared.lacking(Shows.ARRIVED | Shows.DSCPS) == []
