"""`mrc replay`"""

import argparse
import sys

from mrc_conformance.explore.hunt import Hunt
from mrc_conformance.explore.session import on_the_device, show
from mrc_conformance.explore.story_file import load_story
from mrc_conformance.options import Options
from mrc_conformance.run import Run
from mrc_conformance.station import Station


def main(arguments: argparse.Namespace) -> int:
    story = load_story(arguments.file)
    run = Run(Options.for_a_device(arguments, out=arguments.out, story=arguments.file))

    def work(station: Station) -> None:
        hunt = Hunt(station)
        fitted = hunt.fitted(story)
        if fitted != story:
            print(
                f"The story is for {story.envelope} and PMTU {story.pmtu}; "
                f"this device gets it over {fitted.envelope} with {fitted.pmtu}.",
                file=sys.stderr,
            )
        hunt.replay(f"{story.role}/replay", fitted)

    return show(run, on_the_device(run, work), as_json=arguments.json)
