"""One attempt at one case: its trace, what it has set up on the device, and how it waits for silence.

All of a case's peers share one session. It records what they do to the device as trace events, and undoes
their set-up when it closes. Silence is evidence only if the device was running, so `settle` puts a sentinel's
ping on each side of its pause.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from random import Random

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.judge import trace
from mrc_conformance.judge.blocks import without
from mrc_conformance.judge.trackers.readings import Readings
from mrc_conformance.tester.bench import Bench
from mrc_conformance.tester.case import Inconclusive, NotExercised
from mrc_conformance.tester.pace import Pace
from mrc_conformance.tester.requests import Request, RequestPath, WritePacket
from mrc_conformance.util import processes
from mrc_conformance.util.errors import DeviceLost, DeviceRefused
from mrc_spec.device import Part, Queue, Region, Setting, Status

FILL = 0xA5
_MAX_SETTLE_ROUNDS = 16
_MOST_HOMES = 3
_FIRST_POLL_INTERVAL_NS = 500


def _if_able(undo: Callable[[], object]) -> None:
    with suppress(DeviceRefused):
        undo()


class Session:
    def __init__(self, bench: Bench, readings: Readings, random: Random, pace: Pace | None = None) -> None:
        self.bench = bench
        self.control = bench.control
        self.random = random
        self.wire = bench.new_wire(readings, random, pace)
        self.pace = self.wire.pace
        self.routes: list[RequestPath] = []
        self.homes: list[int] = []  # the further ports whose addresses its QPs have
        self.regions: list[Region] = []
        self.completions = 0
        self.sends_completed: defaultdict[int, dict[int, Status]] = defaultdict(dict)  # by QPN and wr_id
        # The longest time that the tester has had to poll for a completion.
        self.completion_lag_ns = 0
        self._cleanup = ExitStack()
        self._last_cleanup = self._cleanup.enter_context(ExitStack())
        self._unsettled_ports: set[int] = set()
        self._unpinged_ports: set[int] = set()
        self._deferred: list[tuple[RequestPath, Request]] = []
        self._burst = 0
        self._pinging = False
        self._dropped = bench.attachment.dropped()
        self._resent = bench.sentinels_resent

    @property
    def _timers_run(self) -> bool:
        return self.wire.judge.timers_run

    @property
    def patience_ns(self) -> int:
        """How long to wait for something that the device owes with no deadline."""
        return self.pace.reply_timeout_ns if self._timers_run else self.pace.longest_wait_ns

    def await_control(self) -> None:
        """Waits for earlier control calls to take effect. Call it before sending traffic."""
        changed_at, self.control.changed_at, pace = self.control.changed_at, None, self.pace
        self.control.setting_changed = False
        if changed_at is not None and pace.control_delay_ns:
            delay = pace.pause_ns if pace.pause_ns and self._timers_run else pace.control_delay_ns
            self.wire.wait(max(changed_at + delay - self.bench.attachment.now(), 0))

    def await_settings(self) -> None:
        """Waits for a changed setting to take effect, since a QP may keep the value that it starts with."""
        if self.control.setting_changed:
            self.await_control()

    def await_completions(self) -> None:
        """Waits so that an unexpected completion has as long to appear as the device's others take."""
        if (rest := 2 * self.pace.completion_lag_ns - self.pace.settle_ns) > 0:
            self.wire.wait(rest)

    def needs(self, part: Part) -> None:
        """Ends the case as not exercised if the device is a block without this part."""
        if part in self.bench.declared.lacks:
            raise NotExercised(without(part))

    def _refuse_what_a_block_cannot_judge(self, request: Request) -> None:
        self.needs(Part.RESPONDER)
        if isinstance(request, WritePacket):
            if request.rqmsn is not None or request.immediate is not None:
                self.needs(Part.COMPLETIONS)
            writable = (each for each in self.regions if each.remote_write and each.r_key == request.r_key)
            if not any(each.holds(request.va, len(request.payload)) for each in writable):
                self.needs(Part.MEMORY)

    def send(self, route: RequestPath, request: Request) -> None:
        if self.bench.declared.lacks:
            self._refuse_what_a_block_cannot_judge(request)
        self.await_control()
        if self._burst >= self.bench.profile.limits.burst and not self._pinging:
            self.ping(self._unpinged_ports)  # keeps what is in flight within the bed's buffers
        port = request.port or route.home or self.bench.declared.ports[0]
        self._unsettled_ports.add(port)
        self._unpinged_ports.add(port)
        self._burst += 1
        self.wire.send(route, request, port)

    def defer(self, route: RequestPath, request: Request) -> None:
        """Queues a request for `settle` to send, once the device has had the settle time to recover."""
        self._deferred.append((route, request))
        self._unsettled_ports.add(request.port or route.home or self.bench.declared.ports[0])

    def other_homes(self, envelope: Encapsulation) -> list[int]:
        """Returns a few further ports that have addresses of their own, for a case to connect QPs with.

        Each gets a sentinel until the session closes, since the usual one may not be answered there.
        """
        able = [port for port, accepted in self.bench.homes.items() if accepted]
        if envelope.is_srv6 or not able:
            return []
        self.homes = sorted(self.random.sample(able, min(len(able), _MOST_HOMES)))
        for port in self.homes:
            self._last_cleanup.enter_context(self.bench.extra_sentinel(self.wire, envelope, port))
        return self.homes

    def ping(self, ports: set[int]) -> None:
        """Pings the sentinel on each port. Raises DeviceLost if the device does not answer."""
        self.await_control()
        ordered = sorted(ports)
        self._burst, self._unpinged_ports, self._pinging = 0, set(), True
        for port in ordered if self.bench.responds else ():
            if not self.bench.sentinel_on(port).ping(self.wire, port):
                waited = sum(self.bench.sentinel.waits(self.wire)) / 1e6
                raise DeviceLost(
                    f"the device went silent: a sentinel on port {port} got no answer in {waited:,.0f} ms"
                )
        self._pinging = False

    def settle(self) -> None:
        """Waits until every request sent so far has had every reply that it is going to get."""
        if not self._unsettled_ports:
            return
        for _ in range(_MAX_SETTLE_ROUNDS):
            ports, self._unsettled_ports = self._unsettled_ports, set()
            self.ping(ports)
            pause = max(self.pace.settle_ns, 0 if self._timers_run else self.pace.reply_pause_ns)
            self.wire.wait(pause)
            self.ping(ports)  # the silence counts only if the device was running to the end of it
            deferred, self._deferred = self._deferred, []
            for route, request in deferred:
                self.send(route, request)
            if not self._unsettled_ports:  # Otherwise a NACKed packet was sent again meanwhile.
                self.wire.record(trace.Settled(pause))
                return
        raise Inconclusive("the device keeps refusing packets for want of resources")

    def wait_for(self, condition: Callable[[], object], *, patiently: bool = False) -> bool:
        """Waits until the condition holds or the trace has settled, and returns whether it holds.

        A QP's reply is overdue once the trace settles. Set `patiently` for a reply that firmware may send, to
        wait for `patience_ns` instead.
        """
        # On a changed UDP port the sentinel's own QP may not answer.
        if patiently or self.wire.settings.has_another_udp_port:
            return self.wire.wait(self.patience_ns, condition)
        if not self.wire.wait(self.pace.settle_ns, condition):
            self.settle()
        return bool(condition())

    def wait_in_silence(self, condition: Callable[[], object]) -> None:
        """Waits for replies without pinging, since a ping may bring out a reply whose own timer is broken.

        If the condition never holds, they are overdue. The next ping shows that the device was running.
        """
        pause = max(self.patience_ns, self.pace.settle_ns)
        if not self.wire.wait(pause, condition):
            self.wire.record(trace.Settled(pause, pinged=False))

    def poll_until(self, condition: Callable[[], object]) -> None:
        """Records completions and events until the condition holds or `patience_ns` has passed."""
        if Part.COMPLETIONS in self.bench.declared.lacks:
            self.wire.wait(self.patience_ns, condition)
            return
        interval, began, patience = _FIRST_POLL_INTERVAL_NS, self.bench.attachment.now(), self.patience_ns
        while True:
            waited = self.bench.attachment.now() - began
            completions, events = self.control.poll()
            for event in events:
                self.wire.record(trace.Notified(event))
            for completion in completions:
                self.completions += 1
                if completion.queue is Queue.SEND:
                    self.sends_completed[completion.qpn][completion.wr_id] = completion.status
                self.completion_lag_ns = max(self.completion_lag_ns, waited)
                self.wire.record(trace.Completed(completion))
            if condition() or waited >= patience:
                return
            self.wire.wait(min(interval, patience - waited))
            interval = min(interval * 2, max(self.bench.profile.timing.settle_ns, waited // 4))

    def drain_completions(self) -> None:
        """Polls for every completion that is owed, then tells the rules that any still missing is overdue."""
        self.poll_until(lambda: not self.wire.judge.awaits_a_completion())
        self.wire.record(trace.CompletionsDrained())

    def register(self, length: int, *, remote_write: bool = True, address: int | None = None) -> Region:
        """Registers and fills a region, which is deregistered when the session closes."""
        return self.adopt(self.control.register_memory(length, remote_write=remote_write, address=address))

    def adopt(self, region: Region) -> Region:
        self.regions.append(region)
        self.on_exit(lambda: self.deregister(region))
        self.fill(region)
        return region

    def deregister(self, region: Region) -> None:
        if region in self.regions:
            self.regions.remove(region)
            self.control.deregister_memory(region)
            self.wire.record(trace.MemoryFreed(region))

    def post_receive(self, qpn: int, wr_id: int) -> None:
        self.needs(Part.COMPLETIONS)
        self.control.call("post_receive", qpn=qpn, wr_id=wr_id)
        self.wire.record(trace.ReceivePosted(qpn, wr_id))

    def fill(self, region: Region) -> None:
        self.control.call("fill_memory", r_key=region.r_key, byte=FILL)
        self.wire.record(trace.MemoryFilled(region, FILL))

    def read_memory(self) -> None:
        for region in () if Part.MEMORY in self.bench.declared.lacks else self.regions:
            self.wire.record(trace.MemoryRead(region, self.control.read_memory(region)))

    def configure(self, setting: Setting, value: int, qpn: int | None = None) -> None:
        """Changes a setting by the agent or the profile's command. Raises NotExercised if it is fixed."""
        profile, way = self.bench.profile, self.bench.declared.settings[setting]
        if way == "fixed":
            raise NotExercised(f"the {setting} setting is fixed; a profile can name a command for it")
        if way == "api":
            self.control.call(
                "configure", setting=setting, value=value, **({} if qpn is None else {"qpn": qpn})
            )
        else:
            command = [word.replace("{value}", str(value)).replace("{qpn}", str(qpn)) for word in way]
            result = processes.run(setting, command, profile.folder, profile.timing.command_timeout_s)
            if result.trouble:
                raise DeviceRefused(result.trouble)
            self.control.changed_at = self.bench.attachment.now()
        self.control.setting_changed = True
        change = trace.Configured(setting, value, qpn)
        self.wire.settings.configure(change, replies_pending=False)
        self.wire.record(change)

    @contextmanager
    def changed(self, setting: Setting, value: int, usual: int) -> Iterator[None]:
        """Changes a device-wide setting within a `with` block, and restores it whatever happens."""
        self.settle()
        self.configure(setting, value)
        try:
            yield
        except BaseException:
            with suppress(DeviceLost, DeviceRefused):  # what stopped the case matters more
                self.configure(setting, usual)
            raise
        try:
            self.configure(setting, usual)
        except DeviceRefused as error:
            raise DeviceLost(f"a setting could not be put back: {error}") from None

    def set_port(self, port: int, *, enabled: bool) -> None:
        self.control.call("set_port", port=port, enabled=enabled)
        change = trace.PortSet(port, enabled)
        self.wire.settings.set_port(change)
        self.wire.record(change)

    def on_exit(self, undo: Callable[[], object]) -> None:
        """Has `close` call `undo`. The latest is called first, and a refusal by the device is ignored."""
        self._cleanup.callback(_if_able, undo)

    def last_on_exit(self, undo: Callable[[], object]) -> None:
        """Has `close` call `undo` after those of `on_exit`, to free what a QP may use while it exists."""
        self._last_cleanup.callback(_if_able, undo)

    def close(self) -> None:
        self._cleanup.close()

    def spoilt_by(self) -> str | None:
        """Returns what went wrong with the test bed during this attempt, or None."""
        if self.bench.attachment.dropped() != self._dropped:
            return "the test bed dropped frames"
        if self.bench.attachment.real_time and self.bench.sentinels_resent != self._resent:
            return "a sentinel was lost or answered late"
        return None
