"""Generates docs/assumptions.md from the list in `judge.assumptions`."""

from mrc_conformance.judge import assumptions

_INTRODUCTION = """\
# Assumptions

`mrc vectors generate` writes this page. It lists every deadline, count, default and undeclared capability
that a rule or the tester relies on. A finding names those that it rests on:

```json
{"requirement": "MRC-7.5.2-6", "verdict": "fail", "assumes": ["retry_budget"]}
```

A finding fails or warns only if it rests on the specification's bounds and the device's declarations. One
that rests on a default of ours is `inconclusive`, and names the [profile](profiles.md) key that would settle
it.

## How a doubt is removed

1. A case runs with the usual waits, which are short.
2. If a finding depends on one of them, the case runs again with that wait at the specification's bound. In
   virtual time that costs next to nothing. On real interfaces the QP gets one retry, so that its whole
   budget is a few seconds.
3. A finding that shows again is proven. The same rule is not waited out again in later cases.
4. If it does not show again, the device may be slow and lawful. The tester finds the wait that was too short,
   and keeps a longer one for the rest of the run. A finding that no wait explains stays inconclusive.

If a wait would take over `timing.patience_s` of real time, as in a slow simulator, the doubt stays. A key
that the profile gives is a declaration: the tester keeps to it, and fails a device that takes longer.

A capture cannot be run again. `mrc check` [has its own terms](captures.md#where-the-capture-was-taken) for an
overdue reply, and such a finding names `settle_ms` and still fails.
"""


def assumptions_page() -> str:
    lines = [_INTRODUCTION]
    for heading, column, listed in (
        ("The specification's bounds", "From", assumptions.SPECIFIED),
        ("Declared by the device or its profile", "In", assumptions.DECLARED),
    ):
        lines += [f"## {heading}", "", f"| Name | {column} | What is relied on |", "|---|---|---|"]
        lines += [*(f"| `{each.name}` | {each.source} | {each.says} |" for each in listed), ""]
    lines += [
        "## Ours",
        "",
        "In `assumes`, each has the last word of its key for a name.",
        "",
        "| Key | Without the key, the tester assumes | If a finding rests on it |",
        "|---|---|---|",
        *(f"| `{each.key}` | {each.says} | {each.removal} |" for each in assumptions.OURS),
    ]
    return "\n".join(lines) + "\n"
