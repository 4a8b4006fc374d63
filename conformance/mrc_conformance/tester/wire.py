"""Sends and receives frames for one case, and records them in its trace."""

from collections.abc import Callable
from random import Random

from mrc_conformance.device.attachment import Attachment, WireFrame
from mrc_conformance.device.net.neighbours import is_neighbour_traffic
from mrc_conformance.device.profile.model import Profile
from mrc_conformance.judge.engine import Judge
from mrc_conformance.judge.trace import Forgotten, Frame
from mrc_conformance.judge.trackers.context import Settings
from mrc_conformance.tester.pace import Pace
from mrc_conformance.tester.recorder import Recorder, content_of
from mrc_conformance.tester.requests import Request, RequestPath
from mrc_conformance.tester.variation import USUAL
from mrc_spec.constants import MRC_OPCODE_SPACE, UDP_PORTS
from mrc_spec.decode import FrameError, ip_offsets
from mrc_spec.icrc_mistakes import Icrc
from mrc_spec.packets import Packet, Probe

_EPHEMERAL_PORTS = 1 << 14
_FORGOTTEN = Forgotten()


class Wire(Recorder[Judge]):
    def __init__(
        self,
        attachment: Attachment,
        profile: Profile,
        pace: Pace,
        judge: Judge,
        random: Random,
        is_aside: Callable[[Packet], bool],
    ) -> None:
        """`is_aside` picks out the device's packets that belong to no QP of this case."""
        super().__init__(attachment, profile, pace, judge)
        self.random = random
        self.settings = Settings(judge.context.facts)
        self.variation = USUAL  # for all but the sentinels
        self.stamps = False  # Whether to have requests stamped as they leave, which slows sending down.
        self.replies: list[Frame] = []
        self.listeners: list[Callable[[Packet], None]] = []
        self._is_aside = is_aside
        self._kept = 0  # the events that `forget_frames` has gone over
        self._sport = random.randrange(_EPHEMERAL_PORTS)

    def send(
        self, route: RequestPath, request: Request, port: int, *, sentinel: bool = False
    ) -> Packet | FrameError:
        """Builds, records and sends a request's frame. Returns the frame as decoded."""
        settings = self.settings
        # An odd stride gives each request a source port of its own, which identifies its reply.
        self._sport = (self._sport + 0x1235) % _EPHEMERAL_PORTS
        link, sport = settings.facts.links[port], 0xC000 | self._sport
        if self.variation.values and not sentinel:
            request = request.but(variation=self.variation)
        if self.profile.has_port_addresses:
            request = request.but(port=port)  # An outer header has the addresses of its port.
        data = route.frame(request, link, settings.udp_port, settings.dscps, sport, self.random)
        content = content_of(data, (settings.dscps.trimmed, settings.dscps.trimmed_lasthop))
        self.record(
            frame := Frame(self.number(), self.attachment.now(), port, False, data, content, sentinel)
        )
        if self.stamps and not sentinel:
            frame.stamp = self.attachment.send_stamped(port, data)
        else:
            self.attachment.send(port, data)
        self.allow(4)
        return content

    def forget_frames(self) -> None:
        """Drops the frames so far from the evidence, so that a case of a million needs little memory."""
        self.events[self._kept :] = [
            _FORGOTTEN if type(each) is Frame else each for each in self.events[self._kept :]
        ]
        self._kept, self.replies = len(self.events), []

    def take(self, received: WireFrame) -> None:
        content = content_of(received.data, ())
        if self._is_chatter(received, content):
            return
        aside = isinstance(content, Packet) and self._is_aside(content)
        if aside and isinstance(content, Probe):
            # Any QP may probe at any time, and a probe from outside the case is no evidence.
            self.count_frame(received.time)
            return
        frame = Frame(self.number(), received.time, received.port, True, received.data, content, aside)
        frame.intake, frame.stamp = self.attachment.received_at, received.stamp
        self.replies.append(frame)
        self.heard(frame)
        if isinstance(content, Packet) and not aside:
            for listener in self.listeners:
                listener(content)

    def _is_chatter(self, received: WireFrame, content: Packet | FrameError) -> bool:
        """Returns whether a frame is unrelated traffic, which stays out of the trace."""
        if not self.attachment.real_time:
            return is_neighbour_traffic(received.data)
        link = self.settings.facts.links[received.port]
        to_our_mac = received.data[:6] == link.mac
        if isinstance(content, FrameError) and content.other_traffic:
            return True
        try:
            envelope = content.envelope if isinstance(content, Packet) else ip_offsets(received.data)[0]
        except FrameError:
            return not (to_our_mac and received.data[6:12] == link.peer_mac)
        ip, profile = envelope.ip, self.profile
        if not (ip.dst in profile.tester_addresses or (to_our_mac and ip.src in profile.device_addresses)):
            return True
        settings = self.settings
        if envelope.udp.dport in (*UDP_PORTS, settings.udp_port, settings.facts.udp_port):
            return False
        # On any other UDP port, a frame counts as MRC only if it has an MRC opcode and an iCRC that is right,
        # or wrong in a known way. Anything less could be chance.
        if not isinstance(content, Packet) or content.bth.opcode not in MRC_OPCODE_SPACE:
            return True
        return not (content.icrc_ok or (content.icrc_ok is False and Icrc(received.data).mistakes()))
