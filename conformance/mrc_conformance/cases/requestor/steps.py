"""Stimulus that several cases share."""

from collections.abc import Collection

from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.timers import longest_wait
from mrc_conformance.tester import ResponderPeer
from mrc_spec.constants import MAX_TIMEOUT
from mrc_spec.evs import Ev
from mrc_spec.psn import MPR_UNIT

BATCH = 16
_MOST_WRITES = 64  # that are incomplete at once
_MOST_TO_LEARN = 4096  # packets


def connect_with_a_short_timer(
    peer: ResponderPeer, evs: int = 8, longer_by: int = 0, **attributes: object
) -> None:
    """On a profile of its own, so that the EVs that time out stay with this case."""
    timeout = min(peer.pace.short_timeout + longer_by, MAX_TIMEOUT)
    peer.connect(evs=peer.controller.spraying(evs), timeout=timeout, **attributes)  # type: ignore[arg-type]


def await_timeout(peer: ResponderPeer, number: int) -> Copy | None:
    """The retransmission after that many earlier ones, from a device that hears nothing."""
    copies = peer.wait_for(within=longest_wait(peer.sender, number + 1))
    if not copies and peer.sender.primed_later:
        copies = peer.wait_for(within=peer.sender.primed_later)
    if not copies:
        peer.audit()
    return copies[-1] if copies else None


def push_past(peer: ResponderPeer, holes: Collection[int], packets: int) -> None:
    """Has up to that many more packets sent, a burst at a time, while those at `holes` are always lost."""
    peer.network.loses = lambda copy: copy.index in holes
    attributes = peer.sender.attributes
    if peer.queues_writes and not peer.sender.works:
        # Behind a hole it takes up no second write, so the first has all that the case will need.
        peer.post(2 * max(attributes.mpr, attributes.peer_mpr) * MPR_UNIT)
        peer.wait_for()
    most = max(peer.profile.limits.burst, packets // _MOST_WRITES)
    while packets > 0 and not peer.sender.backlog:
        peer.post(burst := min(packets, most))
        packets -= burst
        if not peer.serve(lambda: not peer.sender.backlog, peer.pace.settle_ns):
            peer.serve_until_silent()
    peer.serve_until_silent()


def send_at_once(peer: ResponderPeer, packets: int) -> None:
    """As `transfer`, but in virtual time it does not wait for the completion, which may take long to come."""
    peer.post(packets)
    if peer.real_time or not peer.serve(peer.all_acknowledged) or len(peer.sender.incomplete) > _MOST_WRITES:
        peer.complete()
    else:
        peer.wait(peer.pace.latency_ns)
        peer.session.poll_until(lambda: True)


def learn_paths(peer: ResponderPeer) -> list[Ev]:
    """The EVs that the QP rotates over."""
    while not peer.sender.paths.universe and peer.sender.paths.total < _MOST_TO_LEARN:
        peer.transfer(BATCH)
    paths = peer.sender.paths.universe
    if len(paths) < 2:
        peer.cannot("the device does not rotate over a fixed set of several EVs")
    return paths


def begin(peer: ResponderPeer, paths: Collection[Ev], trouble: Trouble) -> Episode:
    peer.trouble(paths, trouble)
    assert peer.sender.episode
    return peer.sender.episode


def keep_sending(peer: ResponderPeer, *requirements: str, otherwise: str) -> None:
    """For as long as a device may take to probe a path or to use it again. Audits look at the events."""
    pause, batches = peer.pace.failover_ns // 16, max(len(peer.sender.paths.uses), 32) * 8
    for number in peer.until_judged(*requirements, rounds=batches, otherwise=otherwise):
        peer.transfer(BATCH)
        if 4 <= number < 48:
            peer.idle(pause)


def serve_as_responder(peer: ResponderPeer) -> None:
    """One write to the device, whose SACK shows the service time of its responder."""
    requestor = peer.as_requestor()
    requestor.warm_up()
    with requestor.timing_service("MRC-7.5.5.8-4"):
        requestor.send(*requestor.singles(1, ack_request=True))
        requestor.wait_for_sack()
