"""Pairs the endpoint requests in a capture with their responses."""

from mrc_conformance.judge.capture_trackers.directory import Directory
from mrc_conformance.judge.capture_trackers.engine import CaptureEngine
from mrc_conformance.judge.capture_trackers.options import CLOCK_SLACK_NS, SHOWN_AT, Tap
from mrc_conformance.judge.capture_trackers.wrong_icrcs import is_acceptable
from mrc_conformance.judge.trace import Frame
from mrc_conformance.judge.trackers.observations import EndpointAnswer, Exchange, ExchangeClosed
from mrc_conformance.judge.trackers.requestor.observations import EndpointAsked
from mrc_conformance.judge.trackers.triggers import reflects_timestamp
from mrc_spec.packets import EndpointRequest, EndpointResponse

MOST_OPEN = 1024
_MOST_COPIES = 16


class CapturedExchanges:
    def __init__(self, engine: CaptureEngine, directory: Directory) -> None:
        self._engine, self._directory = engine, directory
        self._open: dict[tuple[bytes, int], list[Exchange]] = {}  # by the requestor and the id
        self._overflowed = False
        self.given_up = 0  # requests and responses that went unpaired for want of room

    def note_request(self, frame: Frame, request: EndpointRequest) -> None:
        ip, engine = request.envelope.ip, self._engine
        asker, asked = self._directory.host(ip.src), self._directory.host(ip.dst)
        engine.hear(engine.rule_set(asker.declared), EndpointAsked(asker, frame.number, frame, request, None))
        alone = asked.last_request is None or frame.time - asked.last_request >= asked.settle_ns
        asked.last_request = frame.time
        copies = self._open.setdefault((ip.src, request.bth.psn & 0xFFFF), [])
        copies.append(Exchange(frame, request, alone))
        if len(copies) > _MOST_COPIES or len(self._open) > MOST_OPEN:
            self._overflowed = True
            oldest = [copies.pop(0)] if len(copies) > _MOST_COPIES else self._open.pop(next(iter(self._open)))
            self.given_up += not all(each.answered for each in oldest)
            self._close(oldest, frame.time)

    def note_response(self, frame: Frame, response: EndpointResponse, began: int) -> None:
        """Pairs a response with its request. `began` is the time of the capture's first frame."""
        ip, engine = response.envelope.ip, self._engine
        host, view = self._directory.host(ip.src), self._directory.endpoint_view(ip.dst, ip.src)
        with_its_id = self._open.get((ip.dst, response.bth.psn & 0xFFFF), [])
        # A device with several addresses may answer from another.
        copies = [copy for copy in with_its_id if copy.request.envelope.ip.dst == ip.src]
        for copy in copies or with_its_id:
            copy.answered = True
        # The rules take the time between the two frames as an upper bound, so add the capture's clock slack.
        late = Frame(frame.number, frame.time + CLOCK_SLACK_NS, frame.port, True, frame.data, response)

        def fit(copy: Exchange) -> tuple[bool, bool]:
            stamped = reflects_timestamp(
                copy.request, response.eeth.tx_timestamp, late.time - copy.frame.time
            )
            return copy.request.erth.op == response.eeth.op, stamped

        exchange = max(copies, key=fit, default=None)
        if exchange and view is Tap.RESPONDER:
            host.note_answer(frame.time, exchange.frame.number)
        unasked = not (with_its_id or self._overflowed) and frame.time - began >= host.settle_ns
        self.given_up += self._overflowed and not with_its_id
        if exchange or unasked:
            answer = EndpointAnswer(host, frame.number, late, response, exchange)
            engine.hear(engine.rule_set(host.declared | SHOWN_AT[view]), answer)

    def conclude(self, now: int) -> None:
        for copies in self._open.values():
            self._close(copies, now)

    def _close(self, exchanges: list[Exchange], now: int) -> None:
        for exchange in exchanges:
            ip = exchange.request.envelope.ip
            host, view = self._directory.host(ip.dst), self._directory.endpoint_view(ip.src, ip.dst)
            overdue = ip.dscp in host.whole_dscps and host.settled_through(now) >= exchange.frame.number
            if exchange.answered or (overdue and is_acceptable(exchange.frame, exchange.request)):
                closed = ExchangeClosed(host, exchange.frame.number, exchange)
                self._engine.hear(self._engine.rule_set(host.declared | SHOWN_AT[view]), closed)
