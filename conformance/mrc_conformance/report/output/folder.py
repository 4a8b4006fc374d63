"""The --out folder. At any moment it shows exactly one run: the earlier one intact, or the current one.

When a run begins, the earlier one moves under private/, and stays there until a complete run replaces it. A
file that no run wrote, or that has been changed since, is never replaced or removed.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path

from mrc_conformance.report.model import Report
from mrc_conformance.report.output import contents, manifest
from mrc_conformance.report.output.access import locked, writing
from mrc_conformance.report.output.contents import PRIVATE, REPORT_NAMES
from mrc_conformance.report.output.update import Update, put, remove_tree
from mrc_conformance.util.errors import UsageError

# These lie under private/.
_LOG = "log.txt"
_PREVIOUS = "previous"  # the last complete run
_UNFINISHED = "unfinished"  # the latest incomplete run since then that has results
_EMPTY = ".empty"  # a run with no results, kept only for `put_back`
_STAGED = ".staged"  # attachments that no published report names yet
_SCRATCH = ".update"
_PRIVATE_NAMES = {_LOG, _PREVIOUS, _UNFINISHED, _EMPTY, _STAGED, _SCRATCH}


class Folder:
    def __init__(self, path: Path, inputs: Iterable[Path] = (), plots: Iterable[str] = ()) -> None:
        """Locks the folder without changing it. Raises UsageError if the run would destroy a user's file."""
        self.path, self._private = path, path / PRIVATE
        self._update = Update(path, self._private / _SCRATCH)
        self._staged: dict[str, str] = {}  # digests by file name, as in `_published`
        self._set_aside: Path | None = None
        with ExitStack() as undo:
            undo.enter_context(locked(path))
            with writing(path):
                self._update.settle()
                self.earlier = contents.stored_run(path)
                self._refuse_to_replace([*REPORT_NAMES, manifest.NAME, *plots])
                self._refuse_to_remove(inputs)
            self._lock = undo.pop_all()
        self._published = dict(self.earlier.digests)
        self._in_use = False

    def _refuse_to_replace(self, names: list[str]) -> None:
        in_the_way = [n for n in names if os.path.lexists(self.path / n) and n not in self.earlier.digests]
        if os.path.lexists(self._private) and not self._owns_private():
            in_the_way.append(PRIVATE)
        if in_the_way:
            raise UsageError(
                f"{self.path / in_the_way[0]} was not written by mrc, or was changed since, and this run "
                "would replace it; move it, or name another --out"
            )

    def _owns_private(self) -> bool:
        if self._private.is_symlink() or not self._private.is_dir():
            return False
        names = {each.name for each in self._private.iterdir()}
        is_closed = self._private.stat().st_mode & 0o077 == 0
        return not names or manifest.NAME in self.earlier.digests or (is_closed and names <= _PRIVATE_NAMES)

    def _refuse_to_remove(self, inputs: Iterable[Path]) -> None:
        own = {(self.path / name).resolve(): name for name in self.earlier.digests}
        going = self.earlier.digests.keys() - self.earlier.stories
        loses_captures = any(name.endswith(".pcapng") for name in going)
        for each in inputs:
            path = each.resolve()
            of_the_run = path in own and (own[path] in going or loses_captures)
            if of_the_run or any((self._private / name).resolve() in path.parents for name in _PRIVATE_NAMES):
                raise UsageError(
                    f"{each} belongs to a run in {self.path}, which this would replace; name another --out"
                )

    def open(self) -> None:
        """Prepares private/ for writing. A resumed run calls this instead of `begin`."""
        with writing(self.path):
            self._private.mkdir(mode=0o700, exist_ok=True)
            if self._private.stat().st_mode & 0o077:
                with suppress(PermissionError):  # Some file systems have no modes.
                    self._private.chmod(0o700)
            self._in_use = True
            remove_tree(self._private / _STAGED)
            (self._private / _STAGED).mkdir()

    def begin(self, report: Report, forms: Mapping[str, bytes]) -> None:
        """Sets the earlier run aside, and shows this report in its place."""
        self.open()
        earlier, log = self.earlier, self._private / _LOG
        name = _PREVIOUS if earlier.is_whole else _UNFINISHED if earlier.has_results else _EMPTY
        aside = self._private / name
        with writing(self.path):
            remove_tree(aside)
            for each in earlier.digests:
                put(aside / each, self.path / each)
            if log.exists():
                put(aside / _LOG, log)
            self._published = {n: each for n, each in self._published.items() if n not in earlier.stories}
            self._publish(report, forms)
            log.unlink(missing_ok=True)
        self._set_aside = aside

    def put_back(self) -> None:
        """Undoes `begin`, for a run that was refused before it reached a device."""
        if aside := self._set_aside:
            with writing(self.path, first=False):
                files = {name: aside / name for name in self.earlier.digests.keys() - self.earlier.stories}
                self._update.apply(files, remove=self._published)
                (self._private / _LOG).unlink(missing_ok=True)
                if (aside / _LOG).exists():
                    (aside / _LOG).replace(self._private / _LOG)
                remove_tree(aside)
            self._set_aside = None

    def free_stem(self, stem: str, story: str = "") -> str:
        """Returns a name, without suffix, for a capture and its story that clashes with no user's file."""

        def is_free(name: str) -> bool:
            saved = self.path / f"{name}.yaml"
            if story and saved.is_file() and manifest.digest_of(saved) == manifest.digest_of(story.encode()):
                return True
            names = (f"{name}.pcapng", f"{name}.yaml")
            return all(each in self._published or not os.path.lexists(self.path / each) for each in names)

        return next(filter(is_free, chain([stem], (f"{stem}.{number}" for number in count(2)))))

    def add(self, name: str, content: bytes) -> None:
        """Stages an attachment, which appears in the folder with the first report that names it."""
        with writing(self.path / name, first=False):
            put(self._private / _STAGED / name, content)
        self._staged[name] = manifest.digest_of(content)

    def locate(self, name: str) -> Path:
        return (self._private / _STAGED if name in self._staged else self.path) / name

    def publish(self, report: Report, forms: Mapping[str, bytes]) -> None:
        """Atomically replaces the report and its attachments. `forms` are the rendered report files."""
        with writing(self.path, first=False):
            self._publish(report, forms)
            if contents.is_whole(report):
                remove_tree(self._private / _PREVIOUS)
                remove_tree(self._private / _UNFINISHED)

    def _publish(self, report: Report, forms: Mapping[str, bytes]) -> None:
        named, known = contents.attachments(report), self._published | self._staged
        digests = {name: known[name] for name in named if name in known}
        digests |= {name: manifest.digest_of(content) for name, content in forms.items()}
        fresh = {name: self.locate(name) for name in named if name in self._staged}
        stale = self._published.keys() - digests.keys()
        # An interrupt may come on either side of the update, so both sets of files count as ours for now.
        self._published |= digests | {manifest.NAME: ""}
        self._update.apply({**fresh, **forms, manifest.NAME: manifest.to_bytes(digests)}, remove=stale)
        self._published = digests | {manifest.NAME: ""}
        self._staged = {name: digest for name, digest in self._staged.items() if name not in fresh}

    def log(self, text: str) -> None:
        if self._in_use:
            # If the disk is full, the next write of the report raises the error, so it is ignored here.
            with suppress(OSError), (self._private / _LOG).open("ab") as log:
                log.write(text.encode(errors="backslashreplace"))

    @property
    def kept(self) -> Path | None:
        """The folder that holds the last complete run, or None once a newer one has replaced it."""
        return self._private / _PREVIOUS if (self._private / _PREVIOUS).is_dir() else None

    def close(self) -> None:
        with self._lock, suppress(OSError):
            if self._in_use:
                remove_tree(self._private / _STAGED)
                remove_tree(self._private / _EMPTY)
                self._private.rmdir()  # This works only if it is empty.
