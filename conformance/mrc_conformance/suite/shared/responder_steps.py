"""Steps shared by the cases that test the device as a responder."""

from collections.abc import Callable, Sequence

from mrc_conformance.suite.shared.latency import LATENCY_SAMPLES
from mrc_conformance.tester import RequestorPeer
from mrc_conformance.tester.requests import WritePacket
from mrc_spec.constants import IMMEDIATE_OPCODES, ONLY_OPCODES, Opcode

_ELSEWHERE = {
    4: [bytes([203, 0, 113]), bytes([198, 51, 100]), bytes([192, 0, 2])],
    16: [bytes.fromhex(f"20010db8ffff{n:04x}") for n in range(3)],
}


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
    peer.start_timing()
    peer.warm_up()
    for _ in range(2 * LATENCY_SAMPLES):
        peer.warm_up()
        exchange()
        peer.settle()
        if peer.judged(requirement):
            return
    if peer.session.bench.attachment.real_time:
        peer.too_coarse("such replies are about as quick as SACKs")


def send_bad(peer: RequestorPeer, bad: WritePacket) -> None:
    """Sends an invalid request, and waits for the transport's reply."""
    peer.send(bad)
    peer.wait_for_ack()


def fill_the_window(peer: RequestorPeer) -> None:
    """Sends a whole window with its last packet first, which is what earns a pass of MRC-6.3.1-3."""
    *earlier, edge = peer.singles(peer.window)
    peer.send(edge.but(ack_request=True))
    peer.settle()
    peer.send(*earlier)
    peer.settle()


def send_in_windows(peer: RequestorPeer, packets: Sequence[WritePacket]) -> None:
    """Sends any number of packets in order, and lets the window move on before each further windowful."""
    for start in range(0, len(packets), peer.window):
        *others, last = packets[start : start + peer.window]
        peer.send(*others, last.but(ack_request=True))
        peer.settle()


def address_elsewhere(like: bytes, number: int = 0) -> bytes:
    """Returns an address from a range for documentation (RFC 5737, RFC 3849) that ends like this one."""
    prefixes = _ELSEWHERE[len(like)]
    others = [prefix + like[len(prefix) :] for prefix in prefixes if not like.startswith(prefix)]
    return others[number]
