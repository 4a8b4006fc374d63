"""The PSN window, and dynamic MPR: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.scoreboard import Flight, Scoreboard
from mrc_spec.device import Status
from mrc_spec.packets import Sack


@on_the_way_out("dynamic-mpr-zero", "MRC-7.5.4-3", Sack)
def dynamic_mpr_zero(sack: Sack) -> None:
    """A probe's answer leaves mpr at zero."""
    if sack.seth.pr:
        sack.seth.mpr = 0


@on_the_way_out("static-mpr-in-packets", "MRC-7.5.4-1", Sack)
def static_mpr_in_packets(sack: Sack) -> None:
    """With dynamic MPR off, mpr is 128."""
    sack.seth.mpr = sack.seth.mpr or 128


@fault("mpr-always-adopted", "MRC-7.5.4-2")
class MprAlwaysAdopted(Scoreboard):
    """SACK.mpr is adopted with dynamic MPR off."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        self.mpr = mpr or self.mpr


@fault("smaller-mpr-always-adopted", "MRC-7.5.4-2")
class SmallerMprAlwaysAdopted(Scoreboard):
    """With dynamic MPR off, a SACK.mpr below the QP's is adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(mpr, cack)
        self.mpr = min(mpr or self.mpr, self.mpr)


@fault("mpr-only-shrinks", "MRC-7.5.4-4")
class MprOnlyShrinks(Scoreboard):
    """A larger SACK.mpr is never adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(min(mpr, self.mpr), cack)


@fault("retransmission-ignores-shrink", "MRC-7.5.4-5")
class RetransmissionIgnoresShrink(Scoreboard):
    """Only new packets wait after the window has shrunk."""

    def may_repeat(self, flight: Flight) -> bool:
        return True


@fault("zero-mpr-unreported", "MRC-7.5.4-6")
class ZeroMprUnreported(Scoreboard):
    """A zero mpr raises no event."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        if mpr:
            super().on_mpr(mpr, cack)


@fault("mpr-never-shrinks", "MRC-7.5.4-4")
class MprNeverShrinks(Scoreboard):
    """A smaller SACK.mpr is never adopted."""

    def on_mpr(self, mpr: int, cack: int) -> None:
        super().on_mpr(mpr and max(mpr, self.mpr), cack)


@fault("stray-mpr-is-fatal", "MRC-7.5.4-2")
class StrayMprIsFatal(Requestor):
    """With dynamic MPR off, a SACK.mpr that is not zero ends the connection."""

    def on_sack(self, sack: Sack, port: int, now: int) -> None:
        if sack.seth.mpr and not self.qp.dynamic_mpr and self.queue.incomplete:
            self.fail(self.queue.incomplete[0], Status.OTHER_ERROR)
        else:
            super().on_sack(sack, port, now)
