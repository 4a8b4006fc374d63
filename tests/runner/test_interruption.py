"""A signal at the worst moment."""

import sys

import pytest

from helpers import ONE_CASE, execute

# Signals itself once pytest has started a hook wrapper, and before it has noted that it must end it.
UNLUCKY = """
import signal, sys
from mrc_conformance.cli import main

hook, started = sys.argv.pop(1), []

def watch(frame, event, called):
    code = frame.f_code
    if event == "return" and code.co_name == hook and code.co_filename.endswith("capture.py"):
        started.append(hook)
    elif started and event == "c_return" and called is next:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGTERM)

sys.setprofile(watch)
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("hook", ["pytest_runtest_setup", "pytest_runtest_call"])
def test_a_signal_inside_pytest_leaves_a_report_and_no_traceback(hook):
    result = execute([sys.executable, "-c", UNLUCKY, hook, "run", "--json", "-k", ONE_CASE])
    assert result.status == 3
    assert ["interrupted" in each["message"] for each in result.report["incidents"]] == [True]
