"""The first few stories that `mrc explore` would play to a requestor with this seed."""

from mrc_conformance.tester.case import Explorer, explores


@explores(stories=8)
def test_a_generated_story(peer: Explorer) -> None:
    peer("requestor")
