"""Every deadline, count, default and undeclared capability that a rule or the tester relies on.

Each is the specification's own bound, or is declared by the device or its profile, or is ours. A finding that
rests on one of ours is inconclusive until `runner.proof` has removed the doubt. `mrc vectors generate` writes
docs/assumptions.md from this list.
"""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Assumption:
    name: str  # as in a finding's `assumes`
    says: str
    source: str = ""  # the passage or the declaration that it follows from; empty for one of ours
    key: str = ""  # the profile key that makes one of ours a declaration
    removal: str = ""  # what the tester does about the doubt, for one of ours

    def __repr__(self) -> str:
        return self.name


SPECIFIED: list[Assumption] = []
DECLARED: list[Assumption] = []
OURS: list[Assumption] = []


def _specified(name: str, source: str, says: str) -> Assumption:
    SPECIFIED.append(Assumption(name, says, source))
    return SPECIFIED[-1]


def _declared(name: str, source: str, says: str) -> Assumption:
    DECLARED.append(Assumption(name, says, source))
    return DECLARED[-1]


def _ours(key: str, says: str, removal: str) -> Assumption:
    OURS.append(Assumption(key.rpartition(".")[2], says, key=key, removal=removal))
    return OURS[-1]


def keys_of(assumptions: Iterable[Assumption]) -> str:
    return " and ".join(each.key for each in assumptions)


# The specification's own bounds

RETRY_BUDGET = _specified(
    "retry_budget",
    "§7.4.2",
    "What is owed with no deadline is overdue after all of the QP's timeouts and retries. "
    "By then a peer has given the connection up.",
)
ACK_TIMEOUT = _specified(
    "ack_timeout",
    "§7.4.1",
    "While packets are outstanding, a requestor acts on feedback before its ACK timer runs out. "
    "After that, the timer would have done the work. A switch holds no frame for that long.",
)
LARGEST_WINDOW = _specified(
    "largest_window",
    "§6.2.3, §7.4.4",
    "Fast loss detection has found a hole once the device's largest PSN window has filled behind it.",
)
RETRY_COUNT = _specified(
    "retry_count",
    "§7.4.2, §9.3.1",
    "A dead path is left within 32 timeouts, which is more than any finite retry count allows.",
)
TIMER_RANGE = _specified(
    "timer_lateness",
    "§7.4.2, reading R17",
    "A timer runs for its nominal wait less 1%, and at most four times as long, as InfiniBand allows. "
    "`timing.timer_lateness` changes the four. Up to three retransmissions before the first timeout are put "
    "down to fast loss detection. A packet that has timed out on every EV may wait for one to recover.",
)
REORDERING = _specified(
    "reordering",
    "§7.4.5",
    "Paths differ by about one round trip, so a packet that is a quarter of one late is not lost. "
    "It is a violation if over half of 16 such packets are sent again, by a device of even latency.",
)
EV_STATISTICS = _specified(
    "ev_statistics",
    "§9.3.1",
    "A sender rotates through its active EVs, so each gets at least half of its fair share, and one that is "
    "skipped at every use gets under 70%. A violation takes a count that chance gives once in 10^12.",
)
TIMESTAMP_CLOCK = _specified(
    "timestamp_clock",
    "§6.2.2.3",
    "A timestamp with tsr 0 counts 128 ns. Each port may have its own clock. The rule forgives 1% of drift, "
    "and a clock that ticks as seldom as every 20 µs.",
)
PROBE_LIFETIME = _specified(
    "probe_lifetime",
    "§7.4.6",
    "A probe that has had no answer for a whole ACK timeout has been given up, and its id may be used again.",
)

# What the device or its profile declares

NSCC = _declared(
    "nscc",
    "the `nscc` capability",
    "The window moves as Table 8-1 says under the tester's CC profile: it grows within 8 round trips, and "
    "shrinks within 480 samples. Settings that the profile lacks have NSCC's defaults.",
)
SACK_THRESHOLD = _declared(
    "sack_threshold",
    "`limits.sack_threshold`",
    "A SACK is owed after this many bytes. If it is not declared, the requirement can pass and cannot warn.",
)
_declared(
    "capabilities",
    "`capabilities` in the greeting",
    "A requirement on an optional feature is judged only if the feature is declared. A device may still use "
    "a feature that it has not declared.",
)
_declared(
    "limits",
    "`limits` in the greeting",
    "The tester keeps to the declared MPR, WriteIMM limit, PMTUs, IP versions and number of EVs. If the "
    "device refuses a profile or a QP all the same, the case tries less or is not exercised.",
)
_declared(
    "switch_configuration",
    "`switch` in the profile",
    "A switch has the routes, trim size and thresholds of its profile. A queue's depth is known to within a "
    "quarter, two frames and `leak_frames`.",
)
LATENCY = _declared(
    "latency_ns",
    "`limits.latency_ns` in the greeting, or `timing.latency_ns`",
    "The device acts on a frame or a call within this time, and within 64 times it behind a queue. The "
    "tester's waits scale to it. A finding rests on it only if the simulator is too slow to wait out the "
    "specification's bound, and the device has not been seen to take longer.",
)
TAP = _declared("tap", "`--tap` of `mrc check`", "A capture holds all of that device's frames, in order.")
EARLIER_PROOF = _declared(
    "earlier_proof",
    "earlier in the same run",
    "The device has already broken this rule when it was given all the time that the specification allows. "
    "The tester does not wait that long again in each case.",
)

# Ours, unless the key is given

SETTLE = _ours(
    "timing.settle_ms",
    "After this much silence, the device has acted on every frame and has sent all that it is going to.",
    "The case runs again. Each pause for a responder's replies is the retry budget. A requestor's pauses "
    "share out the ACK timeout.",
)
REPLY_TIMEOUT = _ours(
    "timing.reply_timeout_ms",
    "A completion, an event, an endpoint response or a packet that is owed comes within this time.",
    "The case runs again, and waits for the retry budget. With packets outstanding it waits until the ACK "
    "timer is about to run out.",
)
CONTROL_DELAY = _ours(
    "timing.control_delay_ms",
    "A control call takes effect within this time of its reply.",
    "The case runs again, and waits for the retry budget between a control call and the next traffic.",
)
SHORT_TIMEOUT = _ours(
    "timing.short_timeout",
    "The device's own latency is small beside the timer that the timer cases set.",
    "The case runs again with a timer up to a thousand times as long.",
)
FAILOVER_TIME = _ours(
    "timing.failover_ms",
    "A requestor leaves a dead path, probes a bad one, or returns to a good one within this time.",
    "The case runs again, and goes on for the retry budget.",
)
FAILOVER_LOSSES = _ours(
    "limits.failover_losses",
    "A requestor leaves an EV within this many timeouts on it.",
    "The case runs again, up to the largest retry count.",
)
LOSS_PACKETS = _ours(
    "limits.loss_packets",
    "A requestor finds a loss once this many later packets are SACKed.",
    "The case runs again, and fills the device's largest window.",
)
_ONLY_BY_DECLARATION = "It cannot be seen from outside, so the finding stays inconclusive."
UNACCOUNTED = _ours(
    "timing.unaccounted_ns",
    "No more than this passes between the wire and the transport, which service time need not cover.",
    _ONLY_BY_DECLARATION,
)
FAST_PATH = _ours(
    "timing.fast_path_ns",
    "On the fast path, a probe's answer or a NACK takes at most this plus four times a SACK's latency.",
    "The quickest of 16 is set against the slowest of 16 SACKs. The specification gives no figure, so a "
    "finding stays inconclusive.",
)
EV_RECOVERY = _ours(
    "limits.ev_recovery_ns",
    "An EV that has been left as bad does not carry data again before the tester has looked.",
    "In virtual time, an EV counts as never left only if it carries data again within 100 µs of each timeout "
    "or report. On real interfaces the finding stays inconclusive.",
)
RCVD_BYTES_WIDTH = _ours(
    "limits.rcvd_bytes_width",
    "The responder keeps all 24 bits of `rcvd_bytes`.",
    "Only a count that a narrower counter would explain rests on it. That stays inconclusive.",
)
MAX_MESSAGE = _ours(
    "limits.max_message",
    "The device takes a message of just over 1 MiB.",
    "Only NAK invalid request for a message over 64 KiB rests on it, since Table 6-14 lets a port limit the "
    "size. That stays inconclusive.",
)
CONTROL_P_KEY = _ours(
    "control_p_key",
    "Control packets carry the QP's P_Key, and no other has been provisioned for them.",
    "It stays inconclusive. So does any silence from a device whose SACKs have another P_Key.",
)
DSCPS = _ours(
    "dscp",
    "A device on real interfaces is configured with the default DSCPs. A model is given them in `hello`.",
    "`mrc doctor` finds the device's. Until the profile has them, the finding stays inconclusive.",
)
_ours(
    "readings.R13",
    "The device expects MSN and RQMSN to start at 1.",
    "If a plain WriteIMM goes wrong before the first case, the tester tries 0, and keeps to what works.",
)
_ours(
    "limits.burst",
    "The test bed carries this many frames between two sentinels.",
    "No finding rests on it. A case in which the test bed drops a frame runs again.",
)

# The specification's bound that replaces each assumption of ours, once the tester has waited or counted up to
# that bound.
BOUNDS = {
    SETTLE: RETRY_BUDGET,
    REPLY_TIMEOUT: RETRY_BUDGET,
    CONTROL_DELAY: RETRY_BUDGET,
    SHORT_TIMEOUT: TIMER_RANGE,
    FAILOVER_TIME: RETRY_BUDGET,
    FAILOVER_LOSSES: RETRY_COUNT,
    LOSS_PACKETS: LARGEST_WINDOW,
}
