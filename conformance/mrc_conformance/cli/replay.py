"""`mrc replay`"""

import argparse

from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.terminal import aside
from mrc_conformance.runner.exploration.session import on_the_device
from mrc_conformance.runner.exploration.story_file import load_story
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station


def main(arguments: argparse.Namespace) -> int:
    story = load_story(arguments.file)
    run = Run(Options.for_a_device(arguments, story=arguments.file), ReportKind.REPLAY)

    def work(station: Station) -> None:
        story_runner = StoryRunner(station)
        fitted = story_runner.fitted(story)
        if fitted != story:
            aside(
                f"The story is for {story.envelope} and PMTU {story.pmtu}; "
                f"this device gets it over {fitted.envelope} with {fitted.pmtu}."
            )
        story_runner.replay(f"{story.role}/replay", fitted)

    return on_the_device(run, work, as_json=arguments.json)
