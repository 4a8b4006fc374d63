"""A QP with its own two CQs, so that even an error completion shows which queue it came from."""

from __future__ import annotations

import ctypes
import socket
from collections.abc import Iterator
from contextlib import suppress

from mrc_conformance.agents.libmrc import verbs
from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.verbs import Verbs
from mrc_conformance.device.protocol.schema import Message

_DEPTH = 128  # the most work requests that the device protocol allows on each queue
_STATES = {Verbs.IBV_QPS_RTS: "ready", Verbs.IBV_QPS_SQE: "error", Verbs.IBV_QPS_ERR: "error"}
_STATUSES = {
    Verbs.IBV_WC_SUCCESS: "success",
    Verbs.IBV_WC_WR_FLUSH_ERR: "flushed",
    Verbs.IBV_WC_LOC_PROT_ERR: "local_protection_error",
    Verbs.IBV_WC_REM_INV_REQ_ERR: "remote_invalid_request",
    Verbs.IBV_WC_REM_ACCESS_ERR: "remote_access_error",
    Verbs.IBV_WC_REM_OP_ERR: "remote_operation_error",
    Verbs.IBV_WC_RETRY_EXC_ERR: "retry_exceeded",
}


class LibmrcQp:
    def __init__(self, device: Device, domain: int) -> None:
        self._device = device
        self._call = call = device.library.call
        api = device.library.api
        self._entries = (verbs.Wc * (2 * _DEPTH))()
        self._cqs: dict[str, int] = {}
        self.handle = 0
        self.connection: Message | None = None
        try:
            for queue in ("send", "receive"):
                self._cqs[queue] = call("mrc_create_cq", device.context, 2 * _DEPTH, None, None, 0)
            attributes = api.new(
                "mrc_qp_init_attr",
                send_cq=self._cqs["send"],
                recv_cq=self._cqs["receive"],
                max_send_wr=_DEPTH,
                max_recv_wr=_DEPTH,
                max_send_sge=1,
                max_recv_sge=1,
                sq_sig_all=1,
                pd=domain,
                send_ops_flags=Verbs.IBV_QP_EX_WITH_RDMA_WRITE | Verbs.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
            )
            if api.has("mrc_qp_init_attr.protocol_version"):
                attributes.protocol_version = (
                    device.attributes.mrc_protocol_version & api["MRC_PROTOCOL_VERSION_1"]
                )
            self.handle = call("mrc_create_qp", device.context, attributes)
            qpn = ctypes.c_uint32()
            call("mrc_get_qpn", self.handle, qpn)
            self.qpn = qpn.value
        except CallRefused:
            with suppress(CallRefused):
                self.destroy()
            raise

    def state(self) -> str:
        attributes, api = verbs.VerbsQpAttr(), self._device.library.api
        unused = api.new("mrc_qp_attr"), 0, api.new("mrc_qp_init_attr")
        self._call("mrc_query_qp", self.handle, attributes, Verbs.IBV_QP_STATE, *unused)
        return _STATES.get(attributes.qp_state, "init")

    def post_receive(self, wr_id: int) -> None:
        self._call("mrc_post_recv", self.handle, verbs.RecvWr(wr_id), ctypes.c_void_p())

    def post_send(self, opcode: int, request: Message, local_key: int) -> None:
        source = verbs.Sge(request["local_address"], request["length"], local_key)
        work = verbs.SendWr(request["wr_id"], opcode=opcode, send_flags=Verbs.IBV_SEND_SIGNALED)
        if source.length:  # some devices read an SGE of length 0 as 2 GiB
            work.sg_list, work.num_sge = ctypes.addressof(source), 1
        work.imm_data = socket.htonl(request.get("immediate", 0))
        target = work.wr.atomic if opcode == Verbs.IBV_WR_ATOMIC_FETCH_AND_ADD else work.wr.rdma
        target.remote_addr, target.rkey = request["remote_address"], request["r_key"]
        self._call("mrc_post_send", self.handle, work, ctypes.c_void_p())

    def completions(self) -> Iterator[Message]:
        entries = self._entries
        for queue, cq in self._cqs.items():
            for entry in entries[: self._call("mrc_poll_cq", cq, len(entries), entries)]:
                status = _STATUSES.get(entry.status, "other_error")
                completion = {"qpn": self.qpn, "queue": queue, "wr_id": entry.wr_id, "status": status}
                if queue == "receive" and status == "success" and entry.wc_flags & Verbs.IBV_WC_WITH_IMM:
                    completion["immediate"] = socket.ntohl(entry.imm_data)
                yield completion

    def destroy(self) -> None:
        if self.handle:
            self._call("mrc_destroy_qp", self.handle)
            self.handle = 0
        while self._cqs:
            self._call("mrc_destroy_cq", self._cqs.popitem()[1])
