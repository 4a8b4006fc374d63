"""Aims each story at the bin of the coverage model that the stories so far have hit least.

Rare events seldom meet by chance. So a story favours some kinds of step and one value of each field, such as
one plane or marks on everything, and leaves out other kinds of step. The bin decides the favourites that bear
on it, and the seed decides the rest.
"""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from mrc_conformance.runner.exploration.playing import VOCABULARY
from mrc_conformance.runner.exploration.story import ORDINARY_PSN, Side, Story
from mrc_spec import coverage, psn

RETRANSMISSION = object()  # as a favourite pick: whichever packet in flight has been sent again
_FIRST_PSNS = (ORDINARY_PSN, *(edge - before for edge in (psn.MODULUS, psn.HALF) for before in (1, 2, 5, 70)))
_GROUPS = {
    Side.RESPONDER: ("behind_a_hole", "probe_at_a_hole", "write"),
    Side.REQUESTOR: ("setbacks", "sack"),
}
_ALWAYS = ("write", "post", "arrive", "trim", "nack")  # They are never left out.
_LEFT_OUT = 0.5  # the share of the other kinds of step

_SETBACKS: dict[str, dict[str, Any]] = {
    "trim": {"steps": ["nack"], "reason": "trimmed", "pick": RETRANSMISSION},
    "refusal": {"steps": ["nack"], "reason": "no_resource", "pick": RETRANSMISSION},
    "loss": {"steps": ["lose", "time_out"], "short_timer": True, "pick": RETRANSMISSION},
}
_PROBE_AND_FILL = ("probe", "probe", "all_arrive", "settle")
_OLDEST_IS_THE_HOLE = {"pick": 0, "arrive.pick": -1, "packets": 2, "ev_probe": False}
# The steps, fields and set-up that make each value of a point likely.
_LEADS_TO: dict[str, dict[str, Any]] = {
    "kind=plain": {"immediate": False},
    "kind=immediate": {"immediate": True},
    "history=after_trim": {"steps": ["trim"], "pick": -1},
    "history=duplicate": {"steps": ["duplicate"], "pick": -1, "trimmed": False},
    "history=first": {"pick": -1},
    "mark=none": {"marked": False},
    "mark=ce": {"marked": True},
    "mark=skip": {"marked": True},
    "mark=always_skip": {"steps": ["path_fails"]},
    "plane=first": {"plane": 0},
    "plane=other": {"plane": 1},
    "psn=across_the_wrap": {"first_psn": psn.MODULUS - 1},
    "hole=lost": {"steps": ["lose", *_PROBE_AND_FILL], **_OLDEST_IS_THE_HOLE},
    "hole=trimmed": {"steps": ["trim", *_PROBE_AND_FILL], **_OLDEST_IS_THE_HOLE},
    "opcode=middle": {"packets": 4},
    "opcode=last_imm": {"packets": 2, "immediate": True},
    "opcode=only_imm": {"packets": 1, "immediate": True},
    "fate=trimmed": {"steps": ["trim"]},
    "fate=duplicate": {"steps": ["duplicate"]},
    "fate=invalid": {"steps": ["bad_key"]},
    "order=overtaken_by_a_sack": {"steps": ["old_feedback"], "feedback": "late"},
    "order=overtaken_by_an_ack": {"steps": ["old_feedback", "ack"], "feedback": "late"},
    **{f"{point}={cause}": leads for point in ("first", "second") for cause, leads in _SETBACKS.items()},
}


@dataclass(frozen=True)
class Outline:
    """All that is decided about a story before it is played."""

    opening: Story  # without steps
    aim: str
    kinds: list[str]  # of step, each as many times as it is likely
    favourites: dict[str, Any]  # by field, or by `step.field`


class Steering:
    def __init__(self) -> None:
        self._tries: Counter[str] = Counter()

    def note(self, outline: Outline, bins: set[str]) -> None:
        """A miss counts too, so that a bin which the device cannot reach does not take every story."""
        self._tries.update({outline.aim, *bins})

    def outline(self, opening: Story, random: Random) -> Outline:
        vocabulary = VOCABULARY[opening.role]
        crossings = coverage.crossings_of(random.choice(_GROUPS[opening.role]))
        aim = min(random.sample(list(crossings), len(crossings)), key=self._tries.__getitem__)
        favourites = {
            "first_psn": random.choice(_FIRST_PSNS),
            "short_timer": opening.role is Side.REQUESTOR and random.random() < 0.5,
            **{field: random.choice(each) for step in vocabulary.values() for field, each in step.items()},
        }
        wanted = [name for name in _ALWAYS if name in vocabulary]
        for point, value in crossings[aim].items():
            favourites |= _LEADS_TO.get(f"{point}={value}", {})
            wanted += favourites.pop("steps", [])
        kinds = [
            name
            for name in vocabulary
            for _ in range(wanted.count(name) + (name in wanted or random.random() >= _LEFT_OUT))
        ]
        opening = replace(opening, first_psn=favourites["first_psn"], short_timer=favourites["short_timer"])
        return Outline(opening, aim, kinds, favourites)
