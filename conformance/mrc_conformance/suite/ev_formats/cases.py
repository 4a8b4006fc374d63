"""How an EV is carried in a packet, and EV profiles: the cases."""

import pytest

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.suite.shared.requestor_steps import BATCH, NEEDS, ONLY_SRV6, transfer_over
from mrc_conformance.tester import ResponderPeer, exercises
from mrc_conformance.tester.case import PLAIN
from mrc_conformance.util.errors import DeviceRefused
from mrc_spec.device import Capability
from mrc_spec.evs import SIZES, EvField, EvFormat, EvMode, EvProfile

# These fields follow Table 9-2's hops of 10, 8 and 4 bits. The first two leave some bits fixed, and a
# constant fourth field fills the EV to 32 bits.
_HOPS = (
    EvField(10, 0x201, 0x0F8, 3, 27),
    EvField(7, 0x11, 0x66, 1, 9),
    EvField(4, 0, 0xF, 2, 5),
    EvField(10, 0x2A5),
)
_HOP_WIDTHS = (10, 8, 4, 10)


@exercises("MRC-9.4.2-1", "MRC-7.4.3-1", over=PLAIN)
def test_explicit_udp_ports(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.EXPLICIT_EV)
    transfer_over(peer, EvProfile(EvFormat.UDP, evs=peer.controller.on_planes(peer.controller.ports(8))))
    for _ in peer.until_judged("MRC-7.4.3-1", rounds=33, otherwise="the device kept to one EV"):
        peer.transfer(BATCH)


@exercises("MRC-9.1-1", "MRC-9.4.2-1", over=PLAIN)
def test_explicit_structured_evs(peer: ResponderPeer) -> None:
    """IPv4 has room for half of an EV, and MRC does not say which half, so over IPv4 the two are equal."""
    peer.controller.needs(Capability.EXPLICIT_EV)
    ports = peer.controller.ports(16)
    labels = ports[:8] if peer.setup.envelope is Encapsulation.IPV4 else ports[8:]
    values = [label + port for label, port in zip(labels, ports, strict=False)]
    transfer_over(peer, EvProfile(EvFormat.STRUCTURED, evs=peer.controller.on_planes(values)))


@exercises("MRC-9.1-1", "MRC-9.4.2-1", over=[Encapsulation.IPV6], once=True)
def test_explicit_evs_are_expanded_through_their_fields(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.EXPLICIT_EV)
    values = [(bits << 3).to_bytes(2) for bits in peer.random.sample(range(1 << 13), 8)]
    transfer_over(
        peer,
        EvProfile(
            EvFormat.STRUCTURED, EvMode.EXPLICIT, _HOP_WIDTHS, _HOPS, peer.controller.on_planes(values)
        ),
    )


@exercises("MRC-9.4.3-1", over=[Encapsulation.IPV6], once=True)
@pytest.mark.parametrize("form", [EvFormat.UDP, EvFormat.STRUCTURED])
def test_generated_evs_keep_to_their_bounds(peer: ResponderPeer, form: EvFormat) -> None:
    udp = (2, 14), (EvField(2, 3), EvField(14, 0x2001, 0x0FF0, 40, 99))
    widths, fields = udp if form is EvFormat.UDP else (_HOP_WIDTHS, _HOPS)
    transfer_over(peer, EvProfile(form, EvMode.GENERATED, widths, fields, count=32), 6)


@exercises("MRC-9.4.3-1", "MRC-9.3.5-1", over=ONLY_SRV6, once=True)
def test_generated_usids_keep_to_their_bounds(peer: ResponderPeer) -> None:
    peer.controller.needs(Capability.GENERATED_EV)
    block = EvField(32, int.from_bytes(peer.controller.container()[:4]))
    fields = (
        block,
        EvField(16, 0x1000, 0x00FF, 1, 60),
        EvField(16, 0x2000, 0x0FF0, 16, 31),
        EvField(16, 0x3001),
    )
    transfer_over(peer, EvProfile(EvFormat.SRV6, EvMode.GENERATED, (32, *[16] * 6), fields, count=32), 6)


@exercises("MRC-9.2-1", "MRC-9.3.5-2", "MRC-7.4.3-2", over=ONLY_SRV6, once=True)
@pytest.mark.parametrize("holding", ["further_usids", "a_copy"])
def test_an_srh_carries_the_rest_of_the_ev(peer: ResponderPeer, holding: str) -> None:
    firsts = [peer.controller.container() for _ in range(8)]
    values = [
        first + (first if holding == "a_copy" else peer.controller.container(usids=2)) for first in firsts
    ]
    transfer_over(peer, EvProfile(EvFormat.SRV6, evs=peer.controller.on_planes(values)))
    peer.insist("MRC-9.2-1", otherwise="the device sends no SRH")


@exercises("MRC-9.4.3-2", over=PLAIN, once=True)
@pytest.mark.parametrize("form", list(EvFormat))
def test_a_format_that_is_too_wide_is_refused(peer: ResponderPeer, form: EvFormat) -> None:
    controller = peer.controller
    controller.needs(*NEEDS.get(form, ()))
    refusal = ""
    for size in reversed(SIZES[form]):
        values = [
            controller.container() * (size // 16) if size > 4 else port * (size // 2)
            for port in controller.ports(8)
        ]
        widths = (16,) * (size // 2)
        try:
            widest = controller.offer(EvProfile(form, widths=widths, evs=controller.on_planes(values)))
        except DeviceRefused as error:
            refusal = str(error)
            continue
        # If this profile stayed, the next one might be refused only for want of room.
        controller.withdraw(widest)
        one_bit_more = (*[16] * (SIZES[form][-1] // 2), 1)
        controller.if_able(EvProfile(form, widths=one_bit_more, evs=controller.on_planes(values)))
        return
    peer.cannot(refusal)
