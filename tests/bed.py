"""The tester and the built-in reference, without pytest in between."""

from random import Random

from mrc_conformance.device.profile.model import Encapsulation, Profile
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attaching import attach
from mrc_conformance.runner.attempts import Script, run_case
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup

PLAIN = Setup(Encapsulation.IPV4, 256, wrap=False)


class Bed:
    def __init__(self, *changes):
        self.bench = Bench(Profile(), attach(Profile(), changes), 1)
        self.bench.sanity_exchange(self.bench.new_wire(Readings(), Random(1)))

    def run(self, script, *aims, setup=PLAIN, judges_requestor=False):
        return run_case(self.bench, Script(script, judges_requestor), setup, set(aims), Readings(), "seed")
