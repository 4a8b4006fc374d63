"""The controller API of August 2025, whose EVs are bare 32-bit numbers with no port or format.

Nothing says how such an EV goes on the wire, so the agent only makes the automatic profile that a QP needs.
"""

from __future__ import annotations

from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.changes import EARLY_PROFILE, Changes
from mrc_conformance.agents.libmrc.device import Device


def automatic_profile(device: Device, changes: Changes) -> int:
    """Returns the id of a new EV profile in which the device picks the EVs. Raises CallRefused."""
    library, api = device.library, device.library.api
    library.need("mrc_ctl_modify_ev_profile early", "mrc_ctl_destroy_ev_profile early")
    offer = api.new("mrc_ctl_attr")
    library.call("mrc_ctl_query_device early", device.verbs, offer)
    number = changes.take_early_profile(offer.ev_max_profiles)
    profile = api.new("mrc_ctl_ev_profile", ev_profile_id=number, ev_mode=api["MRC_CTL_EV_MODE_AUTO"])
    try:
        library.call("mrc_ctl_modify_ev_profile early", device.context, profile)
    except CallRefused:
        changes.abandon(EARLY_PROFILE, number)
        raise
    return number
