"""The binary interface of libibverbs, as far as the agent relies on it. rdma-core keeps it stable.

A class is named for its C struct, and a member for its C member, so that `probe` can check them all.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

STRUCTS: dict[str, Any] = {}
PREFIX_ONLY = {"ibv_mr"}  # the library allocates these, and may add members at the end
_Enum = c_uint


def _group(**members: Any) -> Any:
    return type("group", (ctypes.Structure,), {"_fields_": list(members.items())})


def _union(**members: Any) -> Any:
    return type("group", (ctypes.Union,), {"_fields_": list(members.items())})


def _struct(name: str, /, **members: Any) -> Any:
    STRUCTS[name] = type(name, (ctypes.Structure,), {"_fields_": list(members.items())})
    return STRUCTS[name]


Gid = _union(raw=c_uint8 * 16, **{"global": _group(subnet_prefix=c_uint64, interface_id=c_uint64)})
GidEntry = _struct(
    "ibv_gid_entry", gid=Gid, gid_index=c_uint32, port_num=c_uint32, gid_type=c_uint32, ndev_ifindex=c_uint32
)
# This struct grows with each release of libibverbs, so it is read into a buffer of PORT_ATTR_ROOM bytes.
PortAttr = _struct(
    "ibv_port_attr",
    state=_Enum,
    max_mtu=_Enum,
    active_mtu=_Enum,
    gid_tbl_len=c_int,
    port_cap_flags=c_uint32,
    max_msg_sz=c_uint32,
    bad_pkey_cntr=c_uint32,
    qkey_viol_cntr=c_uint32,
    pkey_tbl_len=c_uint16,
)
PORT_ATTR_ROOM = 512
ROOM = {"ibv_port_attr": PORT_ATTR_ROOM}
Mr = _struct(
    "ibv_mr",
    context=c_void_p,
    pd=c_void_p,
    addr=c_void_p,
    length=c_size_t,
    handle=c_uint32,
    lkey=c_uint32,
    rkey=c_uint32,
)
QpCap = _struct(
    "ibv_qp_cap",
    max_send_wr=c_uint32,
    max_recv_wr=c_uint32,
    max_send_sge=c_uint32,
    max_recv_sge=c_uint32,
    max_inline_data=c_uint32,
)
AhAttr = _struct(
    "ibv_ah_attr",
    grh=_group(dgid=Gid, flow_label=c_uint32, sgid_index=c_uint8, hop_limit=c_uint8, traffic_class=c_uint8),
    dlid=c_uint16,
    sl=c_uint8,
    src_path_bits=c_uint8,
    static_rate=c_uint8,
    is_global=c_uint8,
    port_num=c_uint8,
)
VerbsQpAttr = _struct(
    "ibv_qp_attr",
    qp_state=_Enum,
    cur_qp_state=_Enum,
    path_mtu=_Enum,
    path_mig_state=_Enum,
    qkey=c_uint32,
    rq_psn=c_uint32,
    sq_psn=c_uint32,
    dest_qp_num=c_uint32,
    qp_access_flags=c_uint,
    cap=QpCap,
    ah_attr=AhAttr,
    alt_ah_attr=AhAttr,
    pkey_index=c_uint16,
    alt_pkey_index=c_uint16,
    en_sqd_async_notify=c_uint8,
    sq_draining=c_uint8,
    max_rd_atomic=c_uint8,
    max_dest_rd_atomic=c_uint8,
    min_rnr_timer=c_uint8,
    port_num=c_uint8,
    timeout=c_uint8,
    retry_cnt=c_uint8,
    rnr_retry=c_uint8,
    alt_port_num=c_uint8,
    alt_timeout=c_uint8,
    rate_limit=c_uint32,
)
Sge = _struct("ibv_sge", addr=c_uint64, length=c_uint32, lkey=c_uint32)
RecvWr = _struct("ibv_recv_wr", wr_id=c_uint64, next=c_void_p, sg_list=c_void_p, num_sge=c_int)
SendWr = _struct(
    "ibv_send_wr",
    wr_id=c_uint64,
    next=c_void_p,
    sg_list=c_void_p,
    num_sge=c_int,
    opcode=_Enum,
    send_flags=c_uint,
    imm_data=c_uint32,
    wr=_union(
        rdma=_group(remote_addr=c_uint64, rkey=c_uint32),
        atomic=_group(remote_addr=c_uint64, compare_add=c_uint64, swap=c_uint64, rkey=c_uint32),
    ),
    qp_type=_union(xrc=_group(remote_srqn=c_uint32)),
    bind_mw=_group(
        mw=c_void_p,
        rkey=c_uint32,
        bind_info=_group(mr=c_void_p, addr=c_uint64, length=c_uint64, mw_access_flags=c_uint),
    ),
)
Wc = _struct(
    "ibv_wc",
    wr_id=c_uint64,
    status=_Enum,
    opcode=_Enum,
    vendor_err=c_uint32,
    byte_len=c_uint32,
    imm_data=c_uint32,
    qp_num=c_uint32,
    src_qp=c_uint32,
    wc_flags=c_uint,
    pkey_index=c_uint16,
    slid=c_uint16,
    sl=c_uint8,
    dlid_path_bits=c_uint8,
)


class Verbs(IntEnum):
    """Constants, under their C names."""

    IBV_GID_TYPE_ROCE_V2 = 2
    IBV_PORT_ACTIVE = 4
    IBV_MTU_256 = 1
    IBV_MTU_4096 = 5
    IBV_ACCESS_LOCAL_WRITE = 1
    IBV_ACCESS_REMOTE_WRITE = 2
    IBV_QPS_INIT = 1
    IBV_QPS_RTR = 2
    IBV_QPS_RTS = 3
    IBV_QPS_SQE = 5
    IBV_QPS_ERR = 6
    IBV_QP_STATE = 1 << 0
    IBV_QP_ACCESS_FLAGS = 1 << 3
    IBV_QP_PKEY_INDEX = 1 << 4
    IBV_QP_PORT = 1 << 5
    IBV_QP_AV = 1 << 7
    IBV_QP_PATH_MTU = 1 << 8
    IBV_QP_TIMEOUT = 1 << 9
    IBV_QP_RETRY_CNT = 1 << 10
    IBV_QP_RNR_RETRY = 1 << 11
    IBV_QP_RQ_PSN = 1 << 12
    IBV_QP_SQ_PSN = 1 << 16
    IBV_QP_DEST_QPN = 1 << 20
    IBV_QP_EX_WITH_RDMA_WRITE = 1 << 0
    IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM = 1 << 1
    IBV_WR_RDMA_WRITE = 0
    IBV_WR_RDMA_WRITE_WITH_IMM = 1
    IBV_WR_SEND = 2
    IBV_WR_RDMA_READ = 4
    IBV_WR_ATOMIC_FETCH_AND_ADD = 6
    IBV_SEND_SIGNALED = 1 << 1
    IBV_WC_WITH_IMM = 1 << 1
    IBV_WC_SUCCESS = 0
    IBV_WC_LOC_PROT_ERR = 4
    IBV_WC_WR_FLUSH_ERR = 5
    IBV_WC_REM_INV_REQ_ERR = 9
    IBV_WC_REM_ACCESS_ERR = 10
    IBV_WC_REM_OP_ERR = 11
    IBV_WC_RETRY_EXC_ERR = 12
    IBV_EVENT_QP_FATAL = 1
    IBV_EVENT_QP_REQ_ERR = 2
    IBV_EVENT_QP_ACCESS_ERR = 3


_P = c_void_p
# Each entry gives the type of the result, then the types of the arguments.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "ibv_get_device_list": (_P, _P),
    "ibv_free_device_list": (None, _P),
    "ibv_get_device_name": (c_char_p, _P),
    "ibv_open_device": (_P, _P),
    "ibv_close_device": (c_int, _P),
    "ibv_query_port": (c_int, _P, c_uint8, _P),
    "ibv_query_pkey": (c_int, _P, c_uint8, c_int, _P),
    "_ibv_query_gid_ex": (c_int, _P, c_uint32, c_uint32, _P, c_uint32, c_size_t),
    "ibv_alloc_pd": (_P, _P),
    "ibv_reg_mr": (_P, _P, _P, c_size_t, c_int),
    "ibv_dereg_mr": (c_int, _P),
}
