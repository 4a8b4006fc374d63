"""The built-in reference on what passes for a real interface, with the test's own clock and delays."""

from dataclasses import replace
from random import Random

from mrc_conformance.device import protocol
from mrc_conformance.device.clocks import Clock, Stamp
from mrc_conformance.device.profile.model import Encapsulation, Profile, Timing
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.runner.attaching import attach
from mrc_conformance.runner.attempts import Script, run_case
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Setup, plan_of

_DRIFT = 1.5e-4  # of the NIC's clock against the device's
_EPOCH = 1_700_000_000 * 10**9


class StampedLink:
    """Virtual time is the wire's. The tester sees each frame up to `host_ns` late, as on a busy machine."""

    real_time = True
    received_at = 0

    def __init__(self, changes, clock, host_ns, late_stamps):
        self.clock = clock
        self._wire = attach(Profile(), changes)
        self._host_ns, self._late_stamps = host_ns, late_stamps
        self._random = Random(1)

    def __getattr__(self, name):
        return getattr(self._wire, name)

    def call(self, op, arguments):
        if op == "hello":
            return self._wire.call(op, arguments | {"mode": protocol.LOCK_STEP}) | {
                "mode": protocol.REAL_TIME
            }
        return self._wire.call(op, arguments)

    def _stamp(self, time):
        return Stamp(_EPOCH + round(time * (1 + _DRIFT)), self.clock, "the one clock")

    def send_stamped(self, port, frame):
        self._wire.send(port, frame)
        return self._stamp(self._wire.now())

    def receive(self, until):
        frames = []
        for frame in self._wire.receive(until):
            seen = frame.time + self._random.randint(self._host_ns // 2, self._host_ns)
            is_exact = self.clock.is_at_the_wire and self._random.random() >= self._late_stamps
            frames.append(frame._replace(time=seen, stamp=self._stamp(frame.time if is_exact else seen)))
        return frames


def outcome(case, requirement, *changes, clock=Clock.HARDWARE, host_ns=40_000, late_stamps=0, **options):
    """Plays a case, and returns the requirement's verdict, and the reason if it was not exercised."""
    profile = replace(Profile(), timing=Timing(path_ns=options.pop("path_ns", 100)))
    bench = Bench(profile, StampedLink(changes, clock, host_ns, late_stamps), 1)
    bench.sanity_exchange(bench.new_wire(Readings(), Random(1)))
    assert requirement in plan_of(case).requirements
    script = Script(
        lambda peer: case(peer, **options), case.__annotations__["peer"].__name__ == "ResponderPeer"
    )
    attempt = run_case(
        bench, script, Setup(Encapsulation.IPV4, 256, wrap=False), {requirement}, Readings(), "1"
    )
    if found := [each for each in attempt.findings if each.requirement == requirement]:
        return "violated", found[0].message
    return ("pass", None) if requirement in attempt.exercised else ("not exercised", attempt.reason)
