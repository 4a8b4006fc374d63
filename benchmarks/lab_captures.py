"""`mrc check` on lawful devices, through drawn mixes of what labs do to a capture. None may fail.

python benchmarks/lab_captures.py [DRAWS [FIRST_SEED]]    default 5000
"""

import sys
import tempfile
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from capture_files import failures
from lab_draws import lawful_draw


def result_of(seed):
    with tempfile.TemporaryDirectory() as folder:
        drawn, outcome = lawful_draw(seed, Path(folder))
    if outcome is None:
        return "left no frames"
    if failed := failures(outcome):
        print(drawn, failed, flush=True)
        return "failed"
    return "inconclusive" if any(each.doubt for each in outcome.charges) else "clean"


def main(draws=5000, first=0):
    with Pool() as pool:
        results = Counter(pool.imap_unordered(result_of, range(int(first), int(first) + int(draws)), 4))
    print(dict(results))
    return bool(results["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
