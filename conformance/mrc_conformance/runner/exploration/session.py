"""What `mrc explore` and `mrc replay` do around their stories."""

from collections.abc import Callable

from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station
from mrc_conformance.util.errors import UsageError
from mrc_spec.device import Role


def on_the_device(run: Run, work: Callable[[Station], None], *, as_json: bool) -> int:
    """Attaches the device, does the work and delivers the report. Returns the exit status."""

    def attached(station: Station) -> None:
        station.start()
        if station.bench:
            work(station)
            station.conclude()

    with run.reporter:
        if run.profile.role is Role.SWITCH:
            raise UsageError("stories are about a requestor or a responder; a switch has only `mrc run`")
        return run.reporter.deliver(run.carry_out(attached), as_json=as_json, brief=True)
