"""The binary interface of mrc.h, mrc_ctl.h and verbs.h, as far as the agent relies on it.

A class is named for its C struct, and a member for its C member, so that `verify` can check them all.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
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


# libibverbs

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

# mrc.h

_VendorCfg = c_uint8 * 128
DeviceAttr = _struct(
    "mrc_device_attr",
    mrc_protocol_version=c_uint32,
    wimm_attr=_group(max_wimm=c_uint16, max_wimm_dest=c_uint16),
    mpr_attr=_group(max_mpr=c_uint8, mpr_resolution=c_uint8),
    qp_attr=_group(max_qp_hint=c_uint32),
    cap=c_uint32,
)
ContextAttr = _struct("mrc_context_attr", mrc_api_version_used=c_uint32, mrc_vendor_api_version_used=c_uint32)
QpInitAttr = _struct(
    "mrc_qp_init_attr",
    qp_context=c_void_p,
    send_cq=c_void_p,
    recv_cq=c_void_p,
    cap=QpCap,
    sq_sig_all=c_int,
    pd=c_void_p,
    send_ops_flags=c_uint64,
    protocol_version=_Enum,
)
QpAttr = _struct(
    "mrc_qp_attr",
    mpr=_group(mpr=c_uint8, mpr_dest=c_uint8),
    wimm=_group(max_wimm=c_uint16, max_wimm_dest=c_uint16),
    timeout=c_uint8,
    profile=_group(ev_profile_id=c_uint64, cc_profile_id=c_uint64),
    retry=_group(linear_cnt=c_uint8, exp_cnt=c_uint8),
    qp_hint=c_void_p,
    cap=c_uint32,
    vendor_cfg=_VendorCfg,
)
AsyncEvent = _struct("mrc_async_event", element=_union(qp=c_void_p, port_num=c_int), event_type=_Enum)

# mrc_ctl.h

CtlDeviceAttr = _struct(
    "mrc_ctl_device_attr",
    mrc_ctl_protocol_version=c_uint32,
    ev=_group(
        ev_max_fmt_profiles=c_uint32,
        ev_max_profiles=c_uint32,
        ev_max_count=c_uint32,
        ev_free_count=c_uint32,
        ev_max_count_profile=c_uint32,
        ev_count_align=c_uint32,
        ev_max_width=c_uint32,
        ev_fmt_mode_mask=c_uint32,
        ev_mode_mask=c_uint32,
        ev_op_max_entries=c_uint32,
    ),
    cc=_group(cc_max_profiles=c_uint32, algorithms=c_void_p),
    phy_port_mask=c_uint32,
    opt_attr=c_uint32,
)
CtlPortAttr = _struct("mrc_ctl_port_attr", port_admin_state=_Enum)
FormatField = _struct("mrc_ctl_ev_fmt_field", width=c_uint8)
FormatProfileAttr = _struct(
    "mrc_ctl_ev_fmt_profile_attr",
    profile_state=_Enum,
    cur_profile_state=_Enum,
    ev_fmt_mode=_Enum,
    ev_fmt_op=_group(op=_Enum, fmt_fields=c_void_p, fmt_field_count=c_int),
    vendor_cfg=_VendorCfg,
)
Ev = _struct("mrc_ctl_ev", val=c_uint8 * 32, port=c_uint8)
EvField = _struct(
    "mrc_ctl_ev_field", width=c_uint32, init_val=c_uint32, min_val=c_uint32, max_val=c_uint32, mask=c_uint32
)
EvEntry = _struct("mrc_ctl_ev_op_entry", ev=Ev, ev_new=Ev, state=_Enum, flags=c_uint32)
EvProfileAttr = _struct(
    "mrc_ctl_ev_profile_attr",
    profile_state=_Enum,
    cur_profile_state=_Enum,
    ev_mode=_Enum,
    ev_fmt_profile_id=c_uint64,
    ev_count=c_uint32,
    ev_min_active=c_uint32,
    ev_event_mask=c_int,
    ev_op=_group(op=_Enum, entries=c_void_p, entry_count=c_int),
    ev_fields_op=_group(op=_Enum, fields=c_void_p, field_count=c_int),
    vendor_cfg=_VendorCfg,
)
CcProfileAttr = _struct(
    "mrc_ctl_cc_profile_attr",
    profile_state=_Enum,
    cur_profile_state=_Enum,
    algorithm=c_char_p,
    cc_config=c_void_p,
    vendor_cfg=_VendorCfg,
)
NsccConfig = _struct(
    "mrc_ctl_cc_nscc_cfg",
    disable_qa=c_uint8,
    adjust_bytes_threshold=c_uint32,
    adjust_period_threshold=c_uint32,
    base_rtt=c_uint32,
    eta=c_float,
    fi=c_float,
    fi_scale=c_float,
    gamma=c_float,
    max_md_jump=c_float,
    max_cwnd=c_uint32,
    qa_gate=c_uint8,
    qa_threshold=c_uint32,
    target_delay=c_uint32,
)
EvEvent = _struct("mrc_ctl_ev_event", profile_id=c_uint64, ev=Ev, drop_count=c_uint32, state=_Enum)
EndpointRequest = _struct(
    "mrc_ctl_ep_req",
    req_id=c_uint16,
    sgid=Gid,
    dgid=Gid,
    ev_fmt_mode=_Enum,
    req_ev=Ev,
    op=_union(port_status_update=_group(port_status=c_uint32)),
)
EndpointResponse = _struct("mrc_ctl_ep_rsp", req_id=c_uint16, port=c_uint8, rtt=c_uint, adj_svc_time=c_uint8)


class C(IntEnum):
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
    IBV_QP_AV = 1 << 7
    IBV_QP_PATH_MTU = 1 << 8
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

    MRC_PROTOCOL_VERSION_1 = 1 << 0
    MRC_DEVICE_CAP_TRIM_NACK = 1 << 0
    MRC_DEVICE_CAP_DYNAMIC_MPR = 1 << 1
    MRC_DEVICE_CAP_SVC_TIME = 1 << 2
    MRC_QP_MAX_WIMM = 1 << 0
    MRC_QP_MAX_WIMM_DEST = 1 << 1
    MRC_QP_MPR = 1 << 2
    MRC_QP_MPR_DEST = 1 << 3
    MRC_QP_TIMEOUT = 1 << 4
    MRC_QP_EV_PROFILE_ID = 1 << 5
    MRC_QP_CC_PROFILE_ID = 1 << 6
    MRC_QP_HINT = 1 << 7
    MRC_QP_RETRY_CNT = 1 << 8
    MRC_QP_CAP = 1 << 9
    MRC_QP_VENDOR_CFG = 1 << 31
    MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED = 1 << 0
    MRC_QP_CAP_DYNAMIC_MPR = 1 << 1
    MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED = 1 << 2

    MRC_CTL_PROFILE_INIT = 0
    MRC_CTL_PROFILE_OFFLINE = 1
    MRC_CTL_PROFILE_ONLINE = 2
    MRC_CTL_OPT_CAP_EV_EVENT = 1 << 2
    MRC_CTL_OPT_CAP_EV_EXPLICIT_RANGE = 1 << 3
    MRC_CTL_OPT_CAP_EP_OP_EV_PROBE = 1 << 5
    MRC_CTL_PORT_ADMIN_DISABLED = 0
    MRC_CTL_PORT_ADMIN_ENABLED = 1
    MRC_CTL_PORT_ADMIN_STATE = 1 << 0
    MRC_CTL_EV_FMT_MODE_STEV = 1 << 0
    MRC_CTL_EV_FMT_MODE_SRV6 = 1 << 1
    MRC_CTL_EV_FMT_MODE_UDP = 1 << 2
    MRC_CTL_EV_FMT_OP_MODIFY_FIELDS = 0
    MRC_CTL_EV_FMT_PROFILE_STATE = 1 << 0
    MRC_CTL_EV_FMT_PROFILE_CUR_STATE = 1 << 1
    MRC_CTL_EV_FMT_PROFILE_MODE = 1 << 2
    MRC_CTL_EV_FMT_PROFILE_OP = 1 << 3
    MRC_CTL_EV_GOOD = 1 << 0
    MRC_CTL_EV_ASSUMED_BAD = 1 << 1
    MRC_CTL_EV_DENIED = 1 << 2
    MRC_CTL_EV_MODE_AUTO = 1 << 0
    MRC_CTL_EV_MODE_EXP = 1 << 1
    MRC_CTL_EV_MODE_GEN = 1 << 2
    MRC_CTL_EV_OP_REPLACE_EV = 0
    MRC_CTL_EV_OP_MODIFY_EV_STATE = 1
    MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS = 0
    MRC_CTL_EV_PROFILE_STATE = 1 << 0
    MRC_CTL_EV_PROFILE_CUR_STATE = 1 << 1
    MRC_CTL_EV_PROFILE_MODE = 1 << 2
    MRC_CTL_EV_PROFILE_FMT_ID = 1 << 3
    MRC_CTL_EV_PROFILE_COUNT = 1 << 4
    MRC_CTL_EV_PROFILE_MIN_ACTIVE = 1 << 5
    MRC_CTL_EV_PROFILE_EVENT_MASK = 1 << 6
    MRC_CTL_EV_PROFILE_EV_OP = 1 << 7
    MRC_CTL_EV_PROFILE_EV_FIELDS_OP = 1 << 8
    MRC_CTL_CC_PROFILE_STATE = 1 << 0
    MRC_CTL_CC_PROFILE_CUR_STATE = 1 << 1
    MRC_CTL_CC_PROFILE_ALGORITHM = 1 << 2
    MRC_CTL_CC_PROFILE_CONFIG = 1 << 3
    MRC_CTL_EP_OP_EV_PROBE = 0
    MRC_CTL_EP_OP_PORT_STATUS_UPDATE = 1


API_VERSION = 1 << 24 | 1  # 1.0.1
MACROS = {"MRC_API_VER(1, 0, 1)": API_VERSION, "MRC_CTL_API_VER(1, 0, 1)": API_VERSION}
NSCC = b"uet-1.0-nscc"

_P = c_void_p
_PROFILE_CALL = (c_int, _P, c_uint64, _P, c_uint)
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
    "mrc_query_version": (None, _P, _P, _P, _P),
    "mrc_query_device": (c_int, _P, _P, _P),
    "mrc_query_device_ex": (c_int, _P, _P, _P, _P),
    "mrc_create_context": (_P, _P, _P),
    "mrc_create_cq": (_P, _P, c_int, _P, _P, c_int),
    "mrc_poll_cq": (c_int, _P, c_int, _P),
    "mrc_destroy_cq": (c_int, _P),
    "mrc_create_qp": (_P, _P, _P),
    "mrc_get_qpn": (c_int, _P, _P),
    "mrc_modify_qp": (c_int, _P, _P, c_uint, _P, c_uint),
    "mrc_query_qp": (c_int, _P, _P, c_uint, _P, c_uint, _P),
    "mrc_destroy_qp": (c_int, _P),
    "mrc_post_recv": (c_int, _P, _P, _P),
    "mrc_post_send": (c_int, _P, _P, _P),
    "mrc_get_async_event": (c_int, _P, _P),
    "mrc_ack_async_event": (None, _P),
    "mrc_ctl_query_version": (None, _P, _P, _P, _P),
    "mrc_ctl_query_device": (c_int, _P, _P),
    "mrc_ctl_query_device_ex": (c_int, _P, _P, _P, _P),
    "mrc_ctl_query_port": (c_int, _P, c_uint8, _P, c_uint),
    "mrc_ctl_modify_port": (c_int, _P, c_uint8, _P, c_uint),
    "mrc_ctl_query_ev_fmt_profile": _PROFILE_CALL,
    "mrc_ctl_modify_ev_fmt_profile": _PROFILE_CALL,
    "mrc_ctl_query_ev_profile": _PROFILE_CALL,
    "mrc_ctl_modify_ev_profile": _PROFILE_CALL,
    "mrc_ctl_query_cc_profile": _PROFILE_CALL,
    "mrc_ctl_modify_cc_profile": _PROFILE_CALL,
    "mrc_ctl_create_ev_event_cq": (_P, _P, c_int, _P, _P, c_int),
    "mrc_ctl_poll_ev_event": (c_int, _P, c_int, _P),
    "mrc_ctl_ep_batch_send_wait": (c_int, _P, c_uint8, _Enum, _P, c_int, c_uint32, _P, _P),
}
