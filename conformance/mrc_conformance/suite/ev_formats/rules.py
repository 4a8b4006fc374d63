"""How an EV is carried in a packet, and EV profiles: the rules."""

from dataclasses import replace
from math import prod

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.requestor.observations import CountsDue, ProfileTried, Transmitted
from mrc_conformance.judge.trackers.requestor.paths import on_wire, segment_list
from mrc_spec.evs import EvFormat, EvMode, EvProfile
from mrc_spec.headers import Ipv4

_ENOUGH_TO_VARY = 512
_ENOUGH_TO_DIFFER = 8
_ENOUGH_GENERATED = 64


@rule("MRC-9.4.3-2", ProfileTried)
def formats_that_are_too_wide_are_refused(seen: ProfileTried) -> Outcome:
    """An EV profile should be refused if its field widths add up to more than 16 bits for ECMP, 32 for a
    structured EV, or 256 for SRv6 with an SRH.

    A refusal counts as a pass only if a profile of the same format that just fits was accepted before.
    """
    profile = seen.profile
    if not profile.too_wide:
        return None
    if not seen.refused:
        return Violation(f"a {profile.format} format of {sum(profile.widths)} bits was accepted", "a refusal")
    return MET if seen.widest_taken else None  # Otherwise the refusal may have had another cause.


def _is_listed(seen: Transmitted) -> bool:
    return seen.copy.path in seen.sender.paths.listed_set


def _unlisted(seen: Transmitted) -> str:
    return f"{seen.copy} has EV {seen.copy.path.value.hex()}, which its profile does not list"


@rule("MRC-7.4.3-1", CountsDue)
def the_ev_is_in_the_port_and_the_label(seen: CountsDue) -> Outcome:
    """In ECMP and structured modes the EV must be in the UDP source port and, on IPv6, the flow label, so
    these must vary as the QP sprays.

    After 512 packets with no loss, mark, NACK or other reason to leave an EV, a constant source port is a
    violation if the flow label varied or an explicit profile's EVs left by several ports. It only warns if
    the label varied and the profile lists no EVs, and so does a constant label beside a varying source
    port. The rule holds back under SRv6, and for a structured profile with field widths, which may leave
    either half constant.
    """
    sender, paths = seen.sender, seen.sender.paths
    if sender.srv6 or (paths.format is EvFormat.STRUCTURED and paths.profile and paths.profile.widths):
        return None  # SRv6 has its EV elsewhere, and a field layout may leave the port or the label constant.
    ipv6 = len(sender.attributes.local_address) == 16
    if len(paths.sports) > 1 and (len(paths.labels) > 1 or not ipv6):
        return MET
    if paths.total < _ENOUGH_TO_VARY or not paths.undisturbed:
        return None
    if len(paths.sports) > 1:
        # The controller API describes its UDP format as lying in the port alone.
        return Violation(
            f"the flow label is the same in {paths.total} packets, while the port varies",
            "a flow label that varies with the EV",
            warning=True,
        )
    varies = len(paths.labels) > 1 or (len(paths.listed) > 1 and len(paths.ports) > 1)
    return (
        Violation(
            f"the UDP source port is the same in {paths.total} packets on several EVs",
            "a source port that varies with the EV",
            # EVs that the vendor chooses (§9.4.1) may differ in the label alone.
            warning=len(paths.labels) > 1 and not paths.listed,
        )
        if varies
        else None
    )


@rule("MRC-9.4.2-1", Transmitted)
def only_listed_evs_are_used(seen: Transmitted) -> Outcome:
    """Every write, retransmissions included, must carry an EV that the QP's explicit profile lists; not
    every EV need appear.

    Probes are not judged, nor is a QP whose profile lists no EVs.
    """
    if not seen.sender.paths.listed:
        return None
    return MET if _is_listed(seen) else Violation(_unlisted(seen), "an EV of its profile")


@rule("MRC-9.1-1", Transmitted)
def a_structured_ev_spans_label_and_port(seen: Transmitted) -> Outcome:
    """With an explicit structured profile, the low 16 bits of a write's flow label and its UDP source port
    must together make one of the profile's 32-bit EVs.

    The halves may be in either order, but a device must keep to one (reading R4). Over IPv4 only the
    source port is compared.
    """
    paths, envelope = seen.sender.paths, seen.copy.packet.envelope
    if paths.format is not EvFormat.STRUCTURED or not paths.listed:
        return None
    behaviour = (
        f"{seen.copy} has flow label 0x{envelope.flow_label:05X} and source port 0x{envelope.udp.sport:04X}"
    )
    fitting = paths.orders_that_fit(envelope)
    if not fitting:
        return Violation(
            f"{behaviour}, which make none of its profile's EVs",
            "an EV of its profile",
            symptom_of="MRC-9.4.2-1",
        )
    return MET if isinstance(envelope.ip, Ipv4) else seen.context.readings.judge("R4", fitting, behaviour)


@rule("MRC-9.1-1", Transmitted)
def a_generated_ev_spans_label_and_port(seen: Transmitted) -> Outcome:
    """A generated structured EV must be carried in the low 16 bits of the flow label and the UDP source
    port.

    A pass needs a QP with such a profile to send 64 packets and use an EV again. If the two fields make an EV
    that is out of its profile's bounds, the report puts that down to MRC-9.4.3-1, and this does not pass.
    """
    if seen.sender.paths.format is not EvFormat.STRUCTURED:
        return None
    outcome = generated_fields_keep_to_their_bounds(seen)
    return replace(outcome, symptom_of="MRC-9.4.3-1") if isinstance(outcome, Violation) else outcome


@rule("MRC-7.4.3-2", Transmitted)
def the_srv6_ev_is_the_destination_and_the_srh(seen: Transmitted) -> Outcome:
    """In SRv6 mode, a write's outer destination address, followed by its SRH's final segment if that
    differs, must be an EV of the QP's profile.

    The rule holds back if the profile lists no EVs, and for a packet with no outer header, which is for
    MRC-9.3.5-1 to report.
    """
    sender = seen.sender
    if not (sender.srv6 and sender.paths.listed and seen.copy.packet.envelope.outer):
        return None
    return (
        MET
        if _is_listed(seen)
        else Violation(_unlisted(seen), "an EV of its profile", symptom_of="MRC-9.4.2-1")
    )


@rule("MRC-9.2-1", Transmitted)
def the_srh_holds_further_usids_or_a_copy(seen: Transmitted) -> Outcome:
    """Each segment in a write's SRH must be a copy of the outer destination address, or the second uSID
    container of a listed EV that begins with that address.

    The rule holds back for a packet with no SRH, if the profile lists no EVs, and if the address begins
    none of them.
    """
    envelope, paths = seen.copy.packet.envelope, seen.sender.paths
    if envelope.outer is None or envelope.srh is None or not paths.listed:
        return None
    known = paths.further_containers.get(envelope.outer.dst)
    if known is None:
        return None
    if strange := [
        entry for entry in segment_list(envelope) if entry not in known and entry != envelope.outer.dst
    ]:
        return Violation(
            f"the SRH holds {strange[0].hex()}, which is neither the address nor the rest of its EV",
            f"{' or '.join(each.hex() for each in sorted(known) if each) or envelope.outer.dst.hex()}",
        )
    return MET


def _outside_its_bounds(profile: EvProfile, expanded: bytes) -> str | None:
    """Describes the first field of the EV that the profile could not have generated, if there is one."""
    for number, (field, value) in enumerate(zip(profile.fields, profile.split(expanded), strict=True), 1):
        bits = field.bits_of(value)
        if value != field.filled(bits):
            return f"field {number} is {value:#x}, which differs from its initial value outside its mask"
        if not field.min <= bits <= field.max:
            return f"field {number} was generated as {bits}, outside {field.min} to {field.max}"
    return None


@rule("MRC-9.4.3-1", Transmitted)
def generated_fields_keep_to_their_bounds(seen: Transmitted) -> Outcome:
    """In each field of a generated EV, the bits under the mask must lie between the field's minimum and
    maximum, and the other bits must keep their initial value.

    An EV is judged when it is first used, and is accepted if it fits in any order of label and port that
    the device may still have chosen (reading R4). A pass needs 64 packets. In SRv6 mode the rule holds
    back for a packet with no outer header.
    """
    paths, envelope = seen.sender.paths, seen.copy.packet.envelope
    profile = paths.profile
    if profile is None or profile.mode is not EvMode.GENERATED or (seen.sender.srv6 and not envelope.outer):
        return None
    if seen.copy.path in paths.uses:
        return MET if paths.total >= _ENOUGH_GENERATED else None
    values = [
        on_wire(envelope, profile.format, order) for order in sorted(seen.context.readings.still_open("R4"))
    ]
    faults = [_outside_its_bounds(profile, value) for value in values]
    return (
        Violation(f"in EV {values[0].hex()}, {faults[0]}", "every field within its profile's bounds")
        if all(faults)
        else None
    )


@rule("MRC-9.4.3-1", CountsDue)
def generated_evs_differ(seen: CountsDue) -> Outcome:
    """A device generates a set of EVs, so they should not all have one value.

    The rule needs a profile of eight EVs or more whose fields allow as many values, and 64 packets with no
    reason to leave an EV. It only warns, since §9.4.3 does not say how the values are to be drawn.
    """
    paths, profile = seen.sender.paths, seen.sender.paths.profile
    if profile is None or profile.mode is not EvMode.GENERATED or not paths.undisturbed:
        return None
    values = prod(field.max - field.min + 1 for field in profile.fields)
    if min(profile.count, values) < _ENOUGH_TO_DIFFER or paths.total < _ENOUGH_GENERATED:
        return None
    if len({ev.value for ev in paths.uses}) > 1 or not paths.varies_in_a_message:
        return None  # A QP that does not rotate is for MRC-9.3.1-1.
    return Violation(
        f"{paths.total} packets on several ports all had one EV value", "several values", warning=True
    )
