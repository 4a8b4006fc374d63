"""A QP with its own two CQs, so that even an error completion shows which queue it came from."""

from __future__ import annotations

import ctypes
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mrc_conformance.agents.libmrc import abi
from mrc_conformance.agents.libmrc.abi import C
from mrc_conformance.agents.libmrc.device import Device, gid_of
from mrc_conformance.agents.libmrc.library import CallRefused
from mrc_conformance.device.protocol.schema import Message

_DEPTH = 128  # the most work requests that the device protocol allows on each queue
_HOP_LIMIT = 64
_STATES = {C.IBV_QPS_RTS: "ready", C.IBV_QPS_SQE: "error", C.IBV_QPS_ERR: "error"}
_STATUSES = {
    C.IBV_WC_SUCCESS: "success",
    C.IBV_WC_WR_FLUSH_ERR: "flushed",
    C.IBV_WC_LOC_PROT_ERR: "local_protection_error",
    C.IBV_WC_REM_INV_REQ_ERR: "remote_invalid_request",
    C.IBV_WC_REM_ACCESS_ERR: "remote_access_error",
    C.IBV_WC_REM_OP_ERR: "remote_operation_error",
    C.IBV_WC_RETRY_EXC_ERR: "retry_exceeded",
}


class LibmrcQp:
    def __init__(self, device: Device, domain: int) -> None:
        self._device = device
        self._call = call = device.library.call
        self._cqs: dict[str, int] = {}
        self.handle = 0
        self.connection: Message | None = None
        try:
            for queue in ("send", "receive"):
                self._cqs[queue] = call("mrc_create_cq", device.context, 2 * _DEPTH, None, None, 0)
            attributes = abi.QpInitAttr(
                send_cq=self._cqs["send"],
                recv_cq=self._cqs["receive"],
                cap=abi.QpCap(_DEPTH, _DEPTH, 1, 1),
                sq_sig_all=1,
                pd=domain,
                send_ops_flags=C.IBV_QP_EX_WITH_RDMA_WRITE | C.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
                protocol_version=device.attributes.mrc_protocol_version & C.MRC_PROTOCOL_VERSION_1,
            )
            self.handle = call("mrc_create_qp", device.context, attributes)
            qpn = ctypes.c_uint32()
            call("mrc_get_qpn", self.handle, qpn)
            self.qpn = qpn.value
        except CallRefused:
            with suppress(CallRefused):
                self.destroy()
            raise

    def connect(self, request: Message, dscp: int) -> None:
        """Takes the QP through INIT and RTR to RTS. As in verbs, `_dest` limits are its own as responder."""
        device, verbs, mrc = self._device, abi.VerbsQpAttr(), abi.QpAttr()
        place = device.place_of(request["local_address"])

        verbs.pkey_index = device.pkey_index(place.port, request["p_key"])
        verbs.qp_access_flags = C.IBV_ACCESS_LOCAL_WRITE | C.IBV_ACCESS_REMOTE_WRITE
        given: int = C.MRC_QP_HINT
        for key, bit in (
            ("ev_profile_id", C.MRC_QP_EV_PROFILE_ID),
            ("cc_profile_id", C.MRC_QP_CC_PROFILE_ID),
        ):
            if key in request:
                setattr(mrc.profile, key, request[key])
                given |= bit
        if vendor_cfg := bytes.fromhex(request.get("vendor_cfg", "")):
            mrc.vendor_cfg[: len(vendor_cfg)] = vendor_cfg
            given |= C.MRC_QP_VENDOR_CFG
        lacking = (
            "" if "ev_profile_id" in request else "; if it needs profiles, name them under qp in the profile"
        )
        self._move("INIT", verbs, C.IBV_QP_PKEY_INDEX | C.IBV_QP_ACCESS_FLAGS, mrc, given, lacking)

        route = verbs.ah_attr
        route.is_global, route.port_num = 1, place.port
        route.grh.dgid.raw[:] = gid_of(request["peer_address"])
        route.grh.sgid_index, route.grh.hop_limit, route.grh.traffic_class = (
            place.position,
            _HOP_LIMIT,
            dscp << 2,
        )
        verbs.path_mtu = C.IBV_MTU_256 + (request["pmtu"] // 256).bit_length() - 1
        verbs.dest_qp_num, verbs.rq_psn = request["peer_qpn"], request["receive_psn"]
        mrc.mpr.mpr_dest, mrc.wimm.max_wimm_dest = request["mpr"], request["max_wimm"]
        dynamic = request["peer_dynamic_mpr"] and bool(device.attributes.cap & C.MRC_DEVICE_CAP_DYNAMIC_MPR)
        mrc.cap = (
            C.MRC_QP_CAP_DYNAMIC_MPR * dynamic
            | C.MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED * (not request["peer_trim_nack"])
            | C.MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED * (not request["peer_service_time"])
        )
        path = C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN
        self._move("RTR", verbs, path, mrc, C.MRC_QP_MPR_DEST | C.MRC_QP_MAX_WIMM_DEST | C.MRC_QP_CAP)

        verbs.sq_psn = request["send_psn"]
        mrc.mpr.mpr, mrc.wimm.max_wimm, mrc.timeout = (
            request["peer_mpr"],
            request["peer_max_wimm"],
            request["timeout"],
        )
        mrc.retry.linear_cnt, mrc.retry.exp_cnt = request["linear_retries"], request["exponential_retries"]
        sending = C.MRC_QP_MPR | C.MRC_QP_MAX_WIMM | C.MRC_QP_TIMEOUT | C.MRC_QP_RETRY_CNT
        self._move("RTS", verbs, C.IBV_QP_SQ_PSN, mrc, sending)
        self.connection = request

    def _move(self, state: str, verbs: Any, verbs_mask: int, mrc: Any, mrc_mask: int, hint: str = "") -> None:
        verbs.qp_state = C[f"IBV_QPS_{state}"]
        try:
            self._call("mrc_modify_qp", self.handle, verbs, C.IBV_QP_STATE | verbs_mask, mrc, mrc_mask)
        except CallRefused as failure:
            raise CallRefused(f"on the way to {state}, {failure}{hint}") from None

    def state(self) -> str:
        verbs = abi.VerbsQpAttr()
        self._call("mrc_query_qp", self.handle, verbs, C.IBV_QP_STATE, abi.QpAttr(), 0, abi.QpInitAttr())
        return _STATES.get(verbs.qp_state, "init")

    def post_receive(self, wr_id: int) -> None:
        self._call("mrc_post_recv", self.handle, abi.RecvWr(wr_id), ctypes.c_void_p())

    def post_send(self, opcode: int, request: Message, local_key: int) -> None:
        source = abi.Sge(request["local_address"], request["length"], local_key)
        work = abi.SendWr(request["wr_id"], opcode=opcode, send_flags=C.IBV_SEND_SIGNALED)
        if source.length:  # some devices read an SGE of length 0 as 2 GiB
            work.sg_list, work.num_sge = ctypes.addressof(source), 1
        work.imm_data = socket.htonl(request.get("immediate", 0))
        target = work.wr.atomic if opcode == C.IBV_WR_ATOMIC_FETCH_AND_ADD else work.wr.rdma
        target.remote_addr, target.rkey = request["remote_address"], request["r_key"]
        self._call("mrc_post_send", self.handle, work, ctypes.c_void_p())

    def completions(self) -> Iterator[Message]:
        entries = (abi.Wc * (2 * _DEPTH))()
        for queue, cq in self._cqs.items():
            for entry in entries[: self._call("mrc_poll_cq", cq, len(entries), entries)]:
                status = _STATUSES.get(entry.status, "other_error")
                completion = {"qpn": self.qpn, "queue": queue, "wr_id": entry.wr_id, "status": status}
                if queue == "receive" and status == "success" and entry.wc_flags & C.IBV_WC_WITH_IMM:
                    completion["immediate"] = socket.ntohl(entry.imm_data)
                yield completion

    def destroy(self) -> None:
        if self.handle:
            self._call("mrc_destroy_qp", self.handle)
            self.handle = 0
        while self._cqs:
            self._call("mrc_destroy_cq", self._cqs.popitem()[1])
