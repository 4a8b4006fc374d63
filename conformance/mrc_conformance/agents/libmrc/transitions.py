"""Takes a QP through INIT and RTR to RTS.

The headers list IBV_QP_PORT and the verbs retry counts as not supported. Yet OCP's own benchmark, the NCCL
plugin, the verbs shim and MSCCL++ all pass them, and rdma-core requires them. So each step is first made as
those programs make it, and then with less if the library refuses.
"""

from __future__ import annotations

import errno
from collections.abc import Sequence
from itertools import product
from typing import Any

from mrc_conformance.agents.libmrc import verbs
from mrc_conformance.agents.libmrc.api import Api, CallRefused
from mrc_conformance.agents.libmrc.device import Device, gid_of
from mrc_conformance.agents.libmrc.library import Failure
from mrc_conformance.agents.libmrc.verbs import Verbs
from mrc_conformance.device.protocol.schema import Message

_HOP_LIMIT = 64
_MOST_VERBS_RETRIES = 7
_VERBS_RETRIES = Verbs.IBV_QP_RETRY_CNT | Verbs.IBV_QP_RNR_RETRY
_ABOUT_THE_MASK = (errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSYS, errno.EPERM, 0)


class Connector:
    def __init__(self, device: Device, dscp: int, service_level: int) -> None:
        self._device, self._api = device, device.library.api
        self._dscp, self._service_level = dscp, service_level
        self._accepted: dict[str, tuple[int, int]] = {}  # by state, the doubtful bits that the library took
        self.dest_is_the_peer = False  # how the library reads mpr_dest and max_wimm_dest

    def connect(self, qp: int, request: Message) -> None:
        attributes, mrc = verbs.VerbsQpAttr(), self._api.new("mrc_qp_attr")
        own, peers = (request["mpr"], request["max_wimm"]), (request["peer_mpr"], request["peer_max_wimm"])
        mrc.mpr_dest, mrc.max_wimm_dest = peers if self.dest_is_the_peer else own
        mrc.mpr, mrc.max_wimm = own if self.dest_is_the_peer else peers
        for step in (self._to_init, self._to_rtr, self._to_rts):
            step(qp, request, attributes, mrc)

    def _to_init(self, qp: int, request: Message, attributes: Any, mrc: Any) -> None:
        api, port = self._api, self._device.place_of(request["local_address"]).port
        attributes.port_num, attributes.pkey_index = port, self._device.pkey_index(port, request["p_key"])
        attributes.qp_access_flags = Verbs.IBV_ACCESS_LOCAL_WRITE | Verbs.IBV_ACCESS_REMOTE_WRITE
        values: dict[str, object] = {
            key: request[key] for key in ("ev_profile_id", "cc_profile_id") if key in request
        }
        if vendor_cfg := bytes.fromhex(request.get("vendor_cfg", "")):
            values["vendor_cfg"] = vendor_cfg
        for key, value in values.items():
            if not api.has(f"mrc_qp_attr.{key}", f"MRC_QP_{key.upper()}"):
                raise CallRefused(f"a QP has no {key} in {api.source}")
            api.put(mrc, key, value)
        masks = (
            Verbs.IBV_QP_PKEY_INDEX | Verbs.IBV_QP_ACCESS_FLAGS,
            api.bits("MRC_QP_", *map(str.upper, values)),
        )
        # The headers require a hint, which may be NULL. MSCCL++ gives none.
        doubtful = list(product((Verbs.IBV_QP_PORT, 0), (_bit(api, "MRC_QP_HINT"), 0)))
        try:
            self._move(qp, "INIT", attributes, mrc, masks, doubtful)
        except CallRefused as refusal:
            hint = (
                ""
                if "ev_profile_id" in request
                else "; if it needs profiles, name them under qp in the profile"
            )
            raise CallRefused(f"{refusal}{hint}") from None

    def _to_rtr(self, qp: int, request: Message, attributes: Any, mrc: Any) -> None:
        api, place, route = self._api, self._device.place_of(request["local_address"]), attributes.ah_attr
        route.is_global, route.port_num, route.sl = 1, place.port, self._service_level
        route.grh.dgid.raw[:] = gid_of(request["peer_address"])
        route.grh.sgid_index, route.grh.hop_limit = place.position, _HOP_LIMIT
        route.grh.traffic_class = self._dscp << 2
        attributes.path_mtu = Verbs.IBV_MTU_256 + (request["pmtu"] // 256).bit_length() - 1
        attributes.dest_qp_num, attributes.rq_psn = request["peer_qpn"], request["receive_psn"]
        given = api.bits("MRC_QP_", "MPR_DEST", "MAX_WIMM_DEST")
        if api.has("mrc_qp_attr.version", "MRC_QP_PROTOCOL_VERSION"):
            mrc.version, given = api["MRC_PROTOCOL_VERSION_1"], given | api["MRC_QP_PROTOCOL_VERSION"]
        if api.negotiates:
            is_dynamic = (
                request["peer_dynamic_mpr"]
                and self._device.attributes.cap & api["MRC_DEVICE_CAP_DYNAMIC_MPR"]
            )
            mrc.cap = (
                api["MRC_QP_CAP_DYNAMIC_MPR"] * bool(is_dynamic)
                | api["MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED"] * (not request["peer_trim_nack"])
                | api["MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED"] * (not request["peer_service_time"])
            )
            given |= api["MRC_QP_CAP"]
        path = Verbs.IBV_QP_AV | Verbs.IBV_QP_PATH_MTU | Verbs.IBV_QP_DEST_QPN | Verbs.IBV_QP_RQ_PSN
        # Earlier revisions require a switch for dynamic MPR here. It stays off.
        self._move(
            qp, "RTR", attributes, mrc, (path, given), [(0, _bit(api, "MRC_QP_DYNAMIC_MPR_DEST")), (0, 0)]
        )

    def _to_rts(self, qp: int, request: Message, attributes: Any, mrc: Any) -> None:
        api, linear, exponential = self._api, request["linear_retries"], request["exponential_retries"]
        attributes.sq_psn, mrc.timeout = request["send_psn"], request["timeout"]
        # The timeout of verbs counts 4.096 µs, and 0 there means none.
        attributes.timeout = max(request["timeout"] - 2, 1)
        attributes.retry_cnt = min(linear + exponential, _MOST_VERBS_RETRIES)
        attributes.rnr_retry = _MOST_VERBS_RETRIES
        given = api.bits("MRC_QP_", "MPR", "MAX_WIMM", "TIMEOUT")
        if api.sets_retries:
            mrc.linear_cnt, mrc.exp_cnt, given = linear, exponential, given | api["MRC_QP_RETRY_CNT"]
        doubtful = [(_VERBS_RETRIES | Verbs.IBV_QP_TIMEOUT, 0), (_VERBS_RETRIES, 0), (0, 0)]
        self._move(qp, "RTS", attributes, mrc, (Verbs.IBV_QP_SQ_PSN, given), doubtful)

    def _move(
        self,
        qp: int,
        state: str,
        attributes: Any,
        mrc: Any,
        masks: tuple[int, int],
        doubtful: Sequence[tuple[int, int]],
    ) -> None:
        """Tries the masks with each pair of `doubtful` bits in turn. A refused call changes nothing."""
        attributes.qp_state, failures = Verbs[f"IBV_QPS_{state}"], []
        for extra in [self._accepted[state]] if state in self._accepted else dict.fromkeys(doubtful):
            verbs_mask, mrc_mask = Verbs.IBV_QP_STATE | masks[0] | extra[0], masks[1] | extra[1]
            try:
                self._device.library.call("mrc_modify_qp", qp, attributes, verbs_mask, mrc, mrc_mask)
            except Failure as failure:
                failures.append(failure)
                if failure.number not in _ABOUT_THE_MASK:
                    break
            else:
                self._accepted[state] = extra
                return
        raise CallRefused(f"on the way to {state}, {failures[-1]}")


def _bit(api: Api, name: str) -> int:
    return api[name] if api.has(name) else 0
