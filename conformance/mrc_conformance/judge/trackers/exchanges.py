"""Pairs endpoint responses with their requests."""

from collections import deque

from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.context import Context
from mrc_conformance.judge.trackers.observations import EndpointAnswer, Exchange, ExchangeClosed
from mrc_conformance.judge.trackers.triggers import reflects_timestamp
from mrc_spec.packets import EndpointRequest, EndpointResponse

_MOST_COPIES = 16  # of one id


class Exchanges:
    """The endpoint requests that were sent to the device, and whether each has been answered."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._by_id: dict[int, list[Exchange]] = {}
        self._open: deque[Exchange] = deque()

    def note_request(
        self, frame: Frame, request: EndpointRequest, *, alone: bool, misaddressed: bool
    ) -> None:
        copies = self._by_id.setdefault(request.bth.psn & 0xFFFF, [])
        self.context.endpoint_noise |= bool(copies)
        copies.append(Exchange(frame, request, alone, misaddressed))
        if request.icrc_ok is not False and not misaddressed:  # Any other is owed no answer.
            self._open.append(copies[-1])
        del copies[:-_MOST_COPIES]

    def note_response(self, frame: Frame, response: EndpointResponse) -> EndpointAnswer:
        copies = self._by_id.get(response.bth.psn & 0xFFFF, [])
        for copy in copies:
            copy.answered = True  # One response is enough for a request that was repeated.

        def fit(copy: Exchange) -> tuple[bool, bool]:
            elapsed = self.context.facts.most_between(copy.frame, frame)
            stamp_fits = reflects_timestamp(copy.request, response.eeth.tx_timestamp, elapsed)
            return copy.request.erth.op == response.eeth.op, stamp_fits

        answered = copies[0] if len(copies) == 1 else max(copies, key=fit, default=None)
        return EndpointAnswer(self.context, frame.number, frame, response, answered)

    def open(self) -> list[ExchangeClosed]:
        """Returns what `close` would make, but leaves the exchanges open."""
        return [ExchangeClosed(self.context, exchange.frame.number, exchange) for exchange in self._open]

    def close(self, through: int) -> None:
        """Makes `ExchangeClosed` for each open request up to that frame."""
        while self._open and self._open[0].frame.number <= through:
            exchange = self._open.popleft()
            self.context.rules.check(ExchangeClosed(self.context, exchange.frame.number, exchange))
