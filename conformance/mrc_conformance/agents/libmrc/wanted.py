"""What the agent uses of mrc.h and mrc_ctl.h, by name. Only a revision's own headers say where it lies.

OCP has moved and renamed much without changing the API's version. A name with bars between its forms is
looked up in that order, and the agent calls it by the last word of the first form.
"""

from __future__ import annotations

# The kinds of member. A number stands for that many bytes.
INTEGER, POINTER, FLOAT = "integer", "pointer", "float"
_GID, _EV, _VENDOR_CFG = 16, 32, 128
OPTIONAL = "?"  # in front of a member that a struct is still of use without


def _members(integers: str = "", pointers: str = "", **others: str | int) -> dict[str, str | int]:
    return {**dict.fromkeys(integers.split(), INTEGER), **dict.fromkeys(pointers.split(), POINTER), **others}


OF_MRC_H: dict[str, dict[str, str | int]] = {
    "mrc_device_attr|mrc_attr": _members(
        "mrc_protocol_version|mrc_version wimm_attr.max_wimm wimm_attr.max_wimm_dest mpr_attr.max_mpr "
        "mpr_attr.mpr_resolution ?cap"
    ),
    "mrc_context_attr": _members("mrc_api_version_used"),
    "mrc_qp_init_attr": _members(
        "cap.max_send_wr cap.max_recv_wr cap.max_send_sge cap.max_recv_sge sq_sig_all send_ops_flags "
        "?protocol_version|mrc_version",
        "send_cq recv_cq pd",
    ),
    "mrc_qp_attr": {
        **_members(
            "mpr.mpr mpr.mpr_dest wimm.max_wimm wimm.max_wimm_dest timeout "
            "profile.ev_profile_id|ev_profile_id ?profile.cc_profile_id ?retry.linear_cnt ?retry.exp_cnt "
            "?cap ?version ?qp_state"
        ),
        "?vendor_cfg": _VENDOR_CFG,
    },
    "mrc_async_event": _members("event_type", "element.qp"),
}
_STATES = "profile_state cur_profile_state"
OF_THE_CONTROLLER: dict[str, dict[str, str | int]] = {
    "mrc_ctl_device_attr": _members(
        "ev.ev_max_fmt_profiles ev.ev_max_profiles ev.ev_count_align ev.ev_max_width ev.ev_fmt_mode_mask "
        "ev.ev_mode_mask ev.ev_op_max_entries cc.cc_max_profiles phy_port_mask opt_attr",
        "cc.algorithms",
    ),
    "mrc_ctl_port_attr": _members("port_admin_state"),
    "mrc_ctl_ev_fmt_field": _members("width"),
    "mrc_ctl_ev_fmt_profile_attr": _members(
        f"{_STATES} ev_fmt_mode ev_fmt_op.op ev_fmt_op.fmt_field_count", "ev_fmt_op.fmt_fields"
    ),
    "mrc_ctl_ev_field": _members("width init_val min_val max_val mask"),
    "mrc_ctl_ev_op_entry": {
        **_members("state ev.port ev_new_port|ev_new.port"),
        "ev.val": _EV,
        "ev_new_val|ev_new.val": _EV,
    },
    "mrc_ctl_ev_profile_attr": _members(
        f"{_STATES} ev_mode ev_fmt_profile_id ev_count ev_min_active ev_event_mask ev_op.op "
        "ev_op.entry_count fields_op|ev_fields_op.op ev_fields_op.field_count",
        "ev_op.entries ev_fields_op.fields",
    ),
    "mrc_ctl_cc_profile_attr": _members(_STATES, "algorithm cc_config"),
    "mrc_ctl_cc_nscc_cfg": {
        **_members(
            "disable_qa adjust_bytes_threshold adjust_period_threshold base_rtt max_cwnd qa_gate "
            "qa_threshold target_delay"
        ),
        **dict.fromkeys(("eta", "fi", "fi_scale", "gamma", "max_md_jump"), FLOAT),
    },
    "mrc_ctl_ev_event": {**_members("profile_id ev.port drop_count ?state"), "ev.val": _EV},
    "mrc_ctl_ep_req": {
        **_members("req_id ev_fmt_mode req_ev.port op.port_status_update.port_status", sgid=_GID, dgid=_GID),
        "req_ev.val": _EV,
    },
    "mrc_ctl_ep_rsp": _members("req_id"),
}
# The controller of August 2025, of which the agent uses only an automatic EV profile
OF_THE_EARLY_CONTROLLER: dict[str, dict[str, str | int]] = {
    "mrc_ctl_attr": _members("ev.ev_max_profiles"),
    "mrc_ctl_ev_profile": _members("ev_profile_id ev_mode"),
}
STRUCTS = {**OF_MRC_H, **OF_THE_CONTROLLER, **OF_THE_EARLY_CONTROLLER}


def _with_prefix(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


ESSENTIAL_CONSTANTS = [
    "MRC_API_VER_USED",
    "MRC_PROTOCOL_VERSION_1|MRC_VERSION_1",
    "MRC_QP_EV_PROFILE_ID|MRC_EV_PROFILE_ID|MRC_EV_PROFILE",
    *_with_prefix("MRC_QP_", "MAX_WIMM MAX_WIMM_DEST MPR MPR_DEST TIMEOUT"),
]
CONTROLLER_CONSTANTS = [
    *_with_prefix("MRC_CTL_PROFILE_", "INIT OFFLINE ONLINE"),
    *_with_prefix("MRC_CTL_OPT_CAP_", "EV_EVENT EV_EXPLICIT_RANGE EP_OP_EV_PROBE"),
    *_with_prefix("MRC_CTL_PORT_ADMIN_", "DISABLED ENABLED STATE"),
    *_with_prefix("MRC_CTL_EV_FMT_", "MODE_STEV MODE_SRV6 MODE_UDP OP_MODIFY_FIELDS"),
    *_with_prefix("MRC_CTL_EV_FMT_PROFILE_", "STATE CUR_STATE MODE OP"),
    *_with_prefix("MRC_CTL_EV_", "GOOD ASSUMED_BAD DENIED MODE_AUTO MODE_EXP MODE_GEN"),
    *_with_prefix("MRC_CTL_EV_", "OP_REPLACE_EV OP_MODIFY_EV_STATE FIELDS_OP_MODIFY_FIELDS"),
    *_with_prefix("MRC_CTL_EV_PROFILE_", "STATE CUR_STATE MODE FMT_ID COUNT MIN_ACTIVE EVENT_MASK"),
    *_with_prefix("MRC_CTL_EV_PROFILE_", "EV_OP EV_FIELDS_OP"),
    *_with_prefix("MRC_CTL_CC_PROFILE_", "STATE CUR_STATE ALGORITHM CONFIG"),
    *_with_prefix("MRC_CTL_EP_OP_", "EV_PROBE PORT_STATUS_UPDATE"),
]
CONSTANTS = [
    *ESSENTIAL_CONSTANTS,
    "MRC_CTL_API_VER_USED",
    "MRC_QP_CC_PROFILE_ID|MRC_CC_PROFILE_ID|MRC_CC_PROFILE",
    "MRC_QP_PROTOCOL_VERSION|MRC_QP_VERSION",
    "MRC_QP_DYNAMIC_MPR_DEST|MRC_QP_DYNAMIC_MPR",
    *_with_prefix("MRC_QP_", "HINT RETRY_CNT CAP VENDOR_CFG"),
    *_with_prefix("MRC_QP_CAP_", "TRIM_NACK_DEST_UNSUPPORTED DYNAMIC_MPR SVC_TIME_DEST_UNSUPPORTED"),
    *_with_prefix("MRC_DEVICE_CAP_", "TRIM_NACK DYNAMIC_MPR SVC_TIME"),
    *CONTROLLER_CONSTANTS,
]

_VERSIONS = "void (uint32_t*, uint32_t*, uint32_t*, uint32_t*)"
_NEW_CQ = "mrc_cq* (mrc_context*, int, void*, mrc_comp_channel*, int)"
ESSENTIAL_FUNCTIONS = {
    "mrc_query_device": "int (ibv_context*, mrc_device_attr*, int*)",
    "mrc_create_context": "mrc_context* (ibv_context*, mrc_context_attr*)",
    "mrc_create_cq": _NEW_CQ,
    "mrc_poll_cq": "int (mrc_cq*, int, ibv_wc*)",
    "mrc_destroy_cq": "int (mrc_cq*)",
    "mrc_create_qp": "mrc_qp* (mrc_context*, mrc_qp_init_attr*)",
    "mrc_get_qpn": "int (mrc_qp*, uint32_t*)",
    "mrc_modify_qp": "int (mrc_qp*, ibv_qp_attr*, int, mrc_qp_attr*, int)",
    "mrc_query_qp": "int (mrc_qp*, ibv_qp_attr*, int, mrc_qp_attr*, int, mrc_qp_init_attr*)",
    "mrc_destroy_qp": "int (mrc_qp*)",
}
# A word after the function's name tells one of its forms from another.
FUNCTIONS = {
    **ESSENTIAL_FUNCTIONS,
    "mrc_query_version": _VERSIONS,
    "mrc_query_device_ex": "int (ibv_context*, mrc_context*, mrc_device_attr*, int*)",
    "mrc_post_recv": "int (mrc_qp*, ibv_recv_wr*, ibv_recv_wr**)",
    "mrc_post_send": "int (mrc_qp*, ibv_send_wr*, ibv_send_wr**)",
    "mrc_get_async_event": "int (mrc_context*, mrc_async_event*)",
    "mrc_ack_async_event": "void (mrc_async_event*)",
    "mrc_ctl_query_version": _VERSIONS,
    "mrc_ctl_query_device": "int (ibv_context*, mrc_ctl_device_attr*)",
    "mrc_ctl_query_device_ex": "int (ibv_context*, mrc_context*, mrc_ctl_device_attr*, int*)",
    **{
        f"mrc_ctl_{verb}_{kind}": f"int (mrc_context*, int, mrc_ctl_{kind}_attr*, int)"
        for verb in ("query", "modify")
        for kind in ("port", "ev_fmt_profile", "ev_profile", "cc_profile")
    },
    "mrc_ctl_create_ev_event_cq": _NEW_CQ,
    "mrc_ctl_poll_ev_event": "int (mrc_cq*, int, mrc_ctl_ev_event*)",
    "mrc_ctl_ep_batch_send_wait": (
        "int (mrc_context*, int, int, mrc_ctl_ep_req*, int, int, mrc_ctl_ep_rsp*, int*)"
    ),
    "mrc_ctl_query_device early": "int (ibv_context*, mrc_ctl_attr*)",
    "mrc_ctl_query_ev_profile early": "int (mrc_context*, int, mrc_ctl_ev_profile*)",
    "mrc_ctl_modify_ev_profile early": "int (mrc_context*, mrc_ctl_ev_profile*)",
    "mrc_ctl_destroy_ev_profile early": "int (mrc_context*, int)",
}

NVIDIAS_EARLIER = "mrc_create_ev_array"
# Only some revisions have each of these, so they show whether a library and a set of headers belong together.
TELLING_FUNCTIONS = (
    *(NVIDIAS_EARLIER, "mrc_query_version", "mrc_query_device_ex", "mrc_create_qp_group", "mrc_query_gid"),
    *("mrc_query_ev_profile", "mrc_query_qp_profile", "mrc_ctl_ev_gen_fields_set", "mrc_ctl_probe_ev"),
    *("mrc_ctl_destroy_ev_profile", "mrc_ctl_modify_cc_profile", "mrc_ctl_modify_ev_state"),
    *("mrc_ctl_modify_ev_field_widths", "mrc_ctl_modify_ev_fmt_profile", "mrc_ctl_modify_port"),
    "mrc_ctl_ep_batch_send_wait",
)


def forms(entry: str) -> list[str]:
    return entry.lstrip(OPTIONAL).split("|")


def name_of(entry: str) -> str:
    return forms(entry)[0].rpartition(".")[2]


def signature(function: str) -> tuple[str, list[str]]:
    """Returns the type of a function's result, and those of its arguments."""
    result, _, arguments = FUNCTIONS[function].rstrip(")").partition(" (")
    return result, arguments.split(", ")
