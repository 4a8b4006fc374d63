"""A few stories like those of `mrc explore`, as cases."""

from collections.abc import Callable

from mrc_conformance.tester.case import Explorer, explores


def _case_for(side: str) -> Callable[[Explorer], None]:
    @explores(side, stories=8)
    def test_a_generated_story(peer: Explorer) -> None:
        peer(side)

    return test_a_generated_story


CASES = [_case_for("requestor"), _case_for("responder")]
