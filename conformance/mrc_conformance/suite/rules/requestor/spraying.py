"""How a QP spreads its packets while all paths work (§9.3.1, §9.3.2)."""

from collections import Counter
from math import comb

from mrc_conformance.judge.outcome import MET, Broken, Outcome
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor import chance
from mrc_conformance.judge.trackers.requestor.observations import Finished, Stretch, Transmitted
from mrc_conformance.judge.trackers.requestor.paths import OPENING
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec.evs import Ev

_ENOUGH_TO_ROTATE = 512
_ACTIVE_SET_CAP = 64  # a device may keep to some 100 of a larger profile (§11.2.1)
_TURNS = 8


def _good_evs(sender: Sender) -> list[Ev]:
    """Those of an explicit profile that the device has had no reason to leave."""
    paths, facts = sender.paths, sender.context.facts
    if (
        not paths.undisturbed
        or len(paths.listed) > _ACTIVE_SET_CAP
        or sender.context.dead_ports - facts.uncabled_ports
    ):
        return []
    denied = sender.episode.victims if sender.episode else frozenset()
    good = [ev for ev in paths.listed if ev not in denied]
    return good if len(good) > 1 else []


def _name(ev: Ev) -> str:
    return f"EV {ev.value.hex()} on port {ev.port}"


@rule("MRC-9.3.1-1", Stretch)
def packets_rotate_over_the_evs(seen: Stretch) -> Outcome:
    paths = seen.sender.paths
    if paths.varies_in_a_message:
        return MET
    if paths.total < _ENOUGH_TO_ROTATE or not paths.undisturbed or len(paths.listed) == 1:
        return None
    if len(paths.uses) > 1:
        long_messages = paths.total >= OPENING * seen.sender.messages
        # §9.3 describes an EV for each packet, but the order of the rotation is the device's.
        return (
            Broken("the EV changes only between messages", "another EV for each packet", warning=True)
            if long_messages
            else None
        )
    if paths.format is None:
        return None  # An automatic profile is the vendor's (§9.4.1), and may hold one EV.
    return Broken(f"{paths.total} packets all took one EV", "a rotation over several EVs")


@rule("MRC-9.3.1-2", Finished)
def qps_do_not_move_in_step(seen: Finished) -> Outcome:
    profile_id = seen.sender.attributes.ev_profile_id
    sharing = [
        sender.paths
        for sender in seen.sender.scene.senders
        if sender.attributes.ev_profile_id == profile_id and len(sender.paths.opening) == OPENING
    ]
    evs = max(len({ev for paths in sharing for ev in paths.uses}), 2)
    alike = max(Counter(tuple(paths.opening) for paths in sharing).values(), default=0)

    def by_chance(count: int) -> float:
        """The least that counts as pseudo-random is one fixed order, entered at a random place."""
        return float(comb(len(sharing), count) * evs ** (1 - count))

    if alike and by_chance(alike) < chance.FALSE_ALARM:
        return Broken(
            f"{alike} of {len(sharing)} QPs that share a profile began with the same {OPENING} EVs",
            "a pseudo-random order in each QP",
        )
    telling = sharing and by_chance(len(sharing)) < chance.FALSE_ALARM
    return MET if telling and 2 * alike <= len(sharing) else None


@rule("MRC-9.3.1-4", Stretch)
def evs_start_good(seen: Stretch) -> Outcome:
    paths, good = seen.sender.paths, _good_evs(seen.sender)
    unused = [ev for ev in good if ev not in paths.uses]
    if unused and chance.neglected(paths.total, len(good)):
        return Broken(
            f"{_name(unused[0])} carried none of the QP's first {paths.total} packets", "data on every EV"
        )
    return MET if good and not unused else None


@rule("MRC-9.3.1-12", Stretch)
def good_evs_stay_in_use(seen: Stretch) -> Outcome:
    paths, good = seen.sender.paths, _good_evs(seen.sender)
    for ev in good:
        if ev in paths.uses and chance.neglected(since := paths.total - paths.last_use[ev], len(good)):
            return Broken(
                f"{_name(ev)} works, and carried none of the last {since} packets", "data on every EV"
            )
    return MET if good and all(paths.uses[ev] >= _TURNS for ev in good) else None


@rule("MRC-9.3.2-1", Stretch)
def one_qp_uses_every_plane(seen: Stretch) -> Outcome:
    paths = seen.sender.paths
    planes = {ev.port for ev in paths.listed} or set(seen.context.facts.links)
    if len(planes) < 2 or not paths.undisturbed or seen.sender.episode or not paths.profile:
        return None
    if paths.ports >= planes:
        return MET
    if chance.neglected(paths.total, max(len(planes), len(paths.listed))):
        return Broken(
            f"port {min(planes - paths.ports)} carried none of {paths.total} packets", "data on every plane"
        )
    return None


@rule("MRC-9.3.2-1", Transmitted)
def an_ev_keeps_to_its_port(seen: Transmitted) -> Outcome:
    path, port = seen.copy.path, seen.copy.frame.port
    return None if path.port == port else Broken(f"{_name(path)} left by port {port}", f"port {path.port}")
