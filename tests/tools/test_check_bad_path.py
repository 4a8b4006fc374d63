"""`mrc check` on captures from a fabric with one bad link: that link's path must come first."""

import pytest

from capture_files import run_check
from helpers import mrc

TROUBLES = {"lossy": "kind: loss, share: 0.1", "slow": "kind: slow, gbps: 10", "dead": "kind: link-down"}
FIRST_UPLINK = 0xE005  # the uSID of a leaf's port to spine 0


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("seed", range(1, 11))
@pytest.mark.rotated(10)
def test_the_bad_path_comes_first(tmp_path, trouble, seed):
    plane, spine = seed % 4 + 1, seed // 3
    fault = f"{{{TROUBLES[trouble]}, plane: {plane}, leaf: 0, spine: {spine}}}"
    (tmp_path / "s.yaml").write_text(f"routing: srv6\ntraffic: {{kib: 4096}}\nfaults: [{fault}]")
    assert mrc("fabric", tmp_path / "s.yaml", "--seed", seed, "--out", tmp_path / "out").status == 0
    for options in ((), ("--tap", "requestor", "--at", "2001:db8:f::1")):
        result = run_check("--json", tmp_path / "out/captures/endpoint-0.pcapng", *options)
        worst = result.report["paths"][0]
        assert (result.status, result.report["findings"]) == (0, [])
        assert (worst["plane"], worst["usids"].split(":")[2]) == (plane, f"{FIRST_UPLINK + spine:x}")
        sent_on = worst["plane"], worst["udp_source_port"]
    if trouble != "dead":
        received = run_check("--json", tmp_path / "out/captures/endpoint-1.pcapng").report
        (number,) = (n for n, each in enumerate(received["connections"]) if each["requestor"].endswith(":1"))
        worst = next(each for each in received["paths"] if each["connection"] == number)
        assert (worst["plane"], worst["udp_source_port"]) == sent_on
