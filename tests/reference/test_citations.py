import re
from pathlib import Path

import mrc_reference
from mrc_spec import catalogue


def test_every_requirement_that_the_reference_cites_exists():
    sources = Path(mrc_reference.__file__).parent.rglob("*.py")
    cited = {name for source in sources for name in re.findall(r"MRC-[\d.]+-\d+", source.read_text("utf-8"))}
    assert cited
    assert cited - catalogue.requirements().keys() == set()
