"""Plays a story to a device."""

from typing import Any

from mrc_conformance.runner.exploration.against_requestor import AgainstRequestor
from mrc_conformance.runner.exploration.against_responder import AgainstResponder
from mrc_conformance.runner.exploration.story import Side, Story, vocabulary_of

_PLAYERS = {Side.RESPONDER: AgainstResponder, Side.REQUESTOR: AgainstRequestor}
VOCABULARY = {side: vocabulary_of(player) for side, player in _PLAYERS.items()}


def play(story: Story, peer: Any) -> None:
    player = _PLAYERS[story.role](peer, story)
    for name, fields in story.steps:
        if player.over:
            break
        defaults = {field: choices[0] for field, choices in VOCABULARY[story.role][name].items()}
        getattr(player, name)(**defaults | dict(fields))
        player.between_steps()
    if not player.has_begun:
        peer.cannot("no step of the story had anything to do")
