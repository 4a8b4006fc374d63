"""The `mrc` command. Each subcommand's module is imported only when it runs, to keep `--help` quick."""

import argparse
import atexit
import codecs
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from mrc_conformance import __version__
from mrc_conformance.agents.libmrc import settings as libmrc
from mrc_conformance.util.errors import DeviceLost, DeviceRefused, OutputError, UsageError
from mrc_conformance.util.text import one_line

_JUDGING = (
    "run",
    "check",
    "explore",
    "replay",
    "selfcheck",
    "fabric",
    "pair",
    "compare",
    "vectors",
    "report",
    "doctor",
)
_EXIT_STATUS = (
    "exit status: 0 nothing failed, 1 a requirement or the gate failed, "
    "2 bad usage or input, 3 could not judge"
)

_MOST_WORKERS = 256
_SELDOM = 1_000_000


def _add_changes(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--fault", action="append", default=[], metavar="NAME", help="seed a fault in the reference"
    )
    command.add_argument(
        "--variant", action="append", default=[], metavar="NAME", help="use a legal variant of it"
    )


def _workers(text: str) -> int | str:
    if text != "auto" and not (text.isascii() and text.isdigit() and int(text) <= _MOST_WORKERS):
        raise argparse.ArgumentTypeError(f"expected auto, or a number up to {_MOST_WORKERS}")
    return text if text == "auto" else int(text)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:10]) < 10**9):
        raise argparse.ArgumentTypeError("expected a whole number from 1 to 999999999")
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 10**7:
            return float(text)
    raise argparse.ArgumentTypeError("expected a number of seconds, with no unit")


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:6]) <= 0xFFFF and len(text) < 6):
        raise argparse.ArgumentTypeError("expected a UDP port, from 1 to 65535")
    return int(text)


def _address(text: str) -> IPv4Address | IPv6Address:
    try:
        return ip_address(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError("expected an IPv4 or IPv6 address") from None


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--device", type=Path, metavar="PROFILE", help="a device profile, as `mrc init` writes"
    )
    command.add_argument("--agent", metavar="COMMAND", help="a model in lock step, with no profile")
    command.add_argument(
        "--socket", action="store_true", help="the agent is a simulator, and connects to $MRC_SOCKET"
    )
    command.add_argument(
        "--bed", action="append", default=[], metavar="NAME", help="only this one of the profile's beds"
    )


def _add_gate_and_evidence(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--evidence",
        choices=["failures", "all"],
        default="failures",
        help="with all, --out also keeps a frame that met each requirement",
    )
    _add_gate(command)


def _add_gate(command: argparse.ArgumentParser) -> None:
    gate = command.add_argument_group("the gate")
    gate.add_argument(
        "--waivers",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="known failures, with reasons",
    )
    gate.add_argument("--baseline", type=Path, metavar="REPORT", help="fail only on what is worse than in it")
    gate.add_argument("--strict", action="store_true", help="fail on warnings too")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="mrc", description="An unofficial conformance suite for OCP MRC 1.0.", epilog=_EXIT_STATUS
    )
    top.add_argument("--version", action="version", version=f"mrc-conformance {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    run = command("run", "judge a device; with no profile, the built-in reference")
    run.epilog = _EXIT_STATUS
    _add_device(run)
    run.add_argument(
        "-k", dest="keyword", default="", metavar="EXPR", help="only the cases that match, as in pytest"
    )
    run.add_argument("--requirement", action="append", default=[], metavar="ID", help="only the cases for it")
    run.add_argument(
        "--full-matrix", action="store_true", help="each case in every envelope, PMTU and first PSN"
    )
    run.add_argument("--soak", action="store_true", help="add the cases that wrap a counter by traffic alone")
    run.add_argument("--smoke", action="store_true", help="only a short set that is cheapest for its reach")
    run.add_argument("--shard", metavar="K/N", help="only the Kth of N parts that cost about the same")
    run.add_argument("--list", action="store_true", help="list the cases with their cost, and run none")
    run.add_argument("-x", "--exitfirst", action="store_true", help="stop at the first failure")
    _add_changes(run)
    run.add_argument("--seed", type=int, metavar="N", help="for payloads, orders and PSNs (default: 1)")
    run.add_argument(
        "--out", type=Path, metavar="DIR", help="write report.html, the other reports and captures here"
    )
    run.add_argument("--resume", action="store_true", help="finish the partial run in the --out folder")
    run.add_argument("--json", action="store_true", help="print the report alone on stdout")
    run.add_argument(
        "-n",
        dest="workers",
        type=_workers,
        metavar="N",
        help="workers, one to a bed; or auto, as for a whole run of the reference",
    )
    run.add_argument(
        "--tx", action="append", default=[], metavar="SPEC", help="the next bed's worker, as in pytest-xdist"
    )
    run.add_argument("--launcher", help=argparse.SUPPRESS)

    explore = command("explore", "play generated stories to a device, and shrink any that it fails")
    explore.epilog = _EXIT_STATUS
    _add_device(explore)
    _add_changes(explore)
    explore.add_argument("--role", choices=["responder", "requestor"], help="only this one (default: both)")
    budget = explore.add_mutually_exclusive_group()
    budget.add_argument(
        "--time", type=_seconds, default=60, metavar="SECONDS", help="to search (default: 60)"
    )
    budget.add_argument(
        "--stories", type=_count, metavar="N", help="play so many instead, for a run that repeats"
    )
    explore.add_argument(
        "--shrink-time",
        type=_seconds,
        default=30,
        metavar="SECONDS",
        help="for what one story shows (default: 30)",
    )
    explore.add_argument("--keep-going", action="store_true", help="go on after a failure")
    explore.add_argument("--seed", type=int, metavar="N", help="which stories (default: 1)")
    explore.add_argument(
        "--out",
        type=Path,
        default=Path("explored"),
        metavar="DIR",
        help="for the report and stories (default: explored)",
    )
    explore.add_argument("--json", action="store_true", help="print the report alone on stdout")

    replay = command("replay", "play saved stories to a device")
    replay.epilog = _EXIT_STATUS
    replay.add_argument(
        "file", type=Path, metavar="FILE|DIR", help="a story, as `mrc explore` writes, or a folder of them"
    )
    _add_device(replay)
    _add_changes(replay)
    replay.add_argument("--out", type=Path, metavar="DIR", help="write the reports and the capture here")
    replay.add_argument("--json", action="store_true", help="print the report alone on stdout")

    selfcheck = command("selfcheck", "run the suite against its seeded faults and legal variants")
    selfcheck.epilog = (
        "exit status: 0 all as it should be, 1 a fault survived or a variant failed, 2 bad usage"
    )
    selfcheck.add_argument("--fault", action="append", default=[], metavar="NAME", help="only this one")
    selfcheck.add_argument("--variant", action="append", default=[], metavar="NAME", help="only this one")
    selfcheck.add_argument(
        "--combinations", type=_count, metavar="N", help="only so many combinations of variants"
    )
    selfcheck.add_argument(
        "--layers", type=_count, metavar="N", help="only so many draws of the hardware layer"
    )
    selfcheck.add_argument("--mutants", type=_count, metavar="N", help="only so many one-token changes")
    selfcheck.add_argument("--mutant", action="append", default=[], metavar="NAME", help="only this one")
    selfcheck.add_argument(
        "--behind-layers", action="store_true", help="try each --fault behind the layer too"
    )
    selfcheck.add_argument(
        "--rotation", metavar="TEXT", help="every plain fault, and a share of the rest that this text picks"
    )
    selfcheck.add_argument(
        "--thorough", action="store_true", help="give each variant all that `mrc run` would"
    )
    selfcheck.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    selfcheck.add_argument(
        "-n", dest="workers", type=_workers, metavar="N", help="processes (default: one to a core)"
    )
    selfcheck.add_argument("--json", action="store_true", help="print the results alone on stdout")

    check = command("check", "judge the MRC traffic in captures")
    check.epilog = _EXIT_STATUS
    check.add_argument("captures", nargs="+", metavar="CAPTURE", help="pcap or pcapng files, or - for stdin")
    check.add_argument(
        "--tap",
        choices=["middle", "responder", "requestor"],
        default="middle",
        help="whose frames the capture holds, all and in order (default: middle, nobody's)",
    )
    check.add_argument(
        "--at",
        type=_address,
        action="append",
        default=[],
        metavar="ADDRESS",
        help="the tapped device, if it is both requestor and responder",
    )
    check.add_argument("--device", type=Path, metavar="PROFILE", help="adds its DSCPs, limits and timers")
    check.add_argument(
        "--port", type=_port, action="append", metavar="N", help="MRC's UDP port (default: 4971 and 4791)"
    )
    check.add_argument(
        "--truncated-at", type=_count, metavar="N", help="a mirror cut frames to N bytes, and left no sign"
    )
    check.add_argument(
        "-n", type=_count, metavar="N", help="processes (default: one to a core, for large files)"
    )
    check.add_argument("--out", type=Path, metavar="DIR", help="write report.html and the other reports here")
    check.add_argument("--json", action="store_true", help="print the report alone on stdout")

    fabric = command("fabric", "run endpoints across a fabric that fails, and judge every frame")
    fabric.epilog = _EXIT_STATUS
    fabric.add_argument(
        "scenario", nargs="?", metavar="NAME|FILE", help="a scenario; with none, list those built in"
    )
    fabric.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    fabric.add_argument(
        "--single-path", action="store_true", help="pin each QP to one path, and let routes heal slowly"
    )
    fabric.add_argument(
        "--device",
        type=Path,
        action="append",
        default=[],
        metavar="PROFILE",
        help="the device at the next endpoint, from 0",
    )
    for kind in ("fault", "variant"):
        fabric.add_argument(
            f"--{kind}",
            action="append",
            default=[],
            metavar="NAME[@N]",
            help="of the built-in endpoints or switches, or of endpoint N",
        )
    fabric.add_argument("--out", type=Path, metavar="DIR", help="write the reports, captures and plots here")
    fabric.add_argument("--json", action="store_true", help="print the report alone on stdout")
    fabric.add_argument("--launcher", help=argparse.SUPPRESS)

    pair = command("pair", "have two devices write to each other at their own speed, and check every byte")
    pair.epilog = _EXIT_STATUS
    pair.add_argument(
        "--device", type=Path, action="append", default=[], metavar="PROFILE", help="give it twice"
    )
    pair.add_argument("--time", type=_seconds, default=10, metavar="SECONDS", help="(default: 10)")
    pair.add_argument("--qps", type=_count, default=16, metavar="N", help="(default: 16)")
    pair.add_argument(
        "--sizes",
        default="1,100,4K,4097,64K,256K",
        metavar="LIST",
        help="of the messages (default: %(default)s)",
    )
    pair.add_argument(
        "--timeout",
        type=int,
        choices=range(25),
        metavar="N",
        help="the ACK timeout is 1.024 µs times 2 to the N (default: the profiles' short_timeout)",
    )
    pair.add_argument(
        "--nscc",
        type=_count,
        nargs=2,
        metavar=("RTT_NS", "WINDOW"),
        help="use NSCC, with this base RTT and largest window in bytes",
    )
    pair.add_argument("--no-faults", action="store_true", help="leave out the profiles' faults")
    pair.add_argument("--seed", type=int, default=1, metavar="N", help="(default: 1)")
    pair.add_argument("--out", type=Path, metavar="DIR", help="write the reports and plots here")
    pair.add_argument("--json", action="store_true", help="print the report alone on stdout")
    pair.add_argument("--launcher", help=argparse.SUPPRESS)
    pair.set_defaults(evidence="failures")
    _add_gate(pair)

    for each in (run, explore, replay, check, fabric):
        _add_gate_and_evidence(each)

    report = command("report", "check a report's files, set two reports against each other, or merge shards")
    report.epilog = "exit status: 0 whole or no worse, 1 changed or worse, 2 bad usage or input"
    actions = report.add_subparsers(dest="action", required=True, metavar="ACTION")
    verify = actions.add_parser("verify", help="fail if a file was changed or is missing")
    verify.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a run")
    diff = actions.add_parser("diff", help="say what got worse and better")
    for name in ("old", "new"):
        diff.add_argument(name, type=Path, metavar=f"{name.upper()}.json", help="a report, or its folder")
    diff.add_argument("--json", action="store_true")
    merge = actions.add_parser("merge", help="join the shards of a run into one report", epilog=_EXIT_STATUS)
    merge.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="the --out folder of each shard")
    merge.add_argument("--out", type=Path, metavar="DIR", required=True, help="for the whole run's report")
    merge.add_argument("--json", action="store_true", help="print the report alone on stdout")
    _add_gate(merge)

    compare = command("compare", "list the readings on which two devices would fail to work together")
    compare.epilog = (
        "exit status: 0 none, 1 they clash, 2 bad usage or input, 3 the reports do not show enough"
    )
    for name, letter in (("first", "A"), ("second", "B")):
        compare.add_argument(
            name, type=Path, metavar=f"{letter}.json", help="a report of `mrc run`, or its folder"
        )
    compare.add_argument("--json", action="store_true")

    decode = command("decode", "show the frames of a capture")
    decode.add_argument("capture", metavar="CAPTURE", help="a pcap or pcapng file, or - for stdin")
    decode.add_argument(
        "--port", type=int, action="append", metavar="N", help="MRC's UDP port (default: 4971 and 4791)"
    )
    decode.add_argument(
        "--trimmed-dscp", type=int, action="append", metavar="N", help="know trims by DSCP, not length"
    )
    decode.add_argument("--json", action="store_true", help="a JSON object for each frame")

    requirements = command("requirements", "list the requirements, with their cases and seeded faults")
    requirements.add_argument("ids", nargs="*", metavar="ID", help="show these in full")
    requirements.add_argument("--role", choices=["req", "rsp", "any", "sw", "ctl"])
    requirements.add_argument("--readings", action="store_true", help="list the readings instead")
    requirements.add_argument("--json", action="store_true")

    vectors = command("vectors", "write, check or compare the golden vectors")
    vectors.epilog = "exit status: 0 done or the same, 1 they differ or are damaged, 2 bad usage or input"
    actions = vectors.add_subparsers(dest="action", required=True, metavar="ACTION")
    generate = actions.add_parser("generate", help="write them, and say what changed")
    generate.add_argument(
        "--out", type=Path, metavar="DIR", help="(default: this clone's, with the pages and the dissector)"
    )
    verify = actions.add_parser("check", help="fail if they are not what would be generated")
    verify.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="(default: the installed ones)")
    diff = actions.add_parser("diff", help="say which vectors, fields and requirements changed")
    diff.add_argument("old", type=Path, metavar="OLD", help="a folder of vectors")
    diff.add_argument("new", type=Path, metavar="NEW", help="another")
    for each in (generate, verify, requirements, run, check, selfcheck):
        each.add_argument("--spec", type=Path, metavar="DRAFT", help="a draft to lay over MRC 1.0")

    dissector = command("dissector", "write a Wireshark dissector, in Lua")
    dissector.add_argument(
        "file", nargs="?", default="mrc.lua", metavar="FILE", help="or - (default: mrc.lua)"
    )

    init = command("init", "write a device profile to edit")
    init.add_argument(
        "file", nargs="?", default="device.yaml", metavar="FILE", help="or - (default: device.yaml)"
    )
    init.add_argument("--attachment", choices=["interfaces", "process", "builtin"], default="interfaces")
    init.add_argument("--role", choices=["endpoint", "switch"], default="endpoint")
    init.add_argument("--force", action="store_true", help="replace the file if it exists")

    doctor = command("doctor", "check a test bed step by step, and find the readings for its profile")
    doctor.epilog = "exit status: 0 the bed is fit for a run, 2 bad usage or input, 3 it is not"
    _add_device(doctor)
    doctor.add_argument("--json", action="store_true", help="print the results alone on stdout")

    agent = command("agent", "serve the device protocol, on the reference or on a NIC")
    agent.add_argument(
        "--interface", action="append", default=[], metavar="NAME", help="the next port, in real time"
    )
    _add_changes(agent)
    agent.add_argument("--list", action="store_true", help="list the faults and variants")
    agent.add_argument("--schema", action="store_true", help="print the protocol's JSON Schema")
    libmrc.add_arguments(agent)
    agent.add_argument(
        "--bundle", type=Path, metavar="FILE", help="write the NIC's agent as one file, for its host"
    )
    for each in (run, explore, replay, check, fabric, pair, selfcheck, requirements, agent):
        each.add_argument(
            "--extend",
            action="append",
            default=[],
            metavar="PATH|PACKAGE",
            help="load requirements, rules, cases and faults of your own",
        )
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 1 is a verdict, so no error may escape: Python would exit with 1 for it."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # In the C locale, a command that is printed has to give back the bytes that were typed.
            is_ascii = codecs.lookup(stream.encoding).name == "ascii"
            reconfigure(encoding="utf-8" if is_ascii else None, errors="backslashreplace")
    command = None
    try:
        try:
            arguments = _arguments(argv)
            command = arguments.command
            return _run(arguments)
        finally:
            _flush()
    except BrokenPipeError:
        return 3 if command in _JUDGING else 0
    except UsageError as error:
        return _stop(2, str(error))
    except (DeviceLost, DeviceRefused, OutputError) as error:
        return _stop(3, str(error))
    except KeyboardInterrupt as stop:
        return _stop(3, "; ".join(["interrupted", *getattr(stop, "__notes__", ())]))
    except OSError as error:
        return _stop(3, f"{error.filename or 'input or output failed'}: {error.strerror}")
    except MemoryError:
        return _stop(3, "memory ran out")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        from mrc_conformance.judge.extensions import blame

        if own := blame(error):
            return _stop(3, own)
        return _stop(3, f"internal error in the suite ({error!r:.200}); PYTHONDEVMODE=1 shows where")


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    top = parser()
    arguments, strays = top.parse_known_args(argv)
    if strays:
        is_profile = hasattr(arguments, "device") and strays[0].endswith((".yaml", ".yml"))
        hint = "; a profile goes after --device" if is_profile else ""
        top.error(one_line(f"unrecognized arguments: {' '.join(strays)}{hint}"))
    return arguments


def _run(arguments: argparse.Namespace) -> int:
    if sys.stdout is None or sys.stderr is None:
        raise OutputError("stdout or stderr is closed; send it to /dev/null instead")
    if arguments.command in ("check", "fabric", "pair"):
        # Frames make no cycles, and the collector would go over the remembered ones again and again.
        gc.set_threshold(_SELDOM)
        atexit.register(gc.freeze)
    if hasattr(arguments, "extend") and (arguments.extend or getattr(arguments, "spec", None)):
        from mrc_conformance.suite import extended

        extended.adopt(arguments.extend, getattr(arguments, "spec", None))
    status: int = importlib.import_module(f"mrc_conformance.cli.{arguments.command}").main(arguments)
    return status


def _flush() -> None:
    """Raises OSError for stdout. A stream that failed is emptied, or Python would try it again at exit."""
    for stream in filter(None, (sys.stderr, sys.stdout)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            if stream is sys.stdout:
                raise


def _stop(status: int, message: str) -> int:
    with contextlib.suppress(OSError):
        print(one_line(f"mrc: {message}"), file=sys.stderr)
    with contextlib.suppress(OSError):
        _flush()
    return status
