"""Runs the API's two blocking calls in threads, so that the control channel never blocks on them."""

from __future__ import annotations

import ctypes
import errno
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from mrc_conformance.agents.libmrc.api import CallRefused
from mrc_conformance.agents.libmrc.device import Device
from mrc_conformance.agents.libmrc.library import Failure, log
from mrc_conformance.agents.libmrc.verbs import Verbs
from mrc_conformance.device.protocol.schema import Message

_QP_EVENTS = {
    Verbs.IBV_EVENT_QP_FATAL: "fatal",
    Verbs.IBV_EVENT_QP_REQ_ERR: "invalid_request",
    Verbs.IBV_EVENT_QP_ACCESS_ERR: "access_error",
}
_IDLE_S = 0.01
_RESPONSE_TIMEOUT_NS = 20_000_000
_PATIENCE_S = 0.25
_MOST_WAITING = 64


class AsyncEvents:
    def __init__(self, device: Device, qpn_of: Callable[[int], int | None]) -> None:
        device.library.need("mrc_get_async_event", "mrc_ack_async_event")
        self._device = device
        self._qpn_of = qpn_of
        self._events: deque[Message] = deque(maxlen=4096)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        call = self._device.library.call
        while True:
            event = self._device.library.api.new("mrc_async_event")
            try:
                call("mrc_get_async_event", self._device.context, event)
            except Failure as failure:
                if failure.number not in (errno.EAGAIN, errno.EINTR):
                    log(f"no more asynchronous events: {failure}")
                    return
                time.sleep(_IDLE_S)
                continue
            # Look the QP up first, because once the event is acknowledged the QP may be destroyed.
            qpn = self._qpn_of(event.qp) if event.event_type in _QP_EVENTS else None
            if qpn is None:
                log(f"asynchronous event {event.event_type}")
            else:
                self._events.append({"qpn": qpn, "kind": _QP_EVENTS[event.event_type]})
            call("mrc_ack_async_event", event)

    def take(self) -> list[Message]:
        return [self._events.popleft() for _ in range(len(self._events))]


class EndpointRequests:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._waiting: list[threading.Thread] = []
        self._lock = threading.Lock()
        self.failed_late = 0  # requests that failed after the tester was told that they were sent

    def send(self, kind: int, dscp: int, requests: Any) -> None:
        """Sends requests from a thread, and waits briefly for an error.

        A request that the library rejects must be reported as refused, or the device would be blamed for not
        sending it.
        """
        self._waiting = [thread for thread in self._waiting if thread.is_alive()]
        if len(self._waiting) >= _MOST_WAITING:
            raise CallRefused(f"{_MOST_WAITING} calls of mrc_ctl_ep_batch_send_wait have not returned")
        failures: list[CallRefused] = []
        answered = threading.Event()

        def send_and_wait() -> None:
            responses = (self._device.library.api.type("mrc_ctl_ep_rsp") * max(len(requests), 1))()
            arguments = (dscp, kind, requests, len(requests), _RESPONSE_TIMEOUT_NS, responses, ctypes.c_int())
            try:
                self._device.library.call("mrc_ctl_ep_batch_send_wait", self._device.context, *arguments)
            except CallRefused as failure:
                if getattr(failure, "number", None) != errno.ETIMEDOUT:
                    with self._lock:
                        failures.append(failure)
                        self.failed_late += answered.is_set()

        thread = threading.Thread(target=send_and_wait, daemon=True)
        self._waiting.append(thread)
        thread.start()
        thread.join(_PATIENCE_S)
        with self._lock:
            answered.set()
            if failures:
                raise failures[0]
