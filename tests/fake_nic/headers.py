"""Headers to build the library with.

OCP's own are not ours to distribute. Where MRC_OCP_HEADERS does not name a copy, these are written from the
agent's structs; `--verify-abi` on the real ones is what ties those to the standard.
"""

import ctypes
import os
from pathlib import Path

from mrc_conformance.agents.libmrc import abi

SCALARS = {"B": "uint8_t", "H": "uint16_t", "I": "uint32_t", "L": "uint64_t", "i": "int", "f": "float"}
SCALARS |= {"P": "void *", "z": "const char *"}
# What ctypes has as a number or an address, and the library needs by name.
TYPES = {
    "send_cq": "struct mrc_cq *",
    "recv_cq": "struct mrc_cq *",
    "algorithms": "const char **",
    "fmt_fields": "struct mrc_ctl_ev_fmt_field *",
    "entries": "struct mrc_ctl_ev_op_entry *",
    "fields": "struct mrc_ctl_ev_field *",
    "profile_state": "enum mrc_ctl_profile_state",
    "cur_profile_state": "enum mrc_ctl_profile_state",
    "sgid": "union ibv_gid",
    "dgid": "union ibv_gid",
}
ENUMS = {
    "mrc_ctl_profile_state": "MRC_CTL_PROFILE_",
    "mrc_ctl_ev_fmt_mode": "MRC_CTL_EV_FMT_MODE_",
    "mrc_ctl_ep_op_type": "MRC_CTL_EP_OP_",
}


def _member(name, kind):
    if name in TYPES:
        return f"{TYPES[name]} {name};"
    if issubclass(kind, ctypes.Array):
        return f"{SCALARS[kind._type_._type_]} {name}[{kind._length_}];"
    if kind.__name__ in abi.STRUCTS:
        return f"struct {kind.__name__} {name};"
    if hasattr(kind, "_fields_"):
        return f"{'union' if issubclass(kind, ctypes.Union) else 'struct'} {_body(kind)} {name};"
    return f"{SCALARS[kind._type_]} {name};"


def _body(kind):
    return "{\n" + "\n".join(_member(*field) for field in kind._fields_) + "\n}"


def write_headers(folder):
    constants = {name: int(value) for name, value in abi.C.__members__.items() if name.startswith("MRC")}
    lines = ["#pragma once", "#include <infiniband/verbs.h>", "struct mrc_comp_channel;"]
    lines += [f"#define {n}_API_VER(a, b, c) ((a) << 24 | (b) << 16 | (c))" for n in ("MRC", "MRC_CTL")]
    for enum, prefix in ENUMS.items():
        members = [f"{name} = {constants.pop(name)}" for name in list(constants) if name.startswith(prefix)]
        lines.append(f"enum {enum} {{ {', '.join(members)} }};")
    lines += [f"#define {name} {value}u" for name, value in constants.items()]
    lines += [f"struct {name} {_body(kind)};" for name, kind in abi.STRUCTS.items() if name.startswith("mrc")]
    lines.append("#ifndef BUILDING_THE_LIBRARY")
    for name, kinds in abi.FUNCTIONS.items():
        result, *arguments = (SCALARS[kind._type_] if kind else "void" for kind in kinds)
        lines += [f"{result} {name}({', '.join(arguments)});"] * name.startswith("mrc")
    folder.mkdir(exist_ok=True)
    (folder / "mrc.h").write_text("\n".join([*lines, "#endif\n"]))
    (folder / "mrc_ctl.h").write_text("#include <mrc.h>\n")
    return folder


def ocp_headers():
    return Path(os.environ["MRC_OCP_HEADERS"]) if os.environ.get("MRC_OCP_HEADERS") else None
