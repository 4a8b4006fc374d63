"""Coverage-guided fuzzing of the capture readers, the decoder and the checker. It needs atheris.

python benchmarks/fuzz_captures.py [SECONDS]    default 600; an input that breaks it is saved as crash-*
"""

import gzip
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["mrc_conformance.capture", "mrc_conformance.tools.check", "mrc_spec"]
):
    from mrc_conformance.capture.sources import CaptureSource
    from mrc_conformance.report.gate.policy import Gate
    from mrc_conformance.tools.check.account import Invocation, account
    from mrc_conformance.tools.check.judging import judge
    from mrc_conformance.tools.check.options import CaptureOptions, Tap
    from mrc_conformance.tools.check.proof import weigh
    from mrc_conformance.util.errors import UsageError

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from capture_files import in_erspan, pcap, pcapng
from traffic import Scene, transfer


def seeds():
    for envelope in ("ipv4", "ipv6", "srv6"):
        records = transfer(Scene(envelope, qps=1, rounds=1, messages=3, most_packets=5, mishaps=0.1)).taps[
            "middle"
        ]
        # A cut iCRC is not checked, so that a changed field is not just damage.
        cut = [each._replace(data=each.data[:-1], uncaptured=1) for each in records[:24]]
        yield from (
            pcap(records[:12]),
            pcap(cut),
            pcapng(cut),
            pcap(in_erspan(cut, 3)),
            gzip.compress(pcap(cut)),
        )


def main(seconds="600"):
    with tempfile.TemporaryDirectory() as folder:
        capture, corpus = Path(folder, "capture"), Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds()):
            (corpus / str(number)).write_bytes(bytes([number]) + seed)

        def judge_or_refuse(data):
            capture.write_bytes(data[1:])
            with closing(CaptureSource(str(capture))) as source:
                try:
                    judgement = judge(
                        [source], CaptureOptions(list(Tap)[sum(data[:1]) % 3]), lambda frames: None
                    )
                except UsageError:
                    return
            account(judgement, weigh(judgement), Invocation([]), Gate(), lambda stem, capture: stem)

        atheris.Setup(
            [sys.argv[0], str(corpus), f"-max_total_time={seconds}", "-timeout=10"], judge_or_refuse
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
