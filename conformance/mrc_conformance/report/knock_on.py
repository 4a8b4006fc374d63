"""Tables of which requirement's failure can cause another's. `causes` applies them to a run's findings.

A requirement that is listed nowhere stands alone: it neither explains another nor is explained.
"""


def _ids(text: str) -> tuple[str, ...]:
    return tuple(f"MRC-{each}" for each in text.split())


# The requirements in a row check the same field or mechanism, so one fault can violate any of them, in any
# case. If the evidence cannot tell them apart, the earlier one is named as the cause.
SUBJECTS = [
    _ids(row)
    for row in (
        # Responder
        "6.3.5-2 6.2.2.2-5",  # access checks
        "6.3.2-2 6.3-2 6.3.2-3",  # completions
        "7.5-3 7.5-2 7.5.2.2-1 7.5.2.2-5 7.5.2.2-2",  # the receive window
        "7.5.2.2-4 7.5.2.1-1 7.5.2.1-2",  # which packet a SACK is for
        "7.5.3-3 7.5.3-5 7.5.3-4",  # trim NACKs
        "7.5.3-2 7.4.4-7",  # other NACKs
        "7.4.4-10 7.5.5.6-3 7.5.5.8-4 7.5.5.8-5 7.3-4",  # returned timestamps
        # Requestor
        "6.2.2.2-1 6.2.2-2",  # segmentation
        "6.2.4-1 6.2.4-2 6.2.4-4 7.4.4-5",  # errors
        "7.5.5.8-2 6.2.2.3-1 6.2.2.3-2",  # timestamps
        "7.4.1-2 7.4.1-1 6.2.3-1 7.4.2-1 7.4.2-2 7.4.2-3",  # timers
        "7.5.3-8 7.4.4-3 7.4.4-8",  # NACKs
        "7.4.4-11 7.5.4-4 7.5.4-5",  # the send window
        "8.3.1-1 8.2-5 8.2-3 8.2-4 8.2-1 8.2-2 8.2-7",  # the congestion window
        "9.3.5-1 7.4.3-1 9.1-1 9.4.2-1 9.2-1 7.4.3-2 9.3.5-2 9.4.3-1",  # EVs in packets
        "9.3.1-8 9.3.2.1-1 9.3.1-9 10.2.2-1",  # inactive EVs
        # Switch
        "7.5.3-13 7.5.3-10",  # the trim size
    )
]

# Each key partly restates the requirements listed for it. It is their consequence if it was violated in the
# same cases.
RESTATES = {
    _ids(name)[0]: _ids(others)
    for name, others in {
        "6.2.2-1": "7.5.5.4-1",
        "6.3-3": "6.3.1-4 7.5.2-6 7.5.3-3 7.5.3-2",
        "7.4.4-6": "7.5.3-8 7.4.4-3 7.4.4-5",
        "7.4.6-7": "7.5-2 7.5.2.2-1 7.5.2.1-1",
        "7.4.4-11": "10.1.2.2-1",
        "7.5.2-7": "7.5.4-1 10.1.2.2-1",
        "7.5.4-1": "10.1.2.2-1",
        "7.5.5-2": "7.5.5.7-1",
        "7.5.5.8-1": "7.5.5.8-3 7.5.5.8-4 7.5.5.8-5",
        "10.1.2.2-1": "7.5.4-1 7.4.4-11",
    }.items()
}

# Violating a key misleads the tester about the requirements listed for it, and about no others.
MISLEADS = {
    _ids(name)[0]: _ids(others)
    for name, others in {
        "6.2.2.1-3": "9.3.2.1-1",
        "6.2.2.2-2": "6.5.1-1",
        "7.4.3-1": "9.3.1-9",
        "7.4.4-1": "7.5.5.1-2 7.5.3-8 7.4.4-3 7.4.4-6 7.4.4-8",
        "9.3.5-1": "9.3.1-9",
    }.items()
}

# Each key is a special case of the requirements listed for it. It is the cause if they were violated in no
# other case. A finding's `symptom_of` expresses the same relation.
NARROWS = {"MRC-6.2.2.2-5": _ids("6.3.5-2"), "MRC-7.4.6-7": RESTATES["MRC-7.4.6-7"]}

# A device that cannot handle one of these set-ups fails many cases that use it, and only a few of them name
# the real cause.
SET_UPS = {
    "MRC-7.5-1": {"wrap"},
    "MRC-9.3.5.1-1": {"srv6", "srv6_srh"},
    "MRC-9.3.5.1-2": {"srv6_decapsulated"},
}

# After one of these is violated, the two ends disagree about which packets were accepted, or the connection
# stalls or ends.
DISRUPTIVE = _ids(
    # A frame that its peer cannot use
    "6.2.2-1 6.2.2.1-2 6.2.2.1-4 9.3.1-8 9.3.2.1-1 "
    # A packet that is wrongly dropped, refused or accepted
    "6.3.5-6 6.3.3-1 6.2.3-3 9.3.5.1-1 9.3.5.1-2 7.5-1 6.3-1 6.3.1-2 6.3.1-3 6.3.1-1 6.3.1-6 6.3.1-5 7.5-4 "
    "7.5.3-1 6.5.1-1 6.3.5-2 6.2.2.2-5 6.3.5-1 6.3.5-3 6.3.5-4 6.3.5-5 6.3.3-2 7.5.5.3-2 7.3-3 "
    # Feedback that is misread, and work that stops
    "7.2.1-1 6.2.4-3 7.4.6-4 7.5.3-8 8.3.1-2 6.2.1-1"
)

# These compare the device with the tester's model of the connection, so any disruption can violate them.
DEPENDENT = frozenset(
    _ids(
        # The replies that a responder owes
        "6.3.1-3 6.3.1-4 6.3.1-5 6.3.1-6 6.3-3 6.3-1 6.3.1-2 7.5-1 7.5.2-1 7.5.2-2 7.5.2-3 7.5.2-4 7.5.2-6 "
        "7.4.6-1 7.5.3-2 7.5.3-3 7.5.3-4 7.5.3-5 7.5.3-11 7.4.4-7 6.2.3-3 9.3.5.1-1 9.3.5.1-2 "
        "6.2.2.2-5 6.3.5-1 6.3.5-2 6.3.5-3 6.3.5-4 6.3.5-5 6.3.5-6 6.3.3-1 6.3.3-2 "
        # What a responder reports, places and completes
        "7.5-2 7.5-3 7.5.2.2-1 7.5.2.2-3 7.5.2.2-5 7.5.2-7 7.5.5-1 7.5.5.4-2 7.4.6-7 "
        "6.3.2-1 6.3.2-2 6.3.2-3 6.3.2-4 6.3-2 7.5.3-1 "
        # What a requestor sends for each PSN
        "6.5.1-1 6.2.2-2 6.2.2.2-1 6.2.2.2-2 6.2.2.2-3 6.2.2.2-4 6.2.2.2-6 6.2.2.4-1 6.2.2.4-2 "
        "7.4.4-12 7.5.2-5 "
        # The retransmissions, completions and other reactions that a requestor owes
        "6.2.1-1 6.2.3-1 6.2.4-1 7.2.1-2 7.4.4-3 7.4.4-6 7.4.4-8 7.4.6-4 7.5.3-8 7.5.3-9 7.5.5.3-2 "
        "7.5.4-4 7.5.4-5 8.3-2 9.3.1-9 9.3.2.1-1"
    )
)


def share_a_subject(one: str, other: str) -> bool:
    return any(one in row and other in row for row in SUBJECTS)


def may_bring_on(cause: str, effect: str) -> bool:
    """Whether violating `cause` can explain a violation of `effect` in the same case."""
    listed = cause in RESTATES.get(effect, ()) or effect in MISLEADS.get(cause, ())
    return listed or (cause in DISRUPTIVE and effect in DEPENDENT)


def has_effects(requirement: str) -> bool:
    """Whether a fault here can show in far more cases under another requirement than under its own."""
    return requirement in DISRUPTIVE or requirement in MISLEADS


def precedence(requirement: str) -> int:
    """Returns a rank for breaking ties between causes. The lowest is named."""
    if requirement in DISRUPTIVE:
        return DISRUPTIVE.index(requirement) - len(DISRUPTIVE)
    return min((row.index(requirement) for row in SUBJECTS if requirement in row), default=0)
