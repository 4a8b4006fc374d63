"""§10.2.1: the operations that MRC lacks."""

import pytest

from mrc_conformance.judge import trace
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_spec.device import Hook


@exercises("MRC-10.2.1-1", once=True)
@pytest.mark.parametrize("operation", ["read", "send", "atomic"])
def test_only_writes_can_be_posted(peer: ResponderPeer, operation: str) -> None:
    peer.needs_hook(Hook.POST_UNSUPPORTED)
    refused = peer.call("post_unsupported", operation=operation)["refused"]
    peer.session.wire.record(trace.UnsupportedPosted(peer.sender.qpn, operation, refused))
