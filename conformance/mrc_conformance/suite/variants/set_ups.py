"""The reference as it is, in labs that are set up otherwise than the built-in one."""

from dataclasses import replace

from mrc_conformance.device.profile.model import Port
from mrc_conformance.device.profile.simulated_switch import SIMULATED_SWITCH
from mrc_conformance.suite.mutations import declared_variant

_TAGGED_PORTS = tuple(Port(number, vlan=4095 - number) for number in range(1, 7))

declared_variant("on-vlans", "Each port has a VLAN tag.", ports=_TAGGED_PORTS)
declared_variant("limited-member", "Its QPs are limited members of partition 1.", p_key=0x0001)
declared_variant("switch-on-vlans", "Each port has a VLAN tag.", switch=SIMULATED_SWITCH, ports=_TAGGED_PORTS)
declared_variant(
    "switch-port-high-entropy",
    "Reading R4: the UDP source port is the top half of a structured EV.",
    switch=replace(SIMULATED_SWITCH, port_high=True),
)
declared_variant("switch-without-ecn", "It marks nothing.", switch=replace(SIMULATED_SWITCH, ecn=None))
declared_variant(
    "switch-without-a-buffer",
    "A held queue takes no frame.",
    switch=replace(SIMULATED_SWITCH, ecn=None, limit_bytes=0),
)
