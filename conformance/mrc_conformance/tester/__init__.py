"""The tester: a small scripted peer that sends stimulus and records a trace. It judges nothing itself.

A case drives a peer: `RequestorPeer` to test a responder, `ResponderPeer` to test a requestor, or
`SwitchPeer` to test a switch. A `Bench` holds what lasts for the whole run, and a `Session` what lasts for
one attempt at a case. Every frame passes through a `Wire`, which records it in the trace and feeds it to the
rule engine. A `Pace` says how long to wait, and a `Sentinel` shows that a silent device is still alive.
"""

from mrc_conformance.tester.case import exercises, exercises_switch
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.responding.peer import ResponderPeer
from mrc_conformance.tester.switching.peer import SwitchPeer

__all__ = ["RequestorPeer", "ResponderPeer", "SwitchPeer", "exercises", "exercises_switch"]
