"""Plays a story to a device."""

from typing import Any

from mrc_conformance.runner.exploration.against_requestor import AgainstRequestor
from mrc_conformance.runner.exploration.against_responder import AgainstResponder
from mrc_conformance.runner.exploration.expecting import EXPECT, Expecting
from mrc_conformance.runner.exploration.story import Side, Step, Story, vocabulary_of

_PLAYERS = {Side.RESPONDER: AgainstResponder, Side.REQUESTOR: AgainstRequestor}
VOCABULARY = {side: vocabulary_of(player) for side, player in _PLAYERS.items()}


class Playback:
    """Plays a story's steps one at a time, and knows which steps have something to act on."""

    def __init__(self, story: Story, peer: Any) -> None:
        self._choices, self._peer = VOCABULARY[story.role], peer
        self.player = _PLAYERS[story.role](peer, story)

    def can(self, name: str) -> bool:
        return bool(getattr(self.player, name).when(self.player))

    def take(self, step: Step) -> None:
        if self.can(step.name):
            defaults = {field: choices[0] for field, choices in self._choices[step.name].items()}
            getattr(self.player, step.name)(**defaults | dict(step.fields))
        self.player.between_steps()

    def end(self) -> None:
        if not self.player.has_begun:
            self._peer.cannot("no step of the story had anything to do")


def play(story: Story, peer: Any) -> None:
    playback, expecting = Playback(story, peer), Expecting(story.first_psn)
    for number, step in enumerate(story.steps, 1):
        if step.name == EXPECT:
            expecting.check(number, step.fields, playback.player.peer)
        elif not playback.player.over:
            expecting.note_a_step()
            playback.take(step)
    playback.end()
