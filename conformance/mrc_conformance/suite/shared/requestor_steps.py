"""Steps shared by the cases that test the device as a requestor."""

from collections.abc import Callable, Collection

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge.trace import Trouble
from mrc_conformance.judge.trackers.requestor.episodes import Episode
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.rounds import Delay
from mrc_conformance.judge.trackers.requestor.timers import longest_wait, shortest_wait
from mrc_conformance.suite.shared.rig import CwndRig
from mrc_conformance.tester import ResponderPeer
from mrc_spec.constants import MAX_TIMEOUT, NackReason
from mrc_spec.device import Capability
from mrc_spec.evs import Ev, EvFormat, EvProfile
from mrc_spec.psn import MPR_UNIT

BATCH = 16
_MOST_WRITES = 64  # work requests that are incomplete at once
_MOST_TO_LEARN = 4096  # packets


def connect_with_a_short_timer(
    peer: ResponderPeer, evs: int = 8, longer_by: int = 0, **attributes: object
) -> None:
    """Connects with the short ACK timeout, doubled `longer_by` times.

    The QP gets an EV profile of its own, so that EVs which time out do not affect other cases.
    """
    timeout = min(peer.pace.short_timeout + longer_by, MAX_TIMEOUT)
    peer.connect(evs=peer.controller.spraying(evs), timeout=timeout, **attributes)  # type: ignore[arg-type]


def await_timeout(peer: ResponderPeer, number: int) -> Copy | None:
    """Sends no feedback, and waits for the retransmission that follows `number` earlier ones.

    If none comes in time, it audits the device and returns None.
    """
    copies = peer.wait_for(within=longest_wait(peer.scoreboard, number + 1))
    if not copies and peer.scoreboard.primed_later:
        copies = peer.wait_for(within=peer.scoreboard.primed_later)
    if not copies:
        peer.audit()
    return copies[-1] if copies else None


def send_beyond_holes(peer: ResponderPeer, holes: Collection[int], packets: int) -> None:
    """Has up to `packets` more packets sent in bursts, and drops every copy of those at `holes`."""
    peer.network.loses = lambda copy: copy.index in holes
    attributes = peer.sent.attributes
    if peer.queues_writes and not peer.sent.writes:
        # Such a device starts no second write while a hole remains, so the first must be long enough.
        peer.post(2 * max(attributes.mpr, attributes.peer_mpr) * MPR_UNIT)
        peer.wait_for()
    most = max(peer.profile.limits.burst, packets // _MOST_WRITES)
    while packets > 0 and not peer.sent.backlog:
        peer.post(burst := min(packets, most))
        packets -= burst
        if not peer.serve(lambda: not peer.sent.backlog, peer.pace.settle_ns):
            peer.serve_until_silent()
    peer.serve_until_silent()


def send_at_once(peer: ResponderPeer, packets: int) -> None:
    """Transfers one message. In virtual time it does not wait for the completion, which may be slow."""
    peer.post(packets)
    if peer.real_time or not peer.serve(peer.all_acknowledged) or peer.responder.incomplete > _MOST_WRITES:
        peer.complete()
    else:
        peer.wait(peer.pace.latency_ns)
        peer.session.poll_until(lambda: True)


def learn_paths(peer: ResponderPeer) -> list[Ev]:
    """Sends traffic until it shows which EVs the QP rotates over, and returns them."""
    while not peer.sent.paths.evs_in_use and peer.sent.paths.total < _MOST_TO_LEARN:
        peer.transfer(BATCH)
    paths = peer.sent.paths.evs_in_use
    if len(paths) < 2:
        peer.cannot("the device does not rotate over a fixed set of several EVs")
    return paths


def begin_trouble(peer: ResponderPeer, paths: Collection[Ev], trouble: Trouble) -> Episode:
    """Starts trouble on those paths, and returns the episode that tracks it."""
    peer.trouble(paths, trouble)
    assert peer.scoreboard.episode
    return peer.scoreboard.episode


def keep_sending(peer: ResponderPeer, *requirements: str, otherwise: str) -> None:
    """Sends traffic until the requirements are judged, or the time to probe or reuse a path is up."""
    pause, batches = peer.pace.failover_ns // 16, max(len(peer.sent.paths.uses), 32) * 8
    for number in peer.until_judged(*requirements, rounds=batches, otherwise=otherwise):
        peer.transfer(BATCH)
        if 4 <= number < 48:
            peer.idle(pause)


def serve_as_responder(peer: ResponderPeer) -> None:
    """Sends one write to the device, so that its SACK shows the device's service time as a responder."""
    peer.finish()  # With no ACK timer running, the tester can wait as long as a responder may take.
    requestor = peer.as_requestor()
    requestor.warm_up()
    for _ in requestor.timing_service("MRC-7.5.5.8-4"):
        requestor.send(*requestor.singles(1, ack_request=True))
        requestor.wait_for_sack()


STOPS_EARLY = "behind a hole, the device stops far short of the window's edge"
_ROUNDS = 40
NO_CONTROL = "marks and a true delay did not move the window as NSCC does, so its round trips cannot be seen"
ONLY_SRV6 = [Encapsulation.SRV6]
NEEDS = {EvFormat.STRUCTURED: [Capability.STRUCTURED_EV], EvFormat.SRV6: [Capability.SRV6]}


def packets_after_the_first_write(peer: ResponderPeer) -> list[Copy]:
    """Delivers the first write, which must be one packet, and returns the packets that follow it.

    A device may send the second write only after the first is acknowledged.
    """
    first, *others = peer.collect()
    peer.deliver(first)
    return others or peer.collect()


def lose_at_the_tail(peer: ResponderPeer, lost: int, times: int) -> None:
    """Transfers a message of six packets, and drops the first `times` copies of each of the last `lost`.

    Probes that come before the timer can have run out are dropped too, so that only the timer recovers the
    loss.
    """
    sent = peer.sent
    peer.network.loses = lambda copy: copy.index >= sent.posted - lost and sent.copies[copy.index] <= times
    peer.network.loses_probes = lambda: peer.now() - sent.last_activity < shortest_wait(peer.scoreboard, 0)
    peer.transfer(6)


def refuse_and_await(peer: ResponderPeer, copy: Copy, reason: NackReason) -> Copy:
    """NACKs a packet and returns its retransmission. If none comes, the case ends."""
    again = peer.refuse(copy, reason)
    if again is None:
        peer.audit()
        peer.cannot(f"NACK {reason.name} drew no retransmission")
    return again


def mpr_to_find_a_loss(peer: ResponderPeer) -> int:
    """Returns the smallest MPR whose window holds a hole and enough later packets to detect the loss."""
    return peer.pace.loss_packets // MPR_UNIT + 1


def two_mprs(peer: ResponderPeer) -> tuple[int, int]:
    """Returns the device's smallest MPR and a larger one."""
    small = peer.declared.nearest_mpr(1)
    if peer.declared.nearest_mpr(2 * small) == small:
        peer.cannot("the device has only one MPR")
    return small, peer.declared.nearest_mpr(2 * small)


def fill_hole(peer: ResponderPeer, index: int, mpr: int) -> None:
    """Delivers the withheld packet at `index`, and answers it with a SACK that advertises `mpr`."""
    if index not in peer.responder.withheld:
        peer.cannot(STOPS_EARLY)
    peer.inbox.mpr = mpr
    peer.deliver(peer.responder.withheld[index], ack=False)
    peer.settle()
    peer.responder.acknowledge()  # The ACK comes last, so that it is the SACK that advances cack_psn.


def run_trial(
    peer: ResponderPeer, one_round: Callable[[CwndRig], None], *, service_time: bool = False
) -> ResponderPeer:
    """Repeats `one_round` on a new QP until its congestion window has shrunk, or has held for long enough.

    Returns that QP's peer, which is closed unless `service_time` is set.
    """
    peer.sets_round_trips = True
    own = peer.another()
    rig = CwndRig(own, stored_times=True, service_time=service_time, fair_increase=0)
    rig.open()
    for _ in range(_ROUNDS):
        one_round(rig)
        trend = rig.trend
        if trend and (trend.shrank or trend in own.scoreboard.shared.held(trend.signal)):
            break
    if not service_time:
        own.close()
    return own


def run_control_trials(peer: ResponderPeer) -> None:
    """Shows how the congestion window reacts to marks with delay, to marks alone and to delay alone."""
    run_trial(peer, lambda rig: rig.round(Delay.SLOW, marked=True))
    run_trial(peer, lambda rig: rig.round(Delay.FAST, marked=True))
    run_trial(peer, lambda rig: rig.round(Delay.SLOW))


def transfer_over(peer: ResponderPeer, profile: EvProfile, batches: int = 1) -> None:
    """Connects with that EV profile, and transfers `batches` messages over it."""
    peer.controller.needs(*NEEDS.get(profile.format, ()))
    peer.connect(evs=peer.controller.create(profile))
    for _ in range(batches):
        peer.transfer(BATCH)
