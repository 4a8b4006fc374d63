"""Compares a write packet with those that have the PSNs around it. That needs no posted work."""

from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.requestor import observations as seen
from mrc_conformance.judge.trackers.requestor.records import Copy
from mrc_conformance.judge.trackers.requestor.sender import Sender
from mrc_spec import headers
from mrc_spec.constants import FINAL_OPCODES, FIRST_OPCODES, FTYPE_TIMESTAMP, ONLY_OPCODES, PMTUS
from mrc_spec.packets import Write


def note_first_copy(sender: Sender, copy: Copy) -> None:
    index, tracks = copy.index, sender.tracks
    if before := tracks.get(index - 1):
        _note_pair(sender.context, before.first.packet, copy)
    if index < sender.top and (after := tracks.get(index + 1)):
        _note_pair(sender.context, copy.packet, after.first)
    if copy.packet.bth.opcode in FINAL_OPCODES:
        _note_end(sender, copy)


def _note_pair(context: Context, before: Write, after: Copy) -> None:
    if before.bth.opcode in FINAL_OPCODES or after.packet.bth.opcode in FIRST_OPCODES:
        context.rules.check(seen.Adjacent(context, after.frame.number, after.index, before, after.packet))
    else:
        context.rules.check(seen.Continued(context, after.frame.number, after.index, before, after.packet))


def _note_end(sender: Sender, copy: Copy) -> None:
    """Compares a message's final packet with its First, and with the previous WriteIMM."""
    context, index, number, packet = sender.context, copy.index, copy.frame.number, copy.packet
    if sender.pmtu and packet.bth.opcode not in ONLY_OPCODES:
        full, rest = divmod(packet.reth.dmalen - packet.payload_size, sender.pmtu)
        if full > 0 and not rest and (first := sender.tracks.get(index - full)):
            context.rules.check(seen.Ended(context, number, index, packet, full + 1, first.first.packet))
    if packet.immdt:
        earlier, sender.last_immediate = sender.last_immediate, copy
        if earlier and earlier.index < index:
            between = map(sender.tracks.get, range(earlier.index + 1, index))
            consecutive = all(track and not track.first.packet.immdt for track in between)
            context.rules.check(
                seen.NextImmediate(context, number, index, earlier.packet, packet, consecutive)
            )


def has_a_wrong_ts_bit(packet: Write) -> bool:
    """Returns whether a write's lengths add up only with the other value of BTH.ts."""
    size, word, opcode = packet.payload_size, headers.TSETH.size, packet.bth.opcode
    if packet.reth.dmalen == size or (opcode in FINAL_OPCODES and opcode not in ONLY_OPCODES):
        return False
    stamp = packet.tseth or headers.TSETH.unpack(headers.RETH.pack(packet.reth), 0)
    if bool(packet.tseth) == (stamp.ftype == FTYPE_TIMESTAMP and not stamp.reserved):
        return False
    other_size = size + word if packet.tseth else size - word
    if opcode not in ONLY_OPCODES:
        return other_size in PMTUS
    if packet.tseth:
        return packet.reth.r_key == other_size
    return other_size == (packet.immdt.value if packet.immdt else int.from_bytes(packet.payload[:word]))
