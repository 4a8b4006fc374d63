"""`mrc replay`"""

import argparse
from dataclasses import replace
from pathlib import Path

from mrc_conformance.report.model import ReportKind
from mrc_conformance.report.terminal import aside
from mrc_conformance.runner.exploration import expecting
from mrc_conformance.runner.exploration.session import on_the_device
from mrc_conformance.runner.exploration.story_file import load_story
from mrc_conformance.runner.exploration.story_runner import StoryRunner
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.run import Run
from mrc_conformance.runner.station import Station
from mrc_conformance.util.errors import UsageError
from mrc_conformance.util.text import one_line
from mrc_spec import catalogue


def _files(path: Path) -> dict[Path, str]:
    """Returns each story's file, with what its case's id ends in."""
    if not path.is_dir():
        return {path: ""}
    found = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
    names = [each for each in found if each.suffix.lower() in (".yaml", ".yml")]
    names = [each for each in names if not any(part.startswith(".") for part in each.parts)]
    if not names:
        raise UsageError(f"{path} holds no story; their names end in .yaml")
    return {path / each: f"[{each.as_posix()}]" for each in names}


def main(arguments: argparse.Namespace) -> int:
    files = _files(arguments.file)
    stories = {file: load_story(file) for file in files}
    ids = {file: f"{story.role}/replay{files[file]}" for file, story in stories.items()}
    if any(step.name == expecting.EXPECT for story in stories.values() for step in story.steps):
        catalogue.add_private([expecting.REQUIREMENT])
    run = Run(Options.for_a_device(arguments, stories=tuple(files)), ReportKind.REPLAY)

    def work(station: Station) -> None:
        story_runner = StoryRunner(station)
        station.tell(selected={case_id: [] for case_id in ids.values()})
        for file, story in stories.items():
            if station.bench is None:
                return
            fitted = story_runner.fitted(story)
            if fitted != story:
                aside(
                    f"{one_line(file.name)} is for {story.envelope} and PMTU {story.pmtu}; "
                    f"this device gets it over {fitted.envelope} with {fitted.pmtu}."
                )
            station.options = replace(station.options, stories=(file,))
            story_runner.replay(ids[file], fitted)

    return on_the_device(run, work, as_json=arguments.json)
