"""`mrc explore`"""

import argparse
import time

from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.results import CaseResult
from mrc_conformance.report.terminal import aside
from mrc_conformance.runner.exploration.search import search
from mrc_conformance.runner.exploration.session import on_the_device
from mrc_conformance.runner.exploration.story import Side
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station


def main(arguments: argparse.Namespace) -> int:
    run = Run(Options.for_a_device(arguments, seed=arguments.seed), ReportKind.EXPLORE)
    sides = [Side(arguments.role)] if arguments.role else list(Side)

    def work(station: Station) -> None:
        story_runner, started = (
            StoryRunner(station, arguments.shrink_time, run.gate.names_the_message_of),
            time.monotonic(),
        )

        def spent() -> bool:
            if arguments.stories:
                return bool(story_runner.played.total() >= arguments.stories)
            return bool(time.monotonic() - started >= arguments.time)

        def enough(result: CaseResult) -> bool:
            aside(f"{time.monotonic() - started:.0f} s: {result.id}: {run.gate.waived(result).verdict}")
            return run.gate.is_failed_by(result) and not arguments.keep_going

        search(station, story_runner, sides, spent, enough)
        played = " and ".join(f"{count} to the {side}" for side, count in story_runner.played.items())
        aside(f"Stories played in {time.monotonic() - started:.0f} s: {played}")

    return on_the_device(run, work, as_json=arguments.json)
