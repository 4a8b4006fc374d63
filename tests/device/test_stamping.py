"""SO_TIMESTAMPING: on veth with the real kernel, and on a fake of a NIC's driver."""

import errno
import json
import os
import re
import socket
import struct
import sys
import time

import pytest

from helpers import LIVE, MRC, ONE_CASE, execute, need_namespaces, need_tool
from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.net import link, stamping
from mrc_conformance.device.net.link import HardwareStamping, StampsOffered
from mrc_conformance.device.net.stamping import Stamper, WallClock

OFF, ALL, FOR_PTP = HardwareStamping(0, 0, 0), HardwareStamping(0, 1, 1), HardwareStamping(0, 1, 12)
EVERYTHING = StampsOffered(flags=0x5F, phc_index=3, tx_types=0b111, rx_filters=0b11)


class FakeNic:
    """A driver and its packet socket, as timestamping.rst describes them."""

    name = quoted = "eth1"

    def __init__(self, setting=OFF, offered=EVERYTHING, refuses=None, takes=None):
        self.setting, self._offered, self.refuses, self._takes = setting, offered, refuses, takes
        self.options, self.errors, self.stamps_sent = 0, [], True

    def stamps_offered(self):
        return self._offered

    def driver(self):
        return "fake"

    def hardware_stamping(self):
        if self.setting is None:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return self.setting

    def set_hardware_stamping(self, wanted):
        if self.refuses:
            raise OSError(self.refuses, os.strerror(self.refuses))
        self.setting, self._takes = self._takes or wanted, None
        return self.setting

    def setsockopt(self, level, name, value):
        assert (level, name) == (socket.SOL_SOCKET, 37)
        self.options = value

    def fileno(self):
        return sys.__stdin__.fileno()

    def _ancillary(self, nanoseconds):
        # With SO_TIMESTAMPNS on, as scapy has it, the kernel makes a software stamp up.
        reported = (7, nanoseconds) if self.options & 1 << 6 and self.setting == ALL else (0, 0)
        return [(socket.SOL_SOCKET, 37, struct.pack("6l", 99, 99, 0, 0, *reported))]

    def sendmsg(self, parts, ancillary):
        if self.stamps_sent and ancillary == [(socket.SOL_SOCKET, 37, struct.pack("I", 1))]:
            self.errors.append((parts[0], self._ancillary(100 + len(parts[0]))))

    def recvmsg(self, size, room, flags):
        if flags == socket.MSG_PEEK:
            return b"x", self._ancillary(500), 0, None
        if not self.errors:
            raise BlockingIOError
        return *self.errors.pop(0), 0, None


def started(nic, hardware=True):
    stamper = Stamper(nic, nic, WallClock())
    stamper.start(hardware=hardware)
    return stamper


@pytest.mark.parametrize("found", [OFF, FOR_PTP, ALL], ids=["off", "ptp", "already on"])
def test_a_nics_stamps_are_switched_on_read_and_put_back(found):
    stamper = started(nic := FakeNic(found))
    assert (stamper.clock, nic.setting) == (Clock.HARDWARE, ALL)
    nic.sendmsg([b"an earlier frame"], [(socket.SOL_SOCKET, 37, struct.pack("I", 1))])
    assert stamper.send(b"abc") == Stamp(7_000_000_103, Clock.HARDWARE, "ptp3")
    assert stamper.received(stamper.peek(), 99.0) == Stamp(7_000_000_500, Clock.HARDWARE, "ptp3")
    assert (stamper.restore(), nic.setting) == ("", found)


@pytest.mark.parametrize(
    ("changes", "hardware"),
    [
        ({"refuses": errno.EPERM}, True),
        ({"refuses": errno.ERANGE}, True),
        ({"setting": None}, True),
        ({"setting": HardwareStamping(0, 2, 12)}, True),
        ({"setting": HardwareStamping(0, 1, 2)}, True),
        ({"takes": FOR_PTP}, True),
        ({"offered": EVERYTHING._replace(rx_filters=1 << 12 | 1)}, True),
        ({}, False),
    ],
    ids=["no privilege", "refused", "unreadable", "one-step", "some", "narrowed", "ptp only", "not wanted"],
)
def test_the_kernels_stamps_stand_in_and_the_nic_ends_as_it_was(changes, hardware):
    nic = FakeNic(**changes)
    found, stamper = nic.setting, started(nic, hardware)
    assert (stamper.clock, stamper.restore(), nic.setting) == (Clock.KERNEL, "", found)


def test_a_driver_with_no_stamps_on_sending_leaves_the_testers_own_clock():
    assert started(FakeNic(offered=StampsOffered(0x18, -1, 0, 0))).clock is Clock.PROCESS


def test_a_stamp_that_never_comes_is_not_made_up():
    stamper = started(nic := FakeNic())
    nic.stamps_sent, nic.setting = False, OFF
    assert (stamper.send(b"abc"), stamper.received(stamper.peek(), 99.0)) == (None, None)


def test_a_setting_that_cannot_be_put_back_is_named():
    stamper = started(nic := FakeNic(FOR_PTP))
    nic.refuses = errno.EBUSY
    assert "Device or resource busy; run: hwstamp_ctl -i eth1 -t 1 -r 12" in stamper.restore()


def test_stamps_from_before_the_wall_clock_was_set_have_another_scale(monkeypatch):
    wall, unset = WallClock(), time.time_ns
    assert len({wall.scale() for _ in range(1000)}) == 1
    before = wall.scale()
    monkeypatch.setattr(time, "time_ns", lambda: unset() - 1_000_000_000)
    assert wall.scale() != before


def test_the_constants_are_those_of_the_kernels_headers(tmp_path):
    ours = {
        "SO_TIMESTAMPING": stamping.SO_TIMESTAMPING,
        **{
            f"SOF_TIMESTAMPING_{name}": getattr(stamping, name)
            for name in ("TX_HARDWARE", "TX_SOFTWARE", "RX_HARDWARE", "SOFTWARE", "RAW_HARDWARE")
        },
        **{
            f"HWTSTAMP_{name}": getattr(stamping, name)
            for name in ("TX_OFF", "TX_ON", "FILTER_ALL", "FILTER_SOME")
        },
        "SIOCSHWTSTAMP": link._SIOCSHWTSTAMP,
        "SIOCGHWTSTAMP": link._SIOCGHWTSTAMP,
        "ETHTOOL_GDRVINFO": link._GET_DRIVER,
        "ETHTOOL_GET_TS_INFO": link._GET_TS_INFO,
        "sizeof(struct ethtool_drvinfo)": 4 + link._DRIVER_INFO_SIZE,
        "sizeof(struct ethtool_ts_info)": 4 + link._TS_INFO.size,
        "sizeof(struct scm_timestamping)": stamping._TIMESPECS.size,
        "sizeof(struct hwtstamp_config)": 4 * len(OFF),
    }
    headers = "time sys/socket linux/errqueue linux/ethtool linux/net_tstamp linux/sockios".split()  # noqa: SIM905
    lines = [f"#include <{name}.h>" for name in headers]
    lines += [f'_Static_assert({name} == {value}, "{name}");' for name, value in ours.items()]
    (tmp_path / "check.c").write_text("\n".join(lines))
    result = execute([need_tool("cc"), "-fsyntax-only", tmp_path / "check.c"])
    assert (result.status, result.stderr) == (0, "")


ON_VETH = """
import json, time
from mrc_conformance.device.net.interface import Interface
from mrc_conformance.device.net.stamping import WallClock

near, far, wall = Interface("near"), Interface("far"), WallClock()
clocks = [each.start_stamping(wall, hardware=True) for each in (near, far)]
time.sleep(0.05)  # The kernel switches its receive stamps on a moment later.
crossings = []
for number in range(20):
    frame = far.mac + near.mac + bytes.fromhex("8100006488b5") + bytes([number]) * 60
    sent = near.send(frame, stamped=True)
    time.sleep(0.002)
    (seen,) = [stamp for _, data, stamp in far.read() if data == frame]
    crossings.append(seen.time - sent.time)
# A stamp that nobody waits for must not look like a frame, or reading would block.
near._socket.ins.sendmsg([frame], [(1, 37, (2).to_bytes(4, "little"))])
print(json.dumps([clocks, crossings, [data for _, data, _ in near.read() if data == frame]]))
"""


def test_veth_stamps_a_frame_at_both_ends_however_late_it_is_read(namespace):
    namespace.cable("near", "far")
    clocks, crossings, stray = json.loads(namespace.execute(sys.executable, "-c", ON_VETH).stdout)
    assert (clocks, stray) == (["veth", "veth"], [])
    assert -1000 < min(crossings) < 100_000


@pytest.mark.rotated(16)
def test_every_report_names_the_clock(namespace, tmp_path):
    namespace.cable("near", "far")
    profile = {
        "agent": [*MRC, "agent", "--interface", "far"],
        "ports": [{"interface": "near"}],
        "device": {"ipv6": "2001:db8::2"},
        "tester": {"ipv6": "2001:db8::1"},
        "timing": {"settle_ms": 5},
    }
    result = namespace.mrc("run", profile, tmp_path, "-k", ONE_CASE, "--out", tmp_path / "out")
    assert (result.status, result.report["device"]["clock"]) == (0, "veth")
    terminal = namespace.execute(*MRC, "run", "--device", tmp_path / "bed.yaml", "-k", ONE_CASE).stdout
    for text in (
        terminal,
        *((tmp_path / "out" / name).read_text() for name in ("summary.md", "report.html")),
    ):
        assert re.search(r"Clock: the kernel('|&#39;)s software timestamps, on veth", text)


@pytest.mark.rotated(16)
@pytest.mark.parametrize(
    ("fault", "requirement", "verdict"),
    [
        ("endpoint-service-time-left-out", "MRC-7.3-4", "warn"),
        ("timestamp-not-compensated", "MRC-7.5.5.8-4", "fail"),
        ("service-time-left-on", "MRC-7.5.5.8-3", "fail"),
        ("ambiguous-samples-used", "MRC-8.4-3", "warn"),
    ],
)
def test_a_timing_fault_never_passes_on_veth(fault, requirement, verdict):
    need_namespaces()
    result = execute([*LIVE, "--json", "--fault", fault, "--requirement", requirement])
    assert result.verdicts[requirement] in (verdict, "not-exercised")  # The machine's speed decides which.
