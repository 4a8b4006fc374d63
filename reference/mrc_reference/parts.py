"""The classes that an endpoint is put together from. Any of them can be replaced by a subclass."""

from dataclasses import dataclass

from mrc_reference.acknowledging import AckPolicy, SackPolicy
from mrc_reference.endpoint_ops import EndpointOps
from mrc_reference.feedback import Feedback
from mrc_reference.framing import Framer
from mrc_reference.pipeline import Pipeline
from mrc_reference.requestor import Requestor
from mrc_reference.responder import Responder
from mrc_reference.stash import Stash
from mrc_reference.validation import Validator
from mrc_reference.window import Window


@dataclass(frozen=True)
class Parts:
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
