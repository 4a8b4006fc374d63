"""A two-tier Clos network in each plane. Links and ports are computed, so a large one takes no memory."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple


class Access(NamedTuple):
    """The link between an endpoint and its leaf in one plane. Planes count from 1, and all else from 0."""

    plane: int
    endpoint: int


class Trunk(NamedTuple):
    """The link between a leaf and a spine in one plane."""

    plane: int
    leaf: int
    spine: int


Cable = Access | Trunk


@dataclass(frozen=True)
class Topology:
    planes: int = 4
    leaves: int = 4  # in each plane
    spines: int = 4
    nics_per_leaf: int = 4
    gbps: float = 100  # the rate of each link
    delay_ns: int = 1000

    @classmethod
    def of_switches(cls, ports: int, **rest: float) -> "Topology":
        """Returns the largest topology that switches with this many ports allow without oversubscription."""
        return cls(leaves=ports, spines=ports // 2, nics_per_leaf=ports // 2, **rest)  # type: ignore[arg-type]

    @property
    def nics(self) -> int:
        return self.leaves * self.nics_per_leaf

    @property
    def switches(self) -> int:
        return self.planes * (self.leaves + self.spines)

    @property
    def optics(self) -> int:
        """The number of optics. One at each end of a cable carries that link for all the planes."""
        return 2 * (self.nics + self.leaves * self.spines)

    def against_three_tiers(self) -> tuple[Fraction, Fraction]:
        """Returns switches and optics per NIC, relative to a one-plane, three-tier fat tree of like chips."""
        ports = Fraction(self.nics_per_leaf + self.spines, self.planes)
        switches_per_nic, optics_per_nic = (5 * ports**2 / 4) / (ports**3 / 4), 2 * 3
        return Fraction(self.switches, self.nics) / switches_per_nic, Fraction(
            self.optics, self.nics
        ) / optics_per_nic

    # Endpoints are assigned to leaves round-robin, so traffic between consecutive ones crosses a spine.

    def leaf_of(self, endpoint: int) -> int:
        return endpoint % self.leaves

    def endpoints_at(self, leaf: int, placed: int) -> range:
        return range(leaf, placed, self.leaves)

    def port_to_endpoint(self, endpoint: int) -> int:
        return 1 + endpoint // self.leaves

    def port_to_spine(self, spine: int) -> int:
        return 1 + self.nics_per_leaf + spine

    def port_to_leaf(self, leaf: int) -> int:
        return 1 + leaf

    def links_between(self, source: int, destination: int) -> int:
        return 2 if self.leaf_of(source) == self.leaf_of(destination) else 4
