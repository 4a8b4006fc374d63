"""The derived codec against Construct itself, on the headers of a SACK, and whole frames per second."""

import timeit
from collections.abc import Callable
from dataclasses import asdict

from mrc_spec import headers
from mrc_spec.constants import Opcode
from mrc_spec.decode import decode
from mrc_spec.encode import encode
from mrc_spec.packets import Envelope, Write

STACK = (headers.ETHERNET, headers.IPV6, headers.UDP, headers.BTH, headers.SETH, headers.CC_STATE)


def per_second(work: Callable[[], object]) -> float:
    timer = timeit.Timer(work)
    number, _ = timer.autorange()
    return number / min(timer.repeat(5, number))


def main() -> None:
    samples = [(codec, codec.header(), asdict(codec.header()), bytes(codec.size)) for codec in STACK]
    rows = {
        "parse": (
            lambda: [codec.unpack(raw, 0) for codec, _, _, raw in samples],
            lambda: [codec.layout.parse(raw) for codec, _, _, raw in samples],
        ),
        "build": (
            lambda: [codec.pack(record) for codec, record, _, _ in samples],
            lambda: [codec.layout.build(values) for codec, _, values, _ in samples],
        ),
    }
    for name, (derived, construct) in rows.items():
        fast, slow = per_second(derived), per_second(construct)
        print(f"{name} six headers: derived {fast:,.0f}/s, Construct {slow:,.0f}/s, {fast / slow:.0f} times")

    envelope = Envelope(headers.Ethernet(), headers.Ipv6(), headers.Udp(50000, 4971))
    write = Write(envelope, headers.Bth(Opcode.WRITE_MIDDLE), headers.Meth(), None, headers.Reth(), None)
    write.payload = bytes(4096)
    frame = encode(write)
    decoded, encoded = per_second(lambda: decode(frame)), per_second(lambda: encode(write))
    print(f"a whole 4 KB write with its iCRC: decode {decoded:,.0f}/s, encode {encoded:,.0f}/s")


if __name__ == "__main__":
    main()
