"""The load of `mrc pair`, between two NICs that are only queues and byte arrays."""

from collections import deque
from random import Random

import pytest

from mrc_conformance.device.protocol.load import GUARD, MOST_ERRORS, Load, Plan
from mrc_conformance.device.protocol.schema import check

SIZES = [0, 1, 100, 4097]
QPNS = [5, 6]


class Nic:
    refusals = (KeyError,)

    def __init__(self):
        self.regions, self.writes, self.completions = [], deque(), []
        self.receives = {qpn: deque() for qpn in QPNS}

    def op_register_memory(self, request):
        self.regions.append(bytearray(request["length"]))
        return {"r_key": len(self.regions) - 1, "address": 0}

    def op_fill_memory(self, request):
        self.write_bytes(request["r_key"], 0, bytes([request["byte"]]) * len(self.regions[request["r_key"]]))

    def read_bytes(self, key, offset, length):
        return bytes(self.regions[key][offset : offset + length])

    def write_bytes(self, key, offset, data):
        assert offset + len(data) <= len(self.regions[key])
        self.regions[key][offset : offset + len(data)] = data

    def op_post_receive(self, request):
        self.receives[request["qpn"]].append(request["wr_id"])

    def op_post_write(self, request):
        self.writes.append(
            request | {"data": self.read_bytes(0, request["local_address"], request["length"])}
        )

    def op_poll(self, request):
        polled, self.completions = self.completions, []
        return {"completions": polled}

    def deliver(self, peer, spoil=lambda write: None):
        while self.writes:
            spoil(write := self.writes.popleft())
            peer.write_bytes(write["r_key"], write["remote_address"], write["data"])
            done = {"qpn": write["qpn"], "status": write.get("status", "success")}
            self.completions.append(done | {"queue": "send", "wr_id": write["wr_id"]})
            if "immediate" in write:
                wr_id = peer.receives[write["qpn"]].popleft()
                peer.completions.append(
                    done
                    | {
                        "queue": "receive",
                        "status": "success",
                        "wr_id": wr_id,
                        "immediate": write["immediate"],
                    }
                )


class Pair:
    def __init__(self):
        self.nics = [Nic(), Nic()]
        shared = {
            "qpns": QPNS,
            "seed": 7,
            "sizes": SIZES,
            "depth": 4,
            "interval_ns": 10**6,
            "stall_ns": 10**12,
        }
        self.loads = [Load(nic, shared | {"side": side}) for side, nic in enumerate(self.nics)]
        for side, load in enumerate(self.loads):
            load.start(self.loads[1 - side].rings)

    def run(self, rounds, spoil=lambda write: None):
        """Only side 0's writes are spoiled. Returns both sides' progress."""
        for _ in range(rounds):
            for load in self.loads:
                load.turn()
            self.nics[0].deliver(self.nics[1], spoil)
            self.nics[1].deliver(self.nics[0])
        progress = [load.progress() for load in self.loads]
        for each in progress:
            check(each, "query_load.result")
        return progress


def test_the_plan_is_as_the_protocol_describes_it():
    """Two vendors' agents of different releases must agree on it."""
    plan = Plan(7, SIZES, 4)
    assert (plan.pool[:4].hex(), len(plan.pool), plan.ring_length) == (
        "71f4685e",
        4097 + 65536,
        8 * (4097 + 64),
    )
    assert [tuple(each) for number in (8, 15) for each in plan.pieces(3, number)] == [
        (59045, 3997, 100, 8),
        (61372, 29127, 2048, None),
        (63420, 31175, 2049, 15),
    ]


def test_a_slot_is_never_written_before_it_was_checked_however_unevenly_the_sides_run():
    pair, random = Pair(), Random(1)
    for _ in range(3000):
        side = random.random() < 0.8
        pair.loads[side].turn()
        pair.nics[side].deliver(pair.nics[1 - side])
    for load in pair.loads:
        load.stop_posting()
    first, second = pair.run(2)
    assert first["error_counts"] == second["error_counts"] == {}
    for ours, theirs in zip(first["qps"], second["qps"], strict=True):
        assert ours["posted"] == ours["completed"] == theirs["checked"] > 1000


def at_one_message(**changes):
    def spoil(write):
        if (write["qpn"], write.get("immediate")) == (QPNS[1], 8):
            write |= {key: change(write.get(key)) for key, change in changes.items()}

    return spoil


@pytest.mark.parametrize(
    ("spoil", "side", "expected"),
    [
        (
            at_one_message(data=lambda data: data[:-1] + bytes([data[-1] ^ 1])),
            1,
            {"kind": "bytes", "offset": 4096},
        ),
        (at_one_message(data=lambda data: data + b"\0"), 1, {"kind": "bytes", "expected": GUARD[:8].hex()}),
        (at_one_message(data=lambda data: b""), 1, {"kind": "bytes", "offset": 0}),
        (at_one_message(immediate=lambda _: 99), 1, {"kind": "immediate", "seen": "99", "expected": "8"}),
        (at_one_message(wr_id=lambda wr_id: wr_id + 1), 0, {"kind": "send_order"}),
        (at_one_message(status=lambda _: "retry_exceeded"), 0, {"kind": "qp", "seen": "retry_exceeded"}),
    ],
)
def test_each_kind_of_error_is_found_once_and_in_its_place(spoil, side, expected):
    progress = Pair().run(10, spoil)
    first = progress[side]["errors"][0]
    assert first.items() >= (expected | {"qp": 1, "message": 8}).items()
    assert (progress[side]["error_counts"], progress[1 - side]["errors"]) == ({first["kind"]: 1}, [])


@pytest.mark.parametrize("status", ["remote_access_error", "flushed"])
def test_flushed_work_does_not_hide_the_status_that_follows_it(status):
    statuses = iter(["flushed", status])

    def spoil(write):
        if write["qpn"] == QPNS[0]:
            write["status"] = next(statuses, "flushed")

    first, _ = Pair().run(2, spoil)
    assert [(each["kind"], each["seen"]) for each in first["errors"]] == [("qp", status)]


def test_a_flood_of_errors_is_counted_and_not_listed():
    second = Pair().run(100, lambda write: write.update(data=b""))[1]
    assert len(second["errors"]) == MOST_ERRORS < second["error_counts"]["bytes"]


def test_the_mark_is_passed_only_once_every_qp_has_completed_a_later_message():
    pair = Pair()
    pair.run(1)
    pair.loads[0].mark()
    assert "mark_passed_ns" not in pair.run(1)[0]
    assert pair.run(1)[0]["mark_passed_ns"] > 0
