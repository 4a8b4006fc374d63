"""Rules that a packet which the responder must not take has no effect on SACKs, memory or completions."""

from mrc_conformance.judge.needs import ONLY_IN_A_RUN, Needs
from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.registry import rule
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.observations import CompletionSeen, Placement, SackSeen


def _latest_untaken(seen: SackSeen, disposition: Disposition) -> Arrival | None:
    """Returns the latest arrival with that disposition whose PSN no valid packet has carried."""
    connection = seen.connection
    for arrival in reversed(connection.not_taken):
        if arrival.disposition is disposition and not connection.possible.has(arrival.index):
            return arrival
    return None


def _could_explain_the_excess(seen: SackSeen) -> bool:
    """Returns False if ooo_count is too high even with every untaken packet counted."""
    connection = seen.connection
    excess = seen.sack.cc_state.ooo_count - connection.possible.count_above(seen.cack)
    untaken = {each.index for each in connection.not_taken if not connection.possible.has(each.index)}
    return connection.context.is_a_run or excess <= len(untaken)


def is_not_counted(
    requirement: str,
    disposition: Disposition,
    description: str,
    *,
    exercises: bool,
    capture: Needs = ONLY_IN_A_RUN,
) -> None:
    """Registers the rule that SACKs do not report a packet with this disposition as received.

    Unless `exercises` is set, it can fail the requirement but cannot pass it.
    """

    @rule(requirement, SackSeen, capture=capture)
    def not_counted(seen: SackSeen) -> Outcome:
        """A packet of the kind that the requirement describes must not be counted as received.

        The rule fails if a later SACK reports more than can have arrived, in cack_psn, the bitmap, ooo_count
        or rcvd_bytes. It holds back once a valid packet with the same PSN has been sent.
        """
        may_pass = exercises and seen.trigger and seen.trigger.epoch
        if not (seen.overclaims or may_pass) or (untaken := _latest_untaken(seen, disposition)) is None:
            return None
        if seen.overclaims and _could_explain_the_excess(seen):
            message = f"frame {untaken.number} {description}, yet a SACK now reports more than has arrived"
            return Violation(message, f"no trace of frame {untaken.number}", symptom_of=seen.overclaims)
        return MET if exercises and seen.trigger and seen.trigger.epoch > untaken.epoch else None


def leaves_memory_and_queues_alone(requirement: str, disposition: Disposition, description: str) -> None:
    """Registers the rules that a packet with this disposition is not placed and completes no receive."""

    @rule(requirement, Placement)
    def not_placed(seen: Placement) -> Outcome:
        """The payload of a packet of the kind that the requirement describes must not reach memory.

        The rule holds back where a valid packet has put the same bytes there. It passes only once a later
        SACK has also shown that the packet was not counted as received.
        """
        if seen.arrival.disposition is not disposition:
            return None
        if seen.placed:
            return Violation(
                f"{seen.arrival} {description}, yet its payload is in memory", "memory unchanged"
            )
        return MET if seen.arrival.shown_harmless else None

    @rule(requirement, CompletionSeen)
    def not_completed(seen: CompletionSeen) -> Outcome:
        """A packet of the kind that the requirement describes must not complete a receive.

        The rule fails if a completion has that packet's immediate value. It holds back if a valid WriteIMM
        that is still to complete, or any later packet, carried the same value.
        """
        if seen.source and seen.source.disposition is disposition:
            return Violation(f"{seen.source} {description}, yet it completed a receive", "no completion")
        return None
