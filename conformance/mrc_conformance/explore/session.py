"""What `mrc explore` and `mrc replay` do around their stories."""

from collections.abc import Callable

from mrc_conformance.errors import UsageError
from mrc_conformance.interruption import one_interruption
from mrc_conformance.report import terminal
from mrc_conformance.report.record import Document
from mrc_conformance.run import Run
from mrc_conformance.station import Station
from mrc_spec.device import Role


def on_the_device(run: Run, work: Callable[[Station], None]) -> Document:
    """Returns the report."""
    if run.profile.role is Role.SWITCH:
        raise UsageError("stories are about a requestor or a responder; a switch has only `mrc run`")
    station = run.station()
    with one_interruption() as ignore_signals:
        try:
            try:
                station.start()
                if station.bench:
                    work(station)
                    station.conclude()
            finally:
                ignore_signals()
                station.close()
        except KeyboardInterrupt:
            run.note("it was interrupted")
        return run.save()


def show(run: Run, report: Document, *, as_json: bool) -> int:
    """Returns the exit status."""
    return terminal.deliver(report, run.options.out, as_json=as_json, brief=True)
