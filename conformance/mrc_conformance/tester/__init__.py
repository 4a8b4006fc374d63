"""The tester: a small scripted peer that sends stimulus and records a trace. It judges nothing itself."""

from mrc_conformance.tester.case import exercises, exercises_switch
from mrc_conformance.tester.peer import RequestorPeer
from mrc_conformance.tester.responding.peer import ResponderPeer
from mrc_conformance.tester.switching.peer import SwitchPeer

__all__ = ["RequestorPeer", "ResponderPeer", "SwitchPeer", "exercises", "exercises_switch"]
