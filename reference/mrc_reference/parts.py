"""The classes that an endpoint is put together from. Any of them can be replaced by a subclass."""

from dataclasses import dataclass

from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.endpoint_ops import EndpointOps
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.memory import Memory
from mrc_reference.paths.planes import Planes
from mrc_reference.paths.profiles import Profile
from mrc_reference.paths.selection import Selector
from mrc_reference.pipeline import Pipeline
from mrc_reference.policy.loss_detection import LossDetector
from mrc_reference.policy.probing import Prober
from mrc_reference.responder import Responder
from mrc_reference.sending.builder import Builder
from mrc_reference.sending.in_flight import InFlight
from mrc_reference.sending.nscc import Nscc
from mrc_reference.sending.reader import Reader
from mrc_reference.sending.requestor import Requestor
from mrc_reference.sending.retry import Retry
from mrc_reference.sending.round_trip import RoundTrip
from mrc_reference.sending.scheduler import Scheduler
from mrc_reference.sending.scoreboard import Scoreboard
from mrc_reference.sending.send_queue import SendQueue
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_reference.window import Window


@dataclass(frozen=True)
class Parts:
    memory: type[Memory] = Memory
    framer: type[Framer] = Framer
    pipeline: type[Pipeline] = Pipeline
    validator: type[Validator] = Validator
    endpoint_ops: type[EndpointOps] = EndpointOps
    window: type[Window] = Window
    stash: type[Stash] = Stash
    sack_policy: type[SackPolicy] = SackPolicy
    ack_policy: type[AckPolicy] = AckPolicy
    feedback: type[Feedback] = Feedback
    responder: type[Responder] = Responder
    requestor: type[Requestor] = Requestor
    planes: type[Planes] = Planes
    ev_profile: type[Profile] = Profile
    selector: type[Selector] = Selector
    prober: type[Prober] = Prober
    send_queue: type[SendQueue] = SendQueue
    scoreboard: type[Scoreboard] = Scoreboard
    retry: type[Retry] = Retry
    loss_detector: type[LossDetector] = LossDetector
    round_trip: type[RoundTrip] = RoundTrip
    in_flight: type[InFlight] = InFlight
    nscc: type[Nscc] = Nscc
    builder: type[Builder] = Builder
    reader: type[Reader] = Reader
    scheduler: type[Scheduler] = Scheduler
