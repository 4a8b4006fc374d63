"""Waiting on a requestor: for it to act on its feedback and fall silent, and for its completions."""

from mrc_conformance.judge import trace
from mrc_conformance.tester.session import Session

_MOST_QUIESCE_SETTLE_TIMES = 8  # settle times; a device whose timer is shorter than that never falls silent


class RequestorMonitor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.data_frames = 0
        # The ports that have carried feedback since the device last quiesced, the most recent last.
        self.ports: dict[int, None] = {}

    def now(self) -> int:
        return self._session.bench.attachment.now()

    def _ping(self) -> None:
        session = self._session
        settings = session.wire.settings
        if settings.has_another_udp_port:
            return  # the sentinel's own QP may not answer on a changed port
        ports = (*session.bench.declared.planes, *session.homes)
        working = [port for port in ports if port not in settings.dead_ports]
        for port in [port for port in reversed(self.ports) if port in working] or working[:1]:
            session.ping({port})

    def quiesce(self, *, sentinel: bool = False) -> bool:
        """Waits for the device to stop sending data, and returns whether it did.

        In real time, or if `sentinel` is set, pings before and after the wait show that the device has caught
        up. Virtual time needs no such proof.
        """
        session, settle = self._session, self._session.pace.settle_ns
        session.await_control()
        pinging = sentinel or session.bench.attachment.real_time
        if pinging:
            self._ping()
        give_up, silent = self.now() + _MOST_QUIESCE_SETTLE_TIMES * settle, False
        time = self.now()
        while not silent and time < give_up:
            silent = self._stays_silent(settle)
            time, seen = self.now(), self.data_frames
            if pinging and (silent or time >= give_up):
                self._ping()
            silent &= self.data_frames == seen
        self.ports = {}
        session.wire.record(trace.Quiesced(time, silent))
        return silent

    def _stays_silent(self, duration: int) -> bool:
        seen = self.data_frames
        return not self._session.wire.wait(duration, lambda: self.data_frames > seen)
