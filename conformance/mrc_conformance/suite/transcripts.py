"""Makes a case of each golden transcript."""

from collections.abc import Callable
from typing import Any

from mrc_conformance.device.profile.model import Encapsulation
from mrc_conformance.tester import RequestorPeer, ResponderPeer, SwitchPeer, exercises, exercises_switch
from mrc_conformance.tester.transcripts import to_requestor, to_responder, to_switch
from mrc_conformance.tester.transcripts.expectations import call_in
from mrc_conformance.util.errors import UsageError
from mrc_conformance.vector_files import folder
from mrc_conformance.vector_files.spelling import Entry

Case = Callable[..., None]
_PLAYERS: dict[str, tuple[type, Callable[[Entry, Any], None]]] = {
    "responder": (RequestorPeer, to_responder.play),
    "requestor": (ResponderPeer, to_requestor.play),
    "switch": (SwitchPeer, to_switch.play),
}


def case_for(transcript: Entry) -> Case:
    role, name = transcript["id"].split("/")
    kind, play = _PLAYERS[role]

    def case(peer: Any) -> None:
        play(transcript, peer)
        judge = (peer if role == "switch" else peer.session).wire.judge
        if any(judge.applies(aim) and aim not in judge.exercised for aim in transcript["requirements"]):
            peer.cannot("the device went another way than the transcript, so its point was not reached")

    case.__name__, case.__annotations__["peer"] = f"test_transcript_{name}", kind
    if role == "switch":
        return exercises_switch(*transcript["requirements"], each=to_switch.subjects_for(transcript))(case)
    # One that is not about its IP version is played in whichever the device has.
    is_ipv6 = ":" in call_in(transcript["setup"], "connect_qp")["peer_address"]
    own = Encapsulation.IPV6 if is_ipv6 else Encapsulation.IPV4
    over = [own] if name.endswith(own) else [Encapsulation.IPV6, Encapsulation.IPV4]
    return exercises(*transcript["requirements"], over=over, once=True)(case)


def cases_of(role: str) -> list[Case]:
    try:
        return [case_for(each) for each in folder.read_kind(folder.INSTALLED, role)]
    except (KeyError, ValueError, TypeError, StopIteration) as error:
        raise UsageError(
            f"the installed {role} transcripts are damaged: {error!r}; see `mrc vectors check`"
        ) from None
