"""Sizes and addresses at which a register that is too narrow shows."""

from mrc_conformance.tester import RequestorPeer, ResponderPeer

LONG_MESSAGES = (1 << 16, (1 << 16) + 1, (1 << 20) + 1)
# A transfer across one of these carries into the next bit.
ADDRESS_BOUNDARIES = {f"2^{bit}": 1 << bit for bit in (16, 31, 32, 48, 63)}
TOP_OF_MEMORY = 1 << 64
PAST_A_RING = 1100  # work requests; an agent need hold only 128, so its rings are hardly larger than 1,024
PAST_THE_MSN_WRAP = (1 << 16) + 100


def needs_a_message_of(peer: RequestorPeer | ResponderPeer, length: int) -> None:
    if length > (peer.declared.max_message or length):
        peer.cannot(f"the device's largest message is {peer.declared.max_message:,} bytes")
