"""Builds the `device` section of a report."""

from mrc_conformance.device.profile.model import Profile
from mrc_conformance.report.model import DeviceSection, SwitchSection
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.switching.bench import SwitchBench, pmtus_of
from mrc_spec.device import Part, Role

_LIMITS = ("max_mpr", "mpr_resolution", "max_wimm", "sack_threshold", "rcvd_bytes_width")


def _switch(profile: Profile) -> SwitchSection:
    config = profile.switch
    return {
        "capabilities": sorted(config.capabilities),
        "ports": sorted({p for e in config.egresses() for p in e}),
    }


def describe_switch(bench: SwitchBench) -> DeviceSection:
    """Describes a switch. An endpoint's keys are included too, because readers of the report expect them."""
    config = bench.profile.switch
    envelopes = {f"ipv{4 if len(to) == 4 else 6}" for to in config.destinations}
    envelopes |= {name for block in config.usid_blocks for name in ("srv6", "srv6_srh")[: 1 + block.srh]}
    return {
        "name": bench.name,
        "roles": [Role.SWITCH],
        "capabilities": [],
        "hooks": [],
        "settings": {},
        "limits": {},
        "envelopes": sorted(envelopes),
        "pmtus": list(pmtus_of(bench.profile)),
        "planes_tested": 0,
        "planes": 0,
        "notes": [],
        "switch": _switch(bench.profile),
    }


def describe_endpoint(bench: Bench, roles: list[Role]) -> DeviceSection:
    declared, profile = bench.declared, bench.profile
    device: DeviceSection = {
        "name": declared.name,
        "roles": roles,
        "capabilities": sorted(declared.capabilities),
        "hooks": sorted(declared.hooks),
        "settings": {
            name: way if isinstance(way, str) else "command" for name, way in declared.settings.items()
        },
        "limits": {name: getattr(declared, name) for name in _LIMITS},
        "envelopes": list(declared.envelopes),
        "pmtus": list(declared.pmtus),
        "udp_port": profile.udp_port,
        "control_p_key": profile.control_p_key,
        "planes_tested": len(declared.planes),
        "planes": len(declared.ports) + len(profile.uncabled_ports),
        "clock": bench.attachment.clock,
        "notes": list(declared.notes),
    }
    if declared.latency_ns:
        device["limits"]["latency_ns"] = declared.latency_ns
    if declared.confined:
        device["confined"] = declared.confined
    if declared.lacks:
        device["lacks"] = [part for part in Part if part in declared.lacks]
    if Role.SWITCH in roles:
        device["switch"] = _switch(profile)
    return device
