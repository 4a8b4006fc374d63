"""Holds a bench to its own greeting.

The device protocol ignores a name that it does not know, so that later releases can add some. The kit is of
the tester's release, so to it such a name is a typing mistake, which would leave requirements unjudged.
"""

from collections.abc import Collection, Iterable

from mrc_conformance.device.protocol.schema import Message, schema
from mrc_conformance.util.text import suggestion
from mrc_spec.device import Capability, Hook, Part, Setting

_ALWAYS = ("create_qp", "connect_qp", "query_qp", "destroy_qp")
_FOR_A_PART = {
    Part.MEMORY: ("register_memory", "deregister_memory"),
    Part.COMPLETIONS: ("post_receive", "poll"),
}


class BenchError(Exception):
    """The bench, and not the design, is at fault."""


def _check_the_names(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise BenchError(f"{what} has the unknown name {name!r}{suggestion(name, known)}")


def check_the_greeting(greeting: Message, agent: object) -> None:
    keys = schema()["$defs"]["hello.result"]["properties"]
    _check_the_names("its result", greeting, keys)
    _check_the_names("limits", greeting["limits"], keys["limits"]["properties"])
    for key, kind in (("capabilities", Capability), ("hooks", Hook), ("lacks", Part), ("settings", Setting)):
        _check_the_names(key, greeting.get(key, ()), [each.value for each in kind])
    needed = [op for part, ops in _FOR_A_PART.items() if part not in greeting.get("lacks", ()) for op in ops]
    needed += ["post_write"] * (Capability.REQUESTOR in greeting["capabilities"])
    if missing := [op for op in (*_ALWAYS, *needed) if not hasattr(agent, f"op_{op}")]:
        hint = "" if missing[0] in _ALWAYS else "; write it, or name what the design `lacks`"
        raise BenchError(f"{type(agent).__name__} has no method op_{missing[0]}{hint}")
