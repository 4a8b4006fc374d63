"""What the two halves of a connected QP share.

From   When                                           To     Software is told by
INIT   it is connected                                READY
READY  a transport NAK arrives (MRC-6.2.4-1)          ERROR  a completion with the NAK's status
READY  an UNEXP_EVENT NACK arrives (MRC-7.4.4-5)      ERROR  a completion with REMOTE_OPERATION_ERROR
READY  retries run out (MRC-7.4.2-3, MRC-7.4.4-4)     ERROR  a completion with RETRY_EXCEEDED
READY  a posted buffer cannot be read (MRC-6.2.4-4)   ERROR  a completion with LOCAL_PROTECTION_ERROR
READY  its responder sends a transport NAK (§6.3.5)   ERROR  an asynchronous event

Only a READY QP sends or takes packets. In ERROR, all other work completes as FLUSHED.
"""

from collections import deque
from dataclasses import dataclass, field

from mrc_reference.config import Config
from mrc_reference.paths.profiles import Profile
from mrc_spec.device import AsyncEvent, Capability, Completion, QpAttributes, QpState, Queue, Status
from mrc_spec.evs import EvEvent, EvFormat

READY, ERROR = QpState.READY, QpState.ERROR  # Python 3.11 is slow to look these up.


@dataclass(slots=True)
class Notices:
    """What waits for software to poll it."""

    completions: list[Completion] = field(default_factory=list)
    events: list[AsyncEvent] = field(default_factory=list)
    ev_events: list[EvEvent] = field(default_factory=list)


@dataclass(slots=True)
class QueuePair:
    qpn: int
    attributes: QpAttributes
    config: Config
    notices: Notices
    ev_profile: Profile
    state: QpState = QpState.READY
    receives: deque[int] = field(default_factory=deque)  # work request ids

    @property
    def srv6(self) -> bool:
        return self.ev_profile.settings.format is EvFormat.SRV6

    @property
    def dynamic_mpr(self) -> bool:
        return self.attributes.peer_dynamic_mpr and Capability.DYNAMIC_MPR in self.config.capabilities

    @property
    def service_time(self) -> bool:
        return self.attributes.peer_service_time and Capability.SERVICE_TIME in self.config.capabilities

    def complete(self, queue: Queue, wr_id: int, status: Status, immediate: int | None = None) -> None:
        self.notices.completions.append(Completion(self.qpn, queue, wr_id, status, immediate))

    def post_receive(self, wr_id: int) -> None:
        self.receives.append(wr_id)
        if self.state is QpState.ERROR:
            self.enter_error()

    def enter_error(self, event: str | None = None) -> None:
        self.state = QpState.ERROR
        if event:
            self.notices.events.append(AsyncEvent(self.qpn, event))
        while self.receives:
            self.complete(Queue.RECEIVE, self.receives.popleft(), Status.FLUSHED)
