"""What a device's API offers and refuses: the seeded faults."""

from dataclasses import replace
from typing import Any

from mrc_conformance.suite.mutations import configured_fault, fault
from mrc_reference.config import Refused
from mrc_reference.controller import Controller
from mrc_reference.endpoint import Endpoint
from mrc_reference.endpoint_ops import EndpointOps
from mrc_reference.queue_pair import QueuePair
from mrc_reference.responder import Responder
from mrc_reference.sending.scoreboard import Scoreboard
from mrc_reference.sending.send_queue import SendQueue
from mrc_spec.device import Capability, EndpointOrder, QpAttributes
from mrc_spec.evs import EvFormat

configured_fault("small-limits", "MRC-11.1-1", "The largest MPR is 4.", max_mpr=4)


@fault("dynamic-mpr-one-sided", "MRC-10.1.2.2-1")
class DynamicMprOneSided(Responder):
    """The MPR changes, and is advertised, though the peer has no dynamic MPR."""

    def resize_window(self, mpr: int) -> None:
        self.qp.attributes = replace(self.qp.attributes, peer_dynamic_mpr=True)
        super().resize_window(mpr)


@fault("own-mpr-as-send-window", "MRC-10.1.2.2-1")
class OwnMprAsSendWindow(Scoreboard):
    """The requestor keeps to its own responder's MPR."""

    def __init__(self, qp: QueuePair) -> None:
        super().__init__(qp)
        self.mpr = max(qp.attributes.mpr, qp.attributes.peer_mpr)


@fault("read-accepted", "MRC-10.2.1-1")
class ReadAccepted(SendQueue):
    """A Read can be posted."""

    def supports(self, operation: str) -> bool:
        return operation in ("write", "read")


@fault("declared-nscc-refused", "MRC-10.2.1-2")
class DeclaredNsccRefused(Endpoint):
    """The device reports NSCC, and takes no CC profile."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        lacking = replace(self.config, capabilities=self.config.capabilities - {Capability.NSCC})
        self.controller = Controller(lacking, self._parts.ev_profile, self._spraying)


class _KeepsCcProfiles(Controller):
    def destroy_cc_profile(self, profile_id: int) -> None:
        raise Refused("the profile is in use")


@fault("cc-profiles-never-freed", "MRC-10.2.1-2")
class CcProfilesNeverFreed(Endpoint):
    """It refuses to destroy a CC profile, even one that no QP has used."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.controller = _KeepsCcProfiles(self.config, self._parts.ev_profile, self._spraying)


@fault("declared-structured-evs-refused", "MRC-10.2.1-2")
class DeclaredStructuredEvsRefused(Endpoint):
    """It declares structured EVs, and connects no QP that has them."""

    def connect(self, qpn: int, attributes: QpAttributes) -> None:
        if self.controller.ev_profile(attributes.ev_profile_id).settings.format is EvFormat.STRUCTURED:
            raise Refused("the EV profile is not supported")
        super().connect(qpn, attributes)


@fault("declared-endpoint-requests-refused", "MRC-10.2.1-2")
class DeclaredEndpointRequestsRefused(EndpointOps):
    """It declares EV probes and port status updates, and refuses to send either."""

    def order(self, order: EndpointOrder) -> None:
        raise Refused("the operation is not supported")
