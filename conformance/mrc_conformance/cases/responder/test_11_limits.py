"""§11.1: the recommended limits."""

from mrc_conformance.suite.rules.set_up import MANY_QPS, MANY_QPS_MPR, MPR_RANGE, WIMM_RANGE
from mrc_conformance.tester import RequestorPeer, exercises


@exercises("MRC-11.1-1")
def test_sixteen_qps_and_the_ends_of_each_range(peer: RequestorPeer) -> None:
    limits = [*zip(MPR_RANGE, WIMM_RANGE, strict=True), *[(MANY_QPS_MPR, WIMM_RANGE[1])] * MANY_QPS]
    for mpr, max_wimm in limits:
        each = peer.another()
        if each.connect_if_able(mpr=mpr, max_wimm=max_wimm):
            each.send(*reversed(each.write(packets=2, immediate=max_wimm > 0)))
