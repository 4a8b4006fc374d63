"""The NIC behind the library: `python -m fake_nic.driver SOCKET INTERFACE...`. A method `do_x` is the call x.

It has only what OCP's API can reach: no hooks, and a UDP port and DSCPs that are fixed when it starts.
"""

import argparse
import errno
import json
import os
import select
import socket
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from ipaddress import IPv6Address
from itertools import count

from fake_nic.profiles import INIT, MOST_ENTRIES, OFFLINE, ONLINE, SLOTS, Profiles, require
from mrc_conformance.agents.reference.live import LiveAgent
from mrc_conformance.suite.mutations import variant
from mrc_reference.config import Refused
from mrc_reference.memory import Memory
from mrc_spec.device import Dscps, QpState, Queue, Region, Status, WriteRequest
from mrc_spec.evs import EvState

ADDRESSES = ("192.0.2.2", "2001:db8::2")
# By index: whether it is RoCEv2, and the GID. As on real devices, there are gaps and RoCEv1 twins.
GIDS = {0: (True, "fe80::1"), 2: (True, "::ffff:192.0.2.2"), 3: (False, "::ffff:192.0.2.2")}
GIDS |= {5: (False, "2001:db8::2"), 6: (True, "2001:db8::2")}
LOCAL_KEY = 0x5A5A0001  # a local key is the remote one with these bits flipped
# What each step takes, by rdma-core's table of an RC QP's states and by mrc.h. Nothing else is allowed.
NEEDED = {
    1: {"ev_profile_id", "cc_profile_id", "hint", "p_key", "writable"},
    2: {"max_wimm", "mpr", "peer_dynamic_mpr", "pmtu", "peer_qpn", "receive_psn", "dgid"},
    3: {"peer_max_wimm", "peer_mpr", "timeout", "linear_retries", "exponential_retries", "send_psn"},
}
OPTIONAL = {
    1: {"vendor_cfg"},
    2: {"sgid_index", "sl", "path_port", "peer_trim_nack", "peer_service_time"},
    3: set(),
}
NOT_IN_AUGUST_2025 = {"cc_profile_id", "linear_retries", "exponential_retries"}
# mrc.h has these unsupported, and rdma-core needs them. MSCCL++'s library is between the two.
BY_MASKS = {
    "rdma-core": {1: {"port"}, 3: {"verbs_timeout", "verbs_retries", "rnr_retries"}},
    "mscclpp": {1: {"port"}, 3: {"verbs_retries", "rnr_retries"}},
    "headers": {},
}
MOST = {
    "timeout": 24,
    "linear_retries": 7,
    "exponential_retries": 25,
    "verbs_retries": 7,
    "rnr_retries": 7,
    "sl": 15,
}
# A library of August 2025 decides these itself. They are unlike the tester's usual ones on purpose.
FIXED_IN_AUGUST_2025 = {
    "linear_retries": 2,
    "exponential_retries": 5,
    "peer_trim_nack": True,
    "peer_service_time": True,
}


@variant("dma")
class DmaMemory(Memory):
    """Regions lie in the process that registered them."""

    def __init__(self, random):
        super().__init__(random)
        self.mapped = {}

    def map(self, descriptor, address, length, remote_write):
        r_key = self._random.getrandbits(32)
        self.mapped[r_key] = Region(r_key, address, length, remote_write), descriptor
        return r_key

    def region(self, r_key):
        return self.mapped[r_key][0] if r_key in self.mapped else None

    def _descriptor(self, r_key, address, length):
        if r_key not in self.mapped or not self.region(r_key).holds(address, length):
            raise Refused("outside the region")
        return self.mapped[r_key][1]

    def read(self, r_key, address, length):
        return os.pread(self._descriptor(r_key, address, length), length, address) if length else b""

    def write(self, r_key, address, data):
        with suppress(OSError):  # the process may just have ended
            os.pwrite(self._descriptor(r_key, address, len(data)), data, address)


@dataclass
class Client:
    link: socket.socket
    memory: int | None = None
    unread: bytes = b""
    waiting: bool = False


@dataclass
class Qp:
    owner: Client
    handle: int
    cqs: dict
    state: int = 0
    values: dict = field(default_factory=dict)


def parsed(text):
    if "," in text:
        return tuple(map(parsed, text.split(",")))
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return bytes.fromhex(text[1:]) if text.startswith("x") else text


def address_of(gid):
    return str(IPv6Address(gid).ipv4_mapped or IPv6Address(gid))


class Driver(LiveAgent):
    def __init__(self, quirks):
        super().__init__(["dma", *quirks.change], quirks.interfaces)
        ports = [{"number": 2, "vlan": quirks.vlan_on_port_2}]
        bed = {"ports": ports, "addresses": ADDRESSES, "dscp": asdict(Dscps()), "udp_port": quirks.udp_port}
        self.op_hello({"mode": self.mode, "seed": 1, "p_key": 0xFFFF, **bed})
        self.quirks, self.config = quirks, self.endpoint.config
        self.profiles = Profiles(self.endpoint.controller, quirks)
        self.clients, self.qps, self.cqs, self.cq_ids = {}, {}, {}, count(1)
        self.ev_events, self.contexts = [], 0
        self.async_events, self.unacknowledged, self.last_connection = [], 0, {}

    def has(self, *names):
        return [name in self.config.capabilities for name in names]

    # verbs and mrc.h

    def do_query_port(self, client, port):
        require(port in self.config.links)
        return [port not in self.config.disabled_ports]

    def do_query_gid(self, client, index):
        require(index in GIDS, errno.ENODATA)
        return [
            GIDS[index][0],
            socket.if_nametoindex(self.quirks.interfaces[0]),
            *IPv6Address(GIDS[index][1]).packed,
        ]

    def do_reg_mr(self, client, address, length, remote):
        r_key = self.endpoint.memory.map(client.memory, address, length, bool(remote))
        return [r_key, r_key ^ LOCAL_KEY]

    def do_dereg_mr(self, client, rkey):
        del self.endpoint.memory.mapped[rkey]

    def do_create_context(self, client):
        self.contexts += 1

    def do_query_device(self, client):
        return [
            self.config.max_wimm,
            self.config.max_mpr,
            *self.has("trim_nack", "dynamic_mpr", "service_time"),
        ]

    def do_create_cq(self, client):
        self.cqs[number := next(self.cq_ids)] = []
        return [number]

    def do_destroy_cq(self, client, cq):
        require(all(cq not in qp.cqs.values() for qp in self.qps.values()), errno.EBUSY)
        del self.cqs[cq]

    def do_poll_cq(self, client, cq, most):
        self.gather()
        taken, self.cqs[cq] = self.cqs[cq][:most], self.cqs[cq][most:]
        rows = [
            (c.qpn, c.wr_id, list(Status).index(c.status), c.immediate is not None, c.immediate or 0)
            for c in taken
        ]
        return [len(rows), *(number for row in rows for number in row)]

    def do_create_qp(self, client, handle, send_cq, recv_cq, **depths):
        require(min(depths.values()) >= 128)
        qpn = self.endpoint.create_qp()
        self.qps[qpn] = Qp(client, handle, {Queue.SEND: send_cq, Queue.RECEIVE: recv_cq})
        return [qpn]

    def do_modify_qp(self, client, qpn, state, **values):
        qp = self.qps[qpn]
        require(state == qp.state + 1)
        needed = NEEDED[state] | BY_MASKS[self.quirks.masks].get(state, set())
        if self.quirks.august_2025:
            needed = needed - NOT_IN_AUGUST_2025 | ({"version"} if state == 2 else set())
        require(needed <= values.keys() <= needed | OPTIONAL[state])
        require(
            all(values.get(key, 0) <= most for key, most in MOST.items()) and values.get("version", 1) == 1
        )
        require(all(values.get(key, 1) in self.config.links for key in ("port", "path_port")))
        if state == 1:
            require(values["writable"])
            for kind in ("ev", "cc")[: 2 - self.quirks.august_2025]:
                self.profiles.online(kind, values[f"{kind}_profile_id"])
        if state == 2:
            require(GIDS[values["sgid_index"]][0])
        if state == 3:
            self.connect(qpn, qp.values | values)
        qp.state, qp.values = state, qp.values | values

    def connect(self, qpn, values):
        self.last_connection = values
        profiles = values.keys() & {"ev_profile_id", "cc_profile_id"}
        made = {key: self.profiles.slots[key[:2], values[key]].made for key in profiles}
        if self.quirks.august_2025:
            values = values | FIXED_IN_AUGUST_2025
        if self.quirks.dest_is_the_peer:
            for key in ("mpr", "max_wimm"):
                values = values | {key: values[f"peer_{key}"], f"peer_{key}": values[key]}
        ends = {
            "local_address": address_of(GIDS[values["sgid_index"]][1]),
            "peer_address": address_of(values["dgid"]),
        }
        self.op_connect_qp(values | made | ends | {"qpn": qpn, "vendor_cfg": ""})

    def do_query_qp(self, client, qpn):
        return [list(QpState).index(self.endpoint.state(qpn))]

    def do_destroy_qp(self, client, qpn):
        self.endpoint.destroy_qp(qpn)
        handle = self.qps.pop(qpn).handle
        self.async_events = [each for each in self.async_events if each != handle]

    def do_post_recv(self, client, qpn, wr_id):
        require(self.qps[qpn].state)
        self.endpoint.post_receive(qpn, wr_id)

    def do_post_write(self, client, qpn, lkey, **work):
        require(self.qps[qpn].state == 3)
        self.endpoint.post_write(qpn, WriteRequest(local_key=lkey ^ LOCAL_KEY, **work))

    def do_post_other(self, client, qpn, operation):
        require(self.endpoint.post_unsupported(qpn, ("read", "send", "atomic")[operation]), errno.EOPNOTSUPP)

    def do_get_async_event(self, client):
        client.waiting = True

    def do_ack_async_event(self, client):
        self.unacknowledged -= 1

    def gather(self):
        completions, events = self.endpoint.poll()
        for completion in completions:
            if qp := self.qps.get(completion.qpn):
                self.cqs[qp.cqs[completion.queue]].append(completion)
        self.async_events += [self.qps[event.qpn].handle for event in events if event.qpn in self.qps]
        for client in self.clients.values():
            if client.waiting and self.async_events:
                client.waiting, self.unacknowledged = False, self.unacknowledged + 1
                self.reply(client, 0, self.async_events.pop(0))

    # mrc_ctl.h

    def do_ctl_query_device(self, client):
        quirks, ports = self.quirks, sum(1 << port for port in self.config.links)
        features = self.has(
            "nscc", "structured_ev", "srv6", "explicit_ev", "generated_ev", "ev_events", "ev_probe"
        )
        return [SLOTS, quirks.align, quirks.ev_width, MOST_ENTRIES, ports, *features, quirks.ranges_only]

    def do_ctl_nothing(self, client):
        pass

    def do_ctl_modify_port(self, client, port, enabled):
        self.op_set_port({"port": port, "enabled": enabled})

    def do_query_profile(self, client, kind, id):
        require(self.profiles.slot(kind, id).state or not self.quirks.no_query_in_init)
        return [self.profiles.slot(kind, id).state]

    def do_ctl_modify_profile(self, client, kind, id, **values):
        in_use = any(qp.values.get(f"{kind}_profile_id") == id for qp in self.qps.values())
        if kind == "ev" and values.get("state") == OFFLINE and (evs := self.profiles.slot(kind, id).evs):
            self.ev_events.append([id, True, evs[0].port, *evs[0].value])  # nobody polls this one in time
        self.profiles.modify(kind, id, values, in_use=in_use)

    def do_ctl_early_profile(self, client, id, exists):
        """Under the controller API of August 2025, one call makes a profile, and one destroys it."""
        steps = [{"state": OFFLINE, "mode": "auto"}, {"state": ONLINE, "min_active": 0, "events": 0}]
        for step in steps if exists else [{"state": OFFLINE}, {"state": INIT}]:
            self.do_ctl_modify_profile(client, "ev", id, **step)

    def do_poll_ev_event(self, client, most):
        slots = {slot.made: (n, slot) for (kind, n), slot in self.profiles.slots.items() if kind == "ev"}
        for made, ev, state in self.endpoint.poll_ev_events():
            if made in slots:
                value = self.profiles.reordered(ev.value, self.profiles.format_of(slots[made][1]))
                self.ev_events.append([slots[made][0], state is EvState.GOOD, ev.port, *value])
        rows, self.ev_events = self.ev_events[:most], self.ev_events[most:]
        return [len(rows), *(number for row in rows for number in row)]

    def do_ctl_endpoint_request(self, client, req_id, sgid, dgid, value, mask, **order):
        if self.quirks.slow_batches:
            return [round(self.quirks.slow_batches * 1e6), errno.EIO]
        order["dscp"] >>= 2 * self.quirks.req_tc_byte
        size = {"udp": 2, "structured": 4, "srv6": 32 if any(value[16:]) else 16}[order["format"]]
        order |= {"request_id": req_id, "local_address": address_of(sgid), "peer_address": address_of(dgid)}
        order |= {"value": self.profiles.reordered(value, order["format"])[:size].hex()}
        self.op_send_endpoint_request(order | {"reachable": [port for port in range(32) if mask >> port & 1]})
        return [0, errno.ETIMEDOUT]

    # The socket

    def state(self):
        """For the tests, which ask for it themselves. The library has no call for it."""
        return {
            "profiles": sorted(
                f"{kind} {n} {slot.state}" for (kind, n), slot in self.profiles.slots.items() if slot.state
            ),
            "disabled_ports": sorted(self.config.disabled_ports),
            "qps": len(self.qps),
            "regions": len(self.endpoint.memory.mapped),
            "unacknowledged_events": self.unacknowledged,
            "cc": [
                slot.values for (kind, _), slot in self.profiles.slots.items() if kind == "cc" and slot.values
            ],
            "vendor_cfg": self.last_connection.get("vendor_cfg", b"").hex(),
        }

    def reply(self, client, *numbers):
        with suppress(OSError):
            client.link.sendall(" ".join(str(int(number)) for number in numbers).encode() + b"\n")

    def handle(self, client, call, *words):
        if call == "history":
            client.link.sendall(
                json.dumps({"contexts": self.contexts, **self.last_connection}, default=bytes.hex).encode()
                + b"\n"
            )
        if call == "state":
            client.link.sendall(json.dumps(self.state()).encode() + b"\n")
        if call in ("history", "state", self.quirks.hang_in):
            return
        values = {}
        for name, _, text in (word.partition("=") for word in words):
            values[name.rstrip("+")] = (
                [*values.get(name[:-1], []), parsed(text)] if "+" in name else parsed(text)
            )
        try:
            require(call != self.quirks.crash_in, errno.EFAULT)
            require(
                not self.quirks.unprivileged or not call.startswith("ctl_") or "query" in call, errno.EPERM
            )
            numbers = [0, *(getattr(self, f"do_{call}")(client, **values) or ())]
        except (OSError, Refused) as error:
            numbers = [getattr(error, "errno", errno.EINVAL)]
        if not client.waiting:
            self.reply(client, *numbers)

    def read(self, client):
        try:
            data, descriptors, _, _ = socket.recv_fds(client.link, 1 << 20, 1)
        except ConnectionResetError:
            data, descriptors = b"", []
        client.memory = descriptors[0] if descriptors else client.memory
        *lines, client.unread = (client.unread + data).split(b"\n")
        for line in filter(None, lines):
            self.handle(client, *line.decode().split())
        if not data:
            self.forget(client)

    def forget(self, client):
        """QPs and regions end with their process. Profiles and ports stay as they are."""
        for qpn in [qpn for qpn, qp in self.qps.items() if qp.owner is client]:
            self.do_destroy_qp(client, qpn)
        memory = self.endpoint.memory
        memory.mapped = {key: entry for key, entry in memory.mapped.items() if entry[1] != client.memory}
        if client.memory is not None:
            os.close(client.memory)
        self.clients.pop(client.link).link.close()

    def run(self, listener):
        """Until stdin ends."""
        while True:
            timeout = self._run_wire()
            self.gather()
            watched = [sys.stdin, listener, *self.clients, *self._ports.interfaces.values()]
            for ready in select.select(watched, [], [], timeout)[0]:
                if ready is sys.stdin:
                    return
                if ready is listener:
                    link = listener.accept()[0]
                    self.clients[link] = Client(link)
                elif ready in self.clients:
                    self.read(self.clients[ready])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("socket")
    parser.add_argument("interfaces", nargs="+")
    parser.add_argument("--change", action="append", default=[], help="a fault or variant of the reference")
    for name, default in {"udp-port": 4971, "vlan-on-port-2": None, "align": 1, "ev-width": 256}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("unprivileged", "host-order", "ranges-only", "no-query-in-init", "req-tc-byte"):
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("august-2025", "dest-is-the-peer", "nscc-in-packets"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--masks", choices=BY_MASKS, default="rdma-core")
    parser.add_argument("--slow-batches", type=float, metavar="SECONDS", help="which then fail")
    parser.add_argument("--crash-in", metavar="CALL")
    parser.add_argument("--hang-in", metavar="CALL")
    quirks = parser.parse_args()
    driver = Driver(quirks)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(quirks.socket)
        listener.listen()
        print("ready", flush=True)
        driver.run(listener)


if __name__ == "__main__":
    main()
