"""How an EV is carried in a packet, and EV profiles: the seeded faults."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from mrc_conformance.suite.mutations import fault, on_the_way_out
from mrc_reference.config import Refused
from mrc_reference.paths.profiles import Path, Profile
from mrc_reference.sending.builder import Builder
from mrc_spec.evs import EvFormat
from mrc_spec.packets import Envelope, Write


@on_the_way_out("one-source-port", "MRC-7.4.3-1", Write)
def one_source_port(write: Write) -> None:
    """Writes all have one UDP source port."""
    write.envelope.udp.sport = 0xC000


@on_the_way_out("srh-dropped", "MRC-7.4.3-2", Write)
def srh_dropped(write: Write) -> None:
    """Only an EV's first container is sent."""
    write.envelope.srh, write.envelope.segments = None, b""


@on_the_way_out("srh-holds-inner-address", "MRC-9.2-1", Write)
def srh_holds_inner_address(write: Write) -> None:
    """The SRH holds the inner destination."""
    if write.envelope.srh:
        write.envelope.segments = write.envelope.ip.dst.ljust(16, b"\0")


@fault("label-shifted", "MRC-9.1-1")
class LabelShifted(Builder):
    """A structured EV's high half is left-aligned in the flow label's 20 bits."""

    def envelope(self, path: Path, dscp: int) -> Envelope:
        structured = self.qp.ev_profile.settings.format is EvFormat.STRUCTURED
        return super().envelope(replace(path, label=path.label << 4) if structured else path, dscp)


@fault("ev-off-by-one", "MRC-9.4.2-1")
class EvOffByOne(Profile):
    """An explicit EV goes out with its last bit inverted."""

    def expand(self, value: bytes) -> bytes:
        expanded = super().expand(value)
        return expanded[:-1] + bytes([expanded[-1] ^ bool(self.settings.evs)])


@fault("generated-past-the-maximum", "MRC-9.4.3-1")
class GeneratedPastTheMaximum(Profile):
    """Generated fields run from the minimum to the minimum plus the maximum."""

    def generate(self) -> list[bytes]:
        settings = self.settings
        tops = [min(field.min + field.max, (1 << field.mask.bit_count()) - 1) for field in settings.fields]
        lows = [field.min for field in settings.fields]
        return [settings.pack(list(map(self.random.randint, lows, tops))) for _ in range(settings.count)]


@fault("wide-format-accepted", "MRC-9.4.3-2")
class WideFormatAccepted(Profile):
    """A format's widths are not added up."""

    def check(self) -> None:
        with suppress(Refused):
            super().check()


@fault("flow-label-left-at-zero", "MRC-7.4.3-1", doubtful=True)
class FlowLabelLeftAtZero(Profile):
    """An EV in the UDP format changes only the source port."""

    @cached_property
    def paths(self) -> list[Path]:
        paths = super().paths
        return [replace(path, label=0) for path in paths] if self.settings.format is EvFormat.UDP else paths


@fault("one-generated-value", "MRC-9.4.3-1", doubtful=True)
class OneGeneratedValue(Profile):
    """The generator is not stepped, so all the EVs of a profile have one value."""

    def generate(self) -> list[bytes]:
        values = super().generate()
        return [values[0]] * len(values)
