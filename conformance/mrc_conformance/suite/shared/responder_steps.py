"""Steps shared by the cases that test the device as a responder."""

from collections.abc import Callable

from mrc_conformance.suite.shared.latency import LATENCY_SAMPLES
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.requests import WritePacket
from mrc_spec.constants import IMMEDIATE_OPCODES, ONLY_OPCODES, Opcode


def opcode_id(opcode: Opcode) -> str:
    return opcode.name.removeprefix("WRITE_").lower()


def next_packet_with(peer: RequestorPeer, opcode: Opcode) -> WritePacket:
    """Sends the good packets of a message up to the one with this opcode, and returns that one unsent."""
    packets = 1 if opcode in ONLY_OPCODES else 3
    message = peer.write(length=(packets - 1) * peer.pmtu + 64, immediate=opcode in IMMEDIATE_OPCODES)
    place = [packet.opcode for packet in message].index(opcode)
    peer.send(*message[:place])
    peer.settle()
    return message[place].but(ack_request=True)


def time_against_data(peer: RequestorPeer, requirement: str, exchange: Callable[[], object]) -> None:
    """Alternates a single write with `exchange`, until the rule has enough latencies of each to compare."""
    peer.needs_virtual_time()
    peer.warm_up()
    for _ in range(2 * LATENCY_SAMPLES):
        peer.warm_up()
        exchange()
        peer.settle()
        if peer.judged(requirement):
            return


def send_bad(peer: RequestorPeer, bad: WritePacket) -> None:
    """Sends an invalid request, and waits for the transport's reply."""
    peer.send(bad)
    peer.wait_for_ack()
