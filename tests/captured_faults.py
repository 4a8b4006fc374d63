"""Captures of a device that has a seeded fault, as a lab that knows its QPs' settings would take them."""

from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

from capture_files import violations
from lab_draws import DECLARED, ENDPOINT_CHANGES, profile
from mrc_conformance.capture.reader import CaptureRecord
from mrc_conformance.device.profile.model import SIMULATED_DEVICE, Encapsulation
from mrc_conformance.judge import trace
from mrc_conformance.runner.attempts import Script
from mrc_conformance.runner.options import Options
from mrc_conformance.runner.station import Station
from mrc_conformance.tester.case import Setup
from mrc_conformance.tools.check.options import CaptureOptions, Tap
from mrc_conformance.tools.selfcheck.trials import attached, run_cases
from mrc_spec import psn
from traffic import Scene, transfer

FAULTS = {name: change.requirement for name, change in ENDPOINT_CHANGES.items() if change.requirement}
OF_THE_REFERENCE = DECLARED + (
    "udp_port: 4971\ncapabilities: {trim_nack: yes, trim_lasthop: yes, ev_probe: yes, dynamic_mpr: yes}\n"
    "limits: {sack_threshold: 16384, loss_packets: 96}\n"
)
REPEATS = 5  # What a missed frame could explain has to happen several times.

# A reply is owed only by a QP that answers before and after, which a case has no need to arrange.
STIMULI = {
    "no-sack-on-rtx": lambda peer: [peer.singles(1)[0].but(ack_request=False).with_bth(rtx=1)],
    "threshold-counts-payload": lambda peer: [
        peer.write(length=16)[0].but(ack_request=False) for _ in range(20)
    ],
    "probe-reserved-bits-checked": lambda peer: [peer.probe().with_bth(inv_res=1)],
    "probe-psn-checked": lambda peer: [peer.probe().with_bth(psn=0x400000)],
    "unsupported-opcode-dropped": lambda peer: [peer.singles(1)[0].but(opcode=0xC4)],
    "nak-psn-too-high": lambda peer: [peer.singles(1, ack_request=True)[0].but(dmalen=1 << 20)],
    "trim-is-length-error": lambda peer: [peer.trimmed(peer.singles(1)[0])],
    "lasthop-trim-ignored": lambda peer: [peer.trimmed(peer.singles(1)[0], lasthop=True)],
    "probe-id-15-bits": lambda peer: [peer.probe().but(probe_id=0x8123)],
    "icrc-not-checked": lambda peer: [peer.singles(1, ack_request=True)[0].but(bad_icrc=True)],
    "p-key-not-checked": lambda peer: [peer.singles(1, ack_request=True)[0].with_bth(p_key=0x8123)],
}
SMALL_WINDOW = Scene(most_packets=200, messages=8, qps=1, rounds=3, mishaps=0.03, negotiated=False)
LONE_PACKETS = Scene(most_packets=1, messages=1, qps=1, rounds=40, mishaps=0.4, timeout=12)
SCENES = {
    "send-window-two-long": SMALL_WINDOW,
    "send-window-from-sacks": SMALL_WINDOW,
    "timer-half-as-long": LONE_PACKETS,
}


def one_packet_with_an_srh(peer):
    """The QP answers packets without an SRH before and after it, so it is known to exist."""
    peer.warm_up()
    (write,) = peer.singles(1, ack_request=True)
    peer.session.send(replace(peer.route, envelope=Encapsulation.SRV6_SRH), write)
    peer.settle()
    peer.ask_state()


def described(timeout, mpr, dynamic, linear, exponential, evs):
    captured = (
        f"mpr: {mpr}, dynamic_mpr: {dynamic}, linear_retries: {linear}, exponential_retries: {exponential}"
    )
    return profile(
        f"{OF_THE_REFERENCE}timing: {{settle_ms: 0.4, captured_timeout: {timeout}, timer_lateness: 4}}\n"
        f"captured: {{{captured}{f', evs: {evs}' if evs > 1 else ''}}}"
    )


def settings_in(attempt):
    """The settings of a case's QPs, if all have the same."""
    sends = any(isinstance(each, trace.WritePosted) for each in attempt.events)
    found = {
        (
            (qp := each.attributes).timeout,
            qp.peer_mpr if sends else qp.mpr,
            qp.peer_dynamic_mpr,
            qp.linear_retries,
            qp.exponential_retries,
            len(each.ev_profile.evs) if each.ev_profile else 0,
        )
        for each in attempt.events
        if isinstance(each, trace.Connected)
    }
    return found.pop() if len(found) == 1 else None


def of_attempts(attempts):
    """Yields one capture of each set of attempts that have the same settings, one after another."""
    by_settings = defaultdict(list)
    for attempt in attempts:
        records = by_settings[settings_in(attempt)]
        frames = [each for each in attempt.events if isinstance(each, trace.Frame)]
        start = records[-1].time + 10**8 if records else 0
        # The sentinel's QP lasts from case to case, and has other settings.
        records += [
            CaptureRecord(start + each.time - frames[0].time, each.data, 0)
            for each in frames
            if not each.sentinel
        ]
    for settings, records in by_settings.items():
        declared = (
            described(*settings) if settings else profile(OF_THE_REFERENCE + "timing: {settle_ms: 0.4}")
        )
        yield records, CaptureOptions(Tap.RESPONDER, SIMULATED_DEVICE.all, declared)


def of_the_cases(name, requirement):
    """The requirement's own cases, played to the reference with that change, or with none."""
    attempts, play = [], Station.play
    options = Options(faults=(name,) if name else ())
    with patch.object(
        Station, "play", lambda *given, **named: attempts.append(play(*given, **named)) or attempts[-1]
    ):
        for seed in range(1, REPEATS + 1):
            with attached(replace(options, seed=seed)) as (_, station):
                if name in STIMULI:

                    def provoke(peer):
                        peer.warm_up()
                        peer.send(*STIMULI[name](peer))
                        peer.settle()

                    station.play(Script(provoke), Setup(Encapsulation.IPV4, 256, False), set(), "")
                elif name == "packets-with-an-srh-dropped":
                    setup = Setup(Encapsulation.SRV6_DECAPSULATED, 256, False)
                    station.play(Script(one_packet_with_an_srh), setup, set(), "")
                else:
                    list(run_cases(station, lambda case: requirement in case.plan.requirements))
    return of_attempts([each for each in attempts if each.findings or not name])


def of_traffic(name):
    scenes = [
        Scene(each, first_psn=psn.MODULUS - 40, mishaps=0.03, rounds=4) for each in ("ipv6", "ipv4", "srv6")
    ]
    for seed, scene in enumerate([SCENES[name]] if name in SCENES else scenes, 1):
        taps = transfer(scene, [name], seed, 3000).taps
        declared = described(scene.timeout, scene.mpr, scene.negotiated, 7, 25, scene.evs)
        for tap in ("responder", "requestor"):
            yield taps[tap], CaptureOptions(Tap(tap), profile=declared)


def proven(name, folder):
    """Yields, for each capture of that fault, the requirements and verdicts that it proves of the device."""
    for source in (lambda: of_traffic(name), lambda: of_the_cases(name, FAULTS[name])):
        for records, options in source():
            charges = violations(folder, records, options)
            own = [
                each for each in charges if not each.doubt and (not options.at or each.address in options.at)
            ]
            yield {(each.suspicion.requirement, each.suspicion.verdict) for each in own}
