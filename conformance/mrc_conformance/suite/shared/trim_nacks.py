"""When a responder owes a trim NACK."""

from mrc_conformance.judge.outcome import MET, Outcome, Violation
from mrc_conformance.judge.trackers.arrivals import Arrival, Disposition
from mrc_conformance.judge.trackers.connection import Connection
from mrc_spec import headers
from mrc_spec.checksums import ICRC_SIZE
from mrc_spec.constants import WRITE_OPCODES, NackReason, name_of
from mrc_spec.packets import Trimmed

DEFINED_REASONS = frozenset(NackReason)
TRUE_UDP_LENGTH = headers.UDP.size + headers.BTH.size + headers.NETH.size + ICRC_SIZE


def owes_trim_nack(connection: Connection, arrival: Arrival) -> bool:
    """Returns whether the arrival must get a trim NACK. One with a stale length need not (reading R26)."""
    return is_lone_trimmed_write(connection, arrival) and not has_stale_length(arrival)


def is_lone_trimmed_write(connection: Connection, arrival: Arrival) -> bool:
    """Returns whether the arrival is a trimmed write inside the window of a connection with no error.

    Unless it has been NACKed, no whole copy of it may have been sent.
    """
    return (
        arrival.disposition is Disposition.TRIMMED
        and arrival.packet.bth.opcode in WRITE_OPCODES
        and arrival.sure
        and connection.healthy
        and (arrival.nack_reason is not None or not connection.possible.has(arrival.index))
    )


def has_stale_length(arrival: Arrival) -> bool:
    return isinstance(arrival.packet, Trimmed) and arrival.packet.stale_length


def drew_nack(arrival: Arrival, what: str, *reasons: NackReason) -> Outcome:
    """Checks that the arrival was answered by a NACK with one of those reasons."""
    if arrival.nack_reason in reasons:
        return MET
    reply = "no NACK" if arrival.nack_reason is None else f"NACK {name_of(NackReason, arrival.nack_reason)}"
    expected = f"NACK {' or '.join(reason.name for reason in reasons)} psn {arrival.index:+d}"
    return Violation(f"{arrival} {what}, and drew {reply}", expected)
