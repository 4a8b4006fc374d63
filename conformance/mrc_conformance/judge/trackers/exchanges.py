"""Pairs endpoint responses with their requests."""

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.observations import EndpointAnswer, Exchange, ExchangeClosed
from mrc_conformance.judge.trackers.triggers import reflects_timestamp
from mrc_spec.packets import EndpointRequest, EndpointResponse


class Exchanges:
    """The endpoint requests that were sent to the device, and whether each has been answered."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.noisy = False  # the device has been sent a repeated request, or a response
        self._by_id: dict[int, list[Exchange]] = {}
        self._open: list[Exchange] = []

    def note_request(self, frame: Frame, request: EndpointRequest, *, alone: bool) -> None:
        copies = self._by_id.setdefault(request.bth.psn & 0xFFFF, [])
        self.noisy |= bool(copies)
        copies.append(Exchange(frame, request, alone))
        self._open.append(copies[-1])

    def note_response(self, frame: Frame, response: EndpointResponse) -> EndpointAnswer:
        copies = self._by_id.get(response.bth.psn & 0xFFFF, [])
        for copy in copies:
            copy.answered = True  # One response is enough for a request that was repeated.

        def fit(copy: Exchange) -> bool:
            return reflects_timestamp(copy.request, response.eeth.tx_timestamp, frame.time - copy.frame.time)

        return EndpointAnswer(self.context, frame.number, frame, response, max(copies, key=fit, default=None))

    def open(self) -> list[ExchangeClosed]:
        """Returns what `close` would, but leaves the exchanges open."""
        return [ExchangeClosed(self.context, exchange.frame.number, exchange) for exchange in self._open]

    def close(self) -> list[ExchangeClosed]:
        closing, self._open = self.open(), []
        return closing
