"""Progress on stderr: a bar on a terminal, and a line for each tenth of the run in a log."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mrc_conformance.judge.engine import Verdict
from mrc_conformance.report.results import CaseResult
from mrc_conformance.report.terminal import new_console


@contextmanager
def showing_progress() -> Iterator[Callable[[CaseResult, int], None]]:
    """Yields a callback that takes each case's result and the total number of cases."""
    console = new_console(stderr=True)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # A refresh thread would compete for the interpreter with a tester that runs in real time.
    bar = Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
    task = bar.add_task("", total=None)
    verdicts: Counter[Verdict] = Counter()

    blocking: set[str] = set()

    def advance(result: CaseResult, total: int) -> None:
        with suppress(OSError):  # A run goes on even if nobody can read its progress.
            show(result, total)

    def show(result: CaseResult, total: int) -> None:
        if result.blocked_by and result.blocked_by not in blocking:
            blocking.add(result.blocked_by)
            console.print(f"Cases are being left out: {result.reason}.", markup=False)
        verdicts[result.verdict] += 1
        done = verdicts.total()
        tally = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])
        if console.is_terminal:
            bar.update(task, completed=done, total=total, description=tally, refresh=True)
        elif done * 10 // total > (done - 1) * 10 // total:
            console.print(f"{done}/{total} cases: {tally}", markup=False)

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance
