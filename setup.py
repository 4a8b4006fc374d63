"""Stamps a built copy with its commit, which its reports name. All else is in pyproject.toml."""

import json
import runpy
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildAndStamp(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            provenance = runpy.run_path(str(ROOT / "conformance/mrc_conformance/util/provenance.py"))
            packages = [Path(self.build_lib, name) for name in provenance["PACKAGES"]]
            stamp = provenance["state_of"](ROOT) | {"sha256": provenance["digest_of"](packages)}
            Path(self.build_lib, "mrc_conformance", provenance["STAMP"]).write_text(json.dumps(stamp))


setup(cmdclass={"build_py": BuildAndStamp})
