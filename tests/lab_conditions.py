"""What labs do to a capture. Each condition takes a `Lab`, and changes it in place."""

import struct
import zlib
from dataclasses import dataclass, field, replace
from random import Random

from capture_files import block, pcap
from mrc_conformance.capture.reader import CaptureRecord
from mrc_spec import headers
from mrc_spec.constants import REPLY_OPCODES
from mrc_spec.datagram import Datagram
from mrc_spec.decode import FrameError, decode, envelope_and_bth, ip_offsets
from mrc_spec.encode import encode
from mrc_spec.packets import Envelope, Foreign, Trimmed
from traffic import transfer

CRC_ERROR = struct.pack("<I", 1 << 24)


@dataclass
class Lab:
    tap: str
    scene: object
    changes: list
    seed: int
    records: list = field(default_factory=list)
    second_file: list = field(default_factory=list)
    flagged: set = field(default_factory=set)  # the frames that the capture marks as damaged
    one_interface: bool = False

    def __post_init__(self):
        self.random = Random(self.seed)
        self.one_interface = self.random.random() < 0.5
        self.records = self.run()

    def run(self, *, alike=True, **scene):
        """The script once more: exactly, or with other keys, data and mishaps."""
        seed = self.seed if alike else self.seed + 10**6
        records = transfer(replace(self.scene, **scene), self.changes, seed, 1200, qpn_seed=self.seed).taps[
            self.tap
        ]
        return [each._replace(interface=0) for each in records] if self.one_interface else records

    def another_run(self):
        first_psn = self.random.choice([self.scene.first_psn] * 3 + [self.scene.first_psn + 9, 0x700000])
        return self.run(alike=self.random.random() < 0.4, first_psn=first_psn % 2**24)

    def edit(self, change):
        self.records, self.second_file = (
            [change(r) for r in each] for each in (self.records, self.second_file)
        )

    def keep(self, wanted):
        self.records, self.second_file = (
            [r for r in each if wanted(r)] for each in (self.records, self.second_file)
        )

    def save(self, folder):
        paths = []
        for name, records in (("a", self.records), ("b", self.second_file)):
            if records:
                paths.append(folder / name)
                plain = self.one_interface and not self.flagged
                paths[-1].write_bytes(pcap(records) if plain else self._pcapng(records))
        return paths

    def _pcapng(self, records):
        parts = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
        parts += [block(1, struct.pack("<HHI", 1, 0, 0), [(9, b"\x09")])] * 4
        for time, data, uncaptured, interface in records:
            header = struct.pack("<5I", interface, *divmod(time, 1 << 32), len(data), len(data) + uncaptured)
            parts.append(block(6, header + data, [(2, CRC_ERROR)] if data[:6] in self.flagged else []))
        return b"".join(parts)


def by_time(records):
    return sorted(records, key=lambda each: each.time)


def later(records, by):
    return [each._replace(time=each.time + by) for each in records]


def tagged(record, vlan):
    return record._replace(data=record.data[:12] + struct.pack(">HH", 0x8100, vlan) + record.data[12:])


def is_a_reply(record):
    return envelope_and_bth(record.data, None)[1].opcode in REPLY_OPCODES


def qpn_reused(lab):
    again = lab.another_run()
    pause = lab.random.choice([100_000, 500_000, 900_000])
    lab.records += later(again, lab.records[-1].time + pause - again[0].time)


def same_low_qpn_bits(lab):
    """A second pair of QPs whose numbers differ from the first's only above bit 16."""

    def moved(record):
        try:
            packet = decode(record.data)
        except FrameError:
            return record
        bth_start = (
            ip_offsets(record.data)[2] + headers.CODECS[type(packet.envelope.ip)].size + headers.UDP.size
        )
        data = bytearray(record.data)
        data[bth_start + 5] ^= 0x40
        if packet.icrc_ok:
            packet.bth.dqp ^= 0x400000
            data = encode(packet, udp_length=packet.envelope.udp.length)
        return record._replace(data=bytes(data))

    others = [moved(each) for each in lab.another_run() if envelope_and_bth(each.data, None)[1].dqp != 2]
    lab.records = by_time(lab.records + later(others, lab.random.choice([0, 700, 40_000])))


def two_vlans(lab):
    other = later(lab.another_run(), lab.random.choice([1, 700, 40_000]))
    lab.records = by_time(
        [*(tagged(each, 100) for each in lab.records), *(tagged(each, 200) for each in other)]
    )


def two_files(lab):
    lab.second_file = later(lab.another_run(), lab.random.choice([1, 700, 40_000, 10**10]))


def _flipped(lab, record):
    """With one bit flipped among those that the iCRC covers."""
    envelope, _, ip_start = ip_offsets(record.data)
    udp_start = ip_start + headers.CODECS[type(envelope.ip)].size
    variant = {udp_start + 6, udp_start + 7, udp_start + 12}
    places = [each for each in range(udp_start - 8, len(record.data)) if each not in variant]
    place, data = lab.random.choice(lab.random.choice([places, places[:56]])), bytearray(record.data)
    data[place] ^= 1 << lab.random.randrange(8)
    return record._replace(data=bytes(data))


def _with_damaged_copies(lab, mark):
    """The receiver drops a damaged frame, so it is an extra one beside those that it took."""
    whole = [n for n, each in enumerate(lab.records) if _has_an_icrc(each)]
    for place in sorted(
        lab.random.sample(whole, min(len(whole), lab.random.choice([1, 1, 3]))), reverse=True
    ):
        lab.records.insert(place, mark(_flipped(lab, lab.records[place])))


def _has_an_icrc(record):
    try:
        return not isinstance(decode(record.data), Trimmed) and decode(
            record.data
        ).envelope.outermost.dscp not in (9, 11)
    except FrameError:
        return False


def bit_flips(lab):
    _with_damaged_copies(lab, lambda record: record)


def flagged_as_damaged(lab):
    lab.flagged = {b"\xee" * 6}
    _with_damaged_copies(lab, lambda record: record._replace(data=b"\xee" * 6 + record.data[6:]))


def unfilled_icrcs(lab):
    """The tapped end's sniffer, or in the middle either end's, sees its own frames with no iCRC yet."""
    of_replies = lab.random.random() < 0.5 if lab.tap == "middle" else lab.tap == "responder"

    def blanked(record):
        own = _has_an_icrc(record) and is_a_reply(record) == of_replies and decode(record.data).icrc_ok
        return record._replace(data=record.data[:-4] + bytes(4)) if own else record

    lab.edit(blanked)


def _dc_frames(lab, port):
    """Writes, ACKs and NAKs of a transport that has MRC's opcodes, and eight more bytes after the BTH."""
    ends, qpn = (bytes([10, 9, 9, 1]), bytes([10, 9, 9, 2])), lab.random.randrange(1 << 24)

    def frame(opcode, number, body, back=False):
        envelope = Envelope(
            headers.Ethernet(), headers.Ipv4(*ends[:: -1 if back else 1]), headers.Udp(50000, port)
        )
        return encode(Foreign(envelope, headers.Bth(opcode, qpn ^ back, number), payload=body))

    for number in range(0, 24, 4):
        key, reth = lab.random.randbytes(8), struct.pack(">QII", 0x7F0000001000, 0x1234, 600)
        yield frame(0xC6, number, key + reth + bytes(256))
        yield frame(0xC7, number + 1, key + bytes(256))
        yield frame(0xC8, number + 2, key + bytes(88))
        yield frame(lab.random.choice([0xC4, 0xCA, 0xCC]), number + 3, key + reth + bytes(600))
        yield frame(0xD1, number + 3, bytes([lab.random.choice([0, 0x1F, 0x2C, 0x60]), 0, 0, 1]), back=True)


def foreign_udp(lab):
    frames = list(_dc_frames(lab, lab.random.choice([4791, 4971])))
    for _ in range(60):
        stray = Datagram(headers.Ipv4(bytes([10, 8, 8, 1]), bytes([10, 8, 8, 2]), protocol=17), b"")
        body = lab.random.randbytes(lab.random.randrange(4, 300))
        stray.carry(struct.pack(">4H", 53, lab.random.choice([4791, 4971]), 8 + len(body), 0) + body)
        frames.append(bytes(12) + b"\x08\x00" + stray.pack())
    places = sorted(lab.random.randrange(len(lab.records)) for _ in frames)
    for place, data in reversed(list(zip(places, frames, strict=True))):
        lab.records.insert(
            place, CaptureRecord(lab.records[place].time, data, 0, lab.records[place].interface)
        )


def mirrored_again(lab):
    """A second mirror, behind a queue, sends its own copy of the requests, the replies or both."""
    lag, which = lab.random.choice([500, 5000, 25_000, 100_500, 10**6]), lab.random.choice([0, 1, None, None])
    copied = [each for each in lab.records if which is None or is_a_reply(each) == which]
    lab.records = by_time(lab.records + later(copied, lag))


def mirror_cuts(lab):
    size = lab.random.choice([0, 0, 12, 16])

    def cut(record):
        data = record.data[:128] + lab.random.randbytes(max(size - 4, 0))
        return record._replace(data=data + zlib.crc32(data).to_bytes(4, "little") if size else data)

    lab.edit(cut)


def some_planes(lab):
    if not lab.one_interface:
        missing = lab.random.sample(range(4), lab.random.choice([1, 1, 2, 3]))
        lab.keep(lambda record: record.interface not in missing)


def uncounted_drops(lab):
    if lab.random.random() < 0.4:
        share = lab.random.choice([0.003, 0.02, 0.1])
        lab.keep(lambda record: lab.random.random() >= share)
        return
    for _ in range(lab.random.choice([1, 3, 6])):
        start = lab.random.randrange(len(lab.records) or 1)
        del lab.records[start : start + lab.random.choice([1, 4, 20])]


def late_start(lab):
    del lab.records[: lab.random.randrange(len(lab.records) // 2 + 1)]


def multi_queue(lab):
    period = lab.random.choice([10_000, 200_000])
    lab.records.sort(key=lambda each: (each.time // period, zlib.crc32(each.data[:60]) % 4))


def skewed_clock(lab):
    skew, which = (
        lab.random.choice([-1, 1]) * lab.random.choice([5000, 200_000, 2_000_000, 10**7]),
        lab.random.randrange(4),
    )
    lab.edit(lambda each: each._replace(time=each.time + skew * (each.interface == which)))


def stepping_clock(lab):
    place, step = (
        lab.random.randrange(len(lab.records) or 1),
        lab.random.choice([-1, 1]) * lab.random.choice([3 * 10**4, 5 * 10**6, 10**9]),
    )
    lab.records[place:] = later(lab.records[place:], step)


def coarse_times(lab):
    tick = lab.random.choice([1000, 10**6, 10**7, 10**9])
    lab.edit(lambda each: each._replace(time=each.time // tick * tick))


# In the order in which they come about: in the test bed, on the wire, at the mirror, and in the capturing
# host.
CONDITIONS = {
    each.__name__: each
    for each in (
        *(qpn_reused, same_low_qpn_bits, two_vlans, two_files),
        *(unfilled_icrcs, mirrored_again, bit_flips, flagged_as_damaged, foreign_udp, mirror_cuts),
        *(some_planes, late_start, uncounted_drops, multi_queue, skewed_clock, stepping_clock, coarse_times),
    )
}
