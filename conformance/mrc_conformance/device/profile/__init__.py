"""Device profiles: one YAML file that says how a device is attached and what it declares."""

from mrc_conformance.device.profile.loader import load_profile
from mrc_conformance.device.profile.model import Profile

__all__ = ["Profile", "load_profile"]
