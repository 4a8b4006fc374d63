"""Stops and starts a switch's queues, by the profile's commands or by its agent."""

import shlex
from collections.abc import Hashable

from mrc_conformance.device.attachment import Attachment
from mrc_conformance.device.profile.model import Command, Profile
from mrc_conformance.tester.case import Inconclusive
from mrc_conformance.util import command_lines, processes
from mrc_conformance.util.errors import DeviceLost, DeviceRefused

_CHANCES = 2  # A hold that has failed this often is not tried again, since each try is slow.


class Holder:
    def __init__(self, profile: Profile, attachment: Attachment, *, agent_holds: bool) -> None:
        self._profile = profile
        self._attachment = attachment
        self.by_command = profile.congestion.hold is not None
        self.able = profile.switch.limit_bytes is not None and (self.by_command or agent_holds)
        self.held: dict[tuple[int, int], bool] = {}  # by port and DSCP: whether the hold was accepted
        self._troubles: dict[Hashable, list[str]] = {}

    def give_up_on(self, what: Hashable, trouble: str) -> Inconclusive:
        """Notes a failure to hold `what`, and returns the exception to raise."""
        self._troubles.setdefault(what, []).append(trouble)
        return Inconclusive(trouble)

    def raise_if_given_up(self, what: Hashable) -> None:
        """Raises Inconclusive if holding `what` has already failed too often."""
        if len(troubles := self._troubles.get(what, [])) >= _CHANCES:
            raise Inconclusive(troubles[-1])

    def hold(self, port: int, dscp: int) -> None:
        """Stops the queue for this DSCP on this port. Raises Inconclusive if that fails."""
        self.raise_if_given_up((port, dscp))
        self.held[port, dscp] = False  # Noted first, since a hold that fails may still take effect.
        if trouble := self._ask("hold", self._profile.congestion.hold, port, dscp):
            advice = "if this class cannot be held, leave it out of switch.congestion.classes"
            raise self.give_up_on((port, dscp), f"{trouble}; {advice}")
        self.held[port, dscp] = True
        self._troubles.pop((port, dscp), None)

    def release(self) -> None:
        """Releases the queues in the order that they were held.

        Raises DeviceLost if a hold that was accepted cannot be undone.
        """
        troubles = []
        for (port, dscp), accepted in list(self.held.items()):
            trouble = self._ask("release", self._profile.congestion.release, port, dscp)
            del self.held[port, dscp]  # Removed last, so that an interrupted release is repeated.
            if trouble and accepted:
                troubles.append(f"the queue on port {port} may still be held: {trouble}")
        if troubles:
            raise DeviceLost("; ".join(troubles))

    def release_all_at_once(self) -> None:
        """Releases all queues from a single child process, since this process may be killed at any moment."""
        command = self._profile.congestion.release
        if not (command and len(self.held) > 1):
            self.release()
            return
        queues, self.held = list(self.held), {}
        lines = (shlex.join(command_lines.expanded(self._words(command, *queue))) for queue in queues)
        script = "".join(f"{line} || s=1; " for line in lines)
        timeout_s = self._profile.congestion.timeout_s * len(queues)
        shell = command_lines.literal(["sh", "-c", f"s=0; {script}exit $s"])
        if trouble := processes.run("release", shell, self._profile.folder, timeout_s).trouble:
            ports = ", ".join(str(port) for port, _ in queues)
            raise DeviceLost(f"the queues on ports {ports} may still be held: {trouble}")

    def _words(self, command: Command, port: int, dscp: int) -> list[str]:
        name = next((each.name for each in self._profile.ports if each.number == port), None) or str(port)
        return [word.replace("{dscp}", str(dscp)).replace("{port}", name) for word in command]

    def _ask(self, verb: str, command: Command | None, port: int, dscp: int) -> str | None:
        """Holds or releases a queue, by command or through the agent. Returns what went wrong, or None."""
        if command is None:
            try:
                self._attachment.call(f"{verb}_queue", {"port": port, "dscp": dscp})
            except DeviceRefused as error:
                return str(error)
            return None
        profile, words = self._profile, self._words(command, port, dscp)
        return processes.run(verb, words, profile.folder, profile.congestion.timeout_s).trouble
