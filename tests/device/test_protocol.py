import json
import os
import re
import signal
import subprocess

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import MRC, ROOT, mrc
from mrc_conformance.agents.libmrc.agent import LibmrcAgent
from mrc_conformance.agents.reference.live import LiveAgent
from mrc_conformance.agents.reference.lock_step import LockStepAgent
from mrc_conformance.device.protocol.schema import ProtocolError, check, schema
from mrc_spec.device import QpState, Queue, Refusal, Setting, Status

PAGE = (ROOT / "docs/device-protocol.md").read_text()
DEFINITIONS = schema()["$defs"]
OPERATIONS = {name.removesuffix(".request") for name in DEFINITIONS if name.endswith(".request")}
DIALOGUE = [json.loads(line[2:]) for line in PAGE.splitlines() if line[:3] in ("> {", "< {")]
odd_values = st.sampled_from(
    [None, True, -1, 0, 4, 1 << 24, 1 << 64, "", "abc", "0g", "00 11", [], [1], {}, [{}]]
)


def fits(value, definition):
    return jsonschema.Draft202012Validator({"$defs": DEFINITIONS, "$ref": f"#/$defs/{definition}"}).is_valid(
        value
    )


def property_names(rule):
    own = rule.get("properties", {})
    nested = [*own.values(), *([rule["items"]] if "items" in rule else [])]
    return {*own, *(name for member in nested for name in property_names(member))}


def test_the_schema_is_one():
    jsonschema.Draft202012Validator.check_schema(json.loads(mrc("agent", "--schema").stdout))


def test_schema_agents_and_page_name_the_same_things():
    served = {
        name[3:]
        for agent in (LockStepAgent, LiveAgent, LibmrcAgent)
        for name in dir(agent)
        if name.startswith("op_")
    }
    assert served == OPERATIONS
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    keys = {name for rule in DEFINITIONS.values() for name in property_names(rule)}
    values = {member for kind in (QpState, Queue, Refusal, Setting, Status) for member in kind}
    assert (OPERATIONS | keys | values) - documented == set()
    assert all(
        json.dumps(list(kind)) in json.dumps(DEFINITIONS)
        for kind in (QpState, Queue, Refusal, Setting, Status)
    )


def test_the_pages_dialogue_is_what_the_agent_says():
    requests, replies = DIALOGUE[::2], DIALOGUE[1::2]
    said = mrc("agent", input="".join(f"{json.dumps(request)}\n" for request in requests)).stdout
    assert [json.loads(line) for line in said.splitlines()] == replies
    for request, reply in zip(requests, replies, strict=True):
        assert fits(request, f"{request['op']}.request")
        assert fits(reply["result"], f"{request['op']}.result")


@given(st.data(), st.integers(0, len(DIALOGUE) // 2 - 1), st.booleans())
def test_our_checker_agrees_with_jsonschema(data, turn, is_request):
    request, reply = json.loads(json.dumps(DIALOGUE[2 * turn : 2 * turn + 2]))
    message = holder = request if is_request else reply["result"]
    definition = f"{request['op']}.{'request' if is_request else 'result'}"
    while holder:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if isinstance(holder[key], dict | list) and data.draw(st.booleans()):
            holder = holder[key]
            continue
        if data.draw(st.booleans()):
            holder[key] = data.draw(odd_values)
        else:
            del holder[key]
        break
    if fits(message, definition):
        check(message, definition)
    else:
        with pytest.raises(ProtocolError):
            check(message, definition)


def test_the_agent_answers_bad_requests_and_goes_on():
    lines = [
        "nonsense",
        "[]",
        '{"id": 1, "op": "poll"}',
        '{"id": 2, "op": "dance"}',
        '{"id": 3, "op": "hello"}',
    ]
    result = mrc(
        "agent",
        input="\n".join([*lines, json.dumps(DIALOGUE[0]), '{"id": 9, "op": "query_qp", "qpn": 5}', ""]),
    )
    assert ["error" in json.loads(line) for line in result.stdout.splitlines()] == [True] * 5 + [False, True]
    assert result.status == 0


def test_a_long_reply_is_whole_though_the_agent_is_stopped_while_it_writes():
    memory = {"r_key": DIALOGUE[7]["result"]["r_key"], "offset": 0, "length": 200_000}
    requests = [*DIALOGUE[:6:2], DIALOGUE[6] | {"length": 200_000}, {"id": 5, "op": "read_memory", **memory}]
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        [*MRC, "agent"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=unbuffered
    ) as agent:
        agent.stdin.write("".join(f"{json.dumps(each)}\n" for each in requests).encode())
        agent.stdin.close()
        for _ in requests[:-1]:
            agent.stdout.readline()
        start = agent.stdout.read(1)
        agent.send_signal(signal.SIGSTOP)
        os.waitpid(agent.pid, os.WUNTRACED)
        agent.send_signal(signal.SIGCONT)
        assert len(json.loads(start + agent.stdout.read())["result"]["data"]) == 400_000
