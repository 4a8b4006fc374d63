"""Two reference endpoints, cabled to each other."""

from mrc_reference.config import Config
from mrc_reference.endpoint import Endpoint
from mrc_spec.device import Link, QpAttributes

ADDRESSES = (bytes([192, 0, 2, 1]), bytes([192, 0, 2, 2]))


def connected_pair(first_psn=0, ports=(1, 2), **attributes):
    """Returns (endpoint, QPN) for the requestor and for the responder."""
    macs = (bytes([2, 0, 0, 0, 0, 1]), bytes([2, 0, 0, 0, 0, 2]))
    ends = [
        Endpoint(
            Config({port: Link(macs[side], macs[1 - side]) for port in ports}, frozenset({ADDRESSES[side]})),
            seed=side,
        )
        for side in (0, 1)
    ]
    qpns = [end.create_qp() for end in ends]
    for side, end in enumerate(ends):
        values = {"pmtu": 256, "receive_psn": first_psn, "send_psn": first_psn} | attributes
        end.connect(qpns[side], QpAttributes(ADDRESSES[side], ADDRESSES[1 - side], qpns[1 - side], **values))
    return zip(ends, qpns, strict=True)
