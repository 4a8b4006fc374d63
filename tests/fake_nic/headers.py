"""Headers to build the library with.

OCP's own are not ours to distribute. Where MRC_OCP_HISTORY names no clone to take them from, these are
written from the agent's measurements of them, with padding for the members that it does not use.
"""

from itertools import takewhile

from fake_nic.history import clone, write_real_headers
from mrc_conformance.agents.libmrc import revisions, wanted

NEWEST = "662a150"
# What the agent has as a number or an address, and the library needs by its type.
TYPES = {
    "send_cq": "struct mrc_cq *",
    "recv_cq": "struct mrc_cq *",
    "algorithms": "const char **",
    "algorithm": "const char *",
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


def _member(name, kind, size):
    plain = {wanted.INTEGER: f"uint{8 * size}_t", wanted.POINTER: "void *", wanted.FLOAT: "float"}
    known = TYPES.get(name) or plain.get(kind)
    return f"{known} {name};" if known else f"uint8_t {name}[{size}];"


def _struct(entry, measured):
    kinds = {wanted.name_of(name): kind for name, kind in wanted.STRUCTS[entry].items()}
    lines, groups, end = [f"struct {measured['tag']} {{"], [], 0
    for name, (path, offset, size) in sorted(measured["members"].items(), key=lambda each: each[1][1]):
        *wanted_groups, last = path.split(".")
        shared = len(
            list(takewhile(lambda pair: pair[0] == pair[1], zip(groups, wanted_groups, strict=False)))
        )
        lines += [f"}} {each};" for each in reversed(groups[shared:])]
        lines += ["struct {"] * (len(wanted_groups) - shared)
        lines += [f"char before_{name}[{offset - end}];"] * (offset > end)
        lines.append(_member(last, kinds[name], size))
        groups, end = wanted_groups, offset + size
    lines += [f"}} {each};" for each in reversed(groups)]
    return [*lines, *[f"char after_all[{measured['size'] - end}];"] * (measured["size"] > end), "};"]


def _prototype(name, tags):
    def in_c(kind):
        base = kind.rstrip("*")
        return f"struct {tags.get(base, base)} {kind[len(base) :]}" if base[:4] in ("mrc_", "ibv_") else kind

    result, arguments = wanted.signature(name)
    return f"{in_c(result)} {name.split()[0]}({', '.join(map(in_c, arguments))});"


def write_stand_ins(folder, revision=NEWEST):
    measured = revisions.known()[revision]
    constants, structs = dict(measured["constants"]), measured["structs"]
    lines = ["#pragma once", "#include <infiniband/verbs.h>"]
    lines += [f"struct mrc_{each};" for each in ("comp_channel", "context", "cq", "qp")]
    lines += [f"#define {n}_API_VER(a, b, c) ((a) << 24 | (b) << 16 | (c))" for n in ("MRC", "MRC_CTL")]
    for enum, prefix in ENUMS.items():
        members = [f"{name} = {constants.pop(name)}" for name in list(constants) if name.startswith(prefix)]
        lines += [f"enum {enum} {{ {', '.join(members)} }};"] * bool(members)
    lines += [f"#define {name} {value}u" for name, value in constants.items()]
    lines.append("#pragma pack(push, 1)")
    for entry in (each for each in wanted.STRUCTS if wanted.name_of(each) in structs):
        lines += _struct(entry, structs[wanted.name_of(entry)])
    lines += ["#pragma pack(pop)", "#ifndef BUILDING_THE_LIBRARY"]
    lines += [
        _prototype(each, {name: s["tag"] for name, s in structs.items()}) for each in measured["functions"]
    ]
    called = {each.split()[0] for each in measured["functions"]}
    lines += [f"int {name}(void);" for name in measured["declared"] if name not in called]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mrc.h").write_text("\n".join([*lines, "#endif\n"]))
    (folder / "mrc_ctl.h").write_text("#include <mrc.h>\n")
    return folder


def write_headers(folder, revision=NEWEST):
    return write_real_headers(revision, folder) if clone() else write_stand_ins(folder, revision)
