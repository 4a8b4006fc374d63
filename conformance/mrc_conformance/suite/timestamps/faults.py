"""Timestamps and service time: the seeded faults."""

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_reference.feedback import Feedback
from mrc_reference.pipeline import Received
from mrc_reference.sending.round_trip import RoundTrip, ticks
from mrc_spec.headers import Tseth
from mrc_spec.packets import Packet, Write, timestamp_of


@fault("service-time-left-on", "MRC-7.5.5.8-3")
@fault("service-time-for-responder-only", "MRC-7.5.5.8-1")
class ServiceTimeLeftOn(RoundTrip):
    """The service time that the peer reports is not taken off a stored send time."""

    def service_time(self, timestamp: int) -> int:
        return 0


@fault("service-time-for-requestor-only", "MRC-7.5.5.8-1")
class ServiceTimeForRequestorOnly(Feedback):
    """It declares service time, and its responder never accounts for any."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        return trigger.reflected_timestamp(now, service_time=False)


@fault("timestamp-not-compensated", "MRC-7.5.5.8-4")
class TimestampNotCompensated(Feedback):
    """A timestamp is reflected without the service time."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        return super().timestamp(trigger, trigger.time if timestamp_of(trigger.packet) else now)


@fault("service-time-in-nanoseconds", "MRC-7.5.5.8-5")
class ServiceTimeInNanoseconds(Feedback):
    """With no TSETH, the service time is reported in nanoseconds."""

    def timestamp(self, trigger: Received[Packet], now: int) -> int:
        timestamp = super().timestamp(trigger, now)
        return timestamp if timestamp_of(trigger.packet) else min(timestamp * 128, 0xFFFF)


@on_the_way_out("tseth-ftype-zero", "MRC-6.2.2.3-1", Write)
def tseth_ftype_zero(write: Write) -> None:
    """A TSETH with a timestamp has ftype 0."""
    if write.tseth:
        write.tseth.ftype = 0


@fault("coarse-timestamps", "MRC-6.2.2.3-2")
class CoarseTimestamps(RoundTrip):
    """Timestamps come from a clock that ticks every 1,024 ns."""

    def stamp(self, now: int) -> Tseth | None:
        return super().stamp(now & ~1023)


@fault("timestamps-in-256-ns", "MRC-7.5.5.8-2")
class TimestampsIn256Ns(RoundTrip):
    """With service time on, timestamps count 256 ns and still have tsr 0."""

    def stamp(self, now: int) -> Tseth | None:
        return Tseth(ticks(now // 2)) if self.timestamps and self.qp.service_time else super().stamp(now)
