"""examples/switches/sonic-queue, against stand-ins for sonic-db-cli and lspci."""

import json
import os
import re
import sys

import pytest
import yaml

from helpers import ROOT, execute

SCRIPT = ROOT / "examples/switches/sonic-queue"
PROFILE = yaml.safe_load((ROOT / "examples/switches/sonic.yaml").read_text())
QUEUE = "QUEUE|Ethernet8|1"
BLOCKING = {"type": "DWRR", "weight": "15", "cir": "1", "pir": "1"}
OTHER_CHIP = "01:00.0 Ethernet controller: Mellanox Technologies Device cf90"
CONFIG = {
    "SCHEDULER|gold.1": {"type": "DWRR", "weight": "40"},
    "QUEUE|Ethernet8|0": {"wred_profile": "ecn"},
    QUEUE: {"scheduler": "gold.1", "wred_profile": "ecn"},
    "QUEUE|Ethernet8|2": {"scheduler": "gold.1"},
    "QUEUE|Ethernet80|1": {"scheduler": "gold.1"},
    "QUEUE|Ethernet16|0-2": {"scheduler": "gold.1", "wred_profile": "ecn"},
}
DB_CLI = """\
import fnmatch, json, os, sys

database, command, key, *rest = sys.argv[1:]
assert database == "CONFIG_DB"
if os.environ["FAILING"] == f"{command} {key.split('|')[0]}":
    sys.exit("connection refused")
with open("db.json") as file:
    db = json.load(file)
reply = 1
if command == "keys":
    reply = "\\n".join(fnmatch.filter(db, key))
elif command == "hget":
    reply = db.get(key, {}).get(rest[0], "")
elif command == "hset":
    db.setdefault(key, {}).update(zip(rest[::2], rest[1::2], strict=True))
elif command == "hdel":
    db[key].pop(rest[0], None)
else:
    assert command == "del"
    del db[key]
# SONiC's YANG model lets a queue name only a scheduler that exists.
assert all(f"SCHEDULER|{each['scheduler']}" in db for each in db.values() if "scheduler" in each)
with open("db.json", "w") as file:
    json.dump(db, file)
print(reply)
"""


class Switch:
    def __init__(self, folder):
        self.folder = folder
        (folder / "db.json").write_text(json.dumps(CONFIG))
        (folder / "db.py").write_text(DB_CLI)
        scripts = {"sonic-db-cli": f'exec "{sys.executable}" -IS db.py "$@"', "lspci": 'echo "$CHIP"'}
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    def run(self, *arguments, chip=OTHER_CHIP, failing=""):
        environment = {"PATH": f"{self.folder}:{os.environ['PATH']}", "CHIP": chip, "FAILING": failing}
        return execute([SCRIPT, *arguments], cwd=self.folder, env=os.environ | environment).status

    @property
    def db(self):
        return json.loads((self.folder / "db.json").read_text())

    def scheduler(self, queue):
        return self.db[f"SCHEDULER|{self.db[queue]['scheduler']}"]


@pytest.fixture
def switch(tmp_path):
    return Switch(tmp_path)


@pytest.mark.parametrize(
    ("chip", "meter"),
    [
        (OTHER_CHIP, {}),
        ("01:00.0 Ethernet controller: Broadcom Inc. and subsidiaries Device b990", {}),
        (
            "01:00.0 Ethernet controller: Broadcom Inc. and subsidiaries Device f900",
            {"meter_type": "packets"},
        ),
        ("01:00.0 Ethernet controller: Broadcom Inc. and subsidiaries BCM78900", {"meter_type": "packets"}),
    ],
)
def test_a_held_queue_has_the_scheduler_that_sonics_tests_use(switch, chip, meter):
    assert switch.run("hold", "Ethernet8", 26, chip=chip) == 0
    assert switch.scheduler(QUEUE) == BLOCKING | meter


@pytest.mark.parametrize(("queue", "name"), list(enumerate(PROFILE["switch"]["congestion"]["classes"])))
def test_each_class_is_held_and_put_back_as_it_was_even_if_commands_repeat(switch, queue, name):
    for verb in ("release", "hold", "hold", "release", "release"):
        words = PROFILE["switch"]["congestion"][verb]
        arguments = [word.format(port="Ethernet8", dscp=PROFILE["dscp"][name]) for word in words[3:]]
        assert switch.run(*arguments) == 0
        if verb == "hold":
            assert switch.scheduler(f"QUEUE|Ethernet8|{queue}") == BLOCKING
        else:
            assert switch.db == CONFIG


def test_releasing_one_queue_leaves_another_held(switch):
    assert switch.run("hold", "Ethernet8", 26) == switch.run("hold", "Ethernet80", 26) == 0
    assert switch.run("release", "Ethernet8", 26) == 0
    assert switch.scheduler("QUEUE|Ethernet80|1") == BLOCKING
    assert switch.run("release", "Ethernet80", 26) == 0
    assert switch.db == CONFIG


@pytest.mark.parametrize(
    ("verb", "failing"),
    [
        ("hold", "hget QUEUE"),
        ("hold", "hset SCHEDULER"),
        ("hold", "hset QUEUE"),
        ("release", "hget QUEUE"),
        ("release", "hset QUEUE"),
        ("release", "keys SCHEDULER"),
        ("release", "del SCHEDULER"),
    ],
)
def test_a_failure_is_reported_and_the_next_release_mends_it(switch, verb, failing):
    if verb == "release":
        assert switch.run("hold", "Ethernet8", 26) == 0
    assert switch.run(verb, "Ethernet8", 26, failing=failing) == 1
    assert switch.run("release", "Ethernet8", 26) == 0
    assert switch.db == CONFIG


@pytest.mark.parametrize(
    "line",
    ["", "hold Ethernet8", "stop Ethernet8 26", "hold Ethernet8 48", "hold 2 26", "hold Ethernet16 26"],
)
def test_a_bad_request_or_a_queue_with_no_entry_of_its_own_changes_nothing(switch, line):
    assert switch.run(*line.split()) == 2
    assert switch.db == CONFIG


def test_the_manual_configures_what_the_profile_says():
    page = (ROOT / "docs/switches.md").read_text()
    assert not re.search(r"^config ", page, re.M)  # It needs root.
    switch, ports = PROFILE["switch"], {port["number"]: port for port in PROFILE["ports"]}
    routes = [(route["to"], route["egress"]) for route in switch["routes"]]
    routes += [(group["to"], egress) for group in switch["ecmp"] for egress in group["egresses"]]
    for to, egress in routes:
        assert f"sudo config route add prefix {to}/128 nexthop {ports[egress]['addresses'][0]}\n" in page
    assert f"--size {switch['trimming']['size']} --dscp {PROFILE['dscp']['trimmed']} " in page
