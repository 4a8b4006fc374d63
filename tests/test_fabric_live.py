"""Two agents on real interfaces, with the tester as the fabric between them."""

import pytest

from fabrics import write_scenario
from helpers import LIVE, execute, need_namespaces

SHORT = {"kib": 8, "message_kib": 4}
PATIENT = {"timeout": 24, "congestion_control": False}


def run_live(folder, **changes):
    need_namespaces()
    return execute([*LIVE, "--fabric", write_scenario(folder, **changes), "--json"])


@pytest.mark.parametrize(
    ("changes", "outcome", "cause"),
    [
        ({"qp": {"timeout": 1, "linear_retries": 1, "exponential_retries": 0}}, "qp_errors", "a timeout of"),
        ({"qp": PATIENT, "limit_us": 500}, "flows_unfinished", "limit_us"),
    ],
)
@pytest.mark.rotated(4)
def test_a_tester_that_is_too_slow_fails_no_device(tmp_path, changes, outcome, cause):
    result = run_live(tmp_path, traffic=SHORT, **changes)
    assert (result.status, result.report[outcome]) == (3, 2)
    assert result.report["tester_lag_ns"] > 0
    assert f"too much for {cause}" in result.stderr


def test_a_qp_error_fails_where_the_tester_keeps_up(tmp_path):
    result = run_live(tmp_path, qp=PATIENT, traffic=SHORT | {"bad_key": 1})
    assert (result.status, result.report["bed_trouble"]) == (1, None)
    assert result.report["qp_errors"] > 0
