"""The checks that a packet must pass (§6.3.1, §6.3.5)."""

from mrc_reference.memory import Memory
from mrc_spec.constants import FULL_MEMBER, LAST_OPCODES, MRC_OPCODE_SPACE, ONLY_OPCODES, Syndrome
from mrc_spec.packets import Packet, Write


class Validator:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def headers_ok(self, packet: Packet, p_key: int) -> bool:
        """A packet that fails RC's header checks is dropped with no reply (MRC-6.3.1-1).

        A trimmed packet has lost its iCRC, so its icrc_ok is None.
        """
        bth = packet.bth
        return (
            packet.icrc_ok is not False
            and bth.tver == 0
            and bth.opcode in MRC_OPCODE_SPACE
            and self.p_keys_match(bth.p_key, p_key)
        )

    def p_keys_match(self, one: int, other: int) -> bool:
        """Two P_Keys match if they name one valid partition, and at least one is a full member."""
        partition = one & ~FULL_MEMBER
        return partition != 0 and partition == other & ~FULL_MEMBER and bool((one | other) & FULL_MEMBER)

    def nak_for(self, write: Write, pmtu: int) -> Syndrome | None:
        """Returns the syndrome of the NAK that a write must draw, or None if it is valid."""
        if not self.length_fits_opcode(write, pmtu) or not self.length_fits_dmalen(write):
            return Syndrome.INVALID_REQUEST  # MRC-6.3.5-3, MRC-6.3.5-4
        if not self.may_write(write):
            return Syndrome.REMOTE_ACCESS_ERROR  # MRC-6.3.5-2
        return None

    def length_fits_opcode(self, write: Write, pmtu: int) -> bool:
        size = len(write.payload)
        if write.bth.opcode in ONLY_OPCODES:
            return size <= pmtu
        return 1 <= size <= pmtu if write.bth.opcode in LAST_OPCODES else size == pmtu

    def length_fits_dmalen(self, write: Write) -> bool:
        size, dmalen = len(write.payload), write.reth.dmalen
        return size == dmalen if write.bth.opcode in ONLY_OPCODES else size <= dmalen

    def may_write(self, write: Write) -> bool:
        if not write.payload:
            return True  # As in RC, an empty write's key and address are not checked.
        region = self.memory.region(write.reth.r_key)
        return region is not None and region.remote_write and region.holds(write.reth.va, len(write.payload))
