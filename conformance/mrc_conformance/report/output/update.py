"""Replaces several files atomically, so that even a killed process never leaves old files beside new ones.

A rename changes only one name. So each name first becomes a symbolic link through `shown`, which points at
the old files. One rename then points `shown` at the new files, and the links are turned back into files.
"""

import errno
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)  # as on FAT, and some network shares


def put(path: Path, content: bytes | Path) -> None:
    """Writes bytes to the path, or hard-links another file there, and copies it if linking fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
        return
    try:
        path.hardlink_to(content.resolve())
    except OSError:
        shutil.copyfile(content, path)


def remove_tree(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)


class Update:
    def __init__(self, root: Path, scratch: Path) -> None:
        """`scratch` is a folder under `root` that nothing else uses."""
        self._root, self._scratch = root, scratch
        self._old, self._new, self._shown = scratch / "old", scratch / "new", scratch / "shown"

    def apply(self, files: Mapping[str, bytes | Path], remove: Collection[str] = ()) -> None:
        """Writes `files` and deletes `remove` in one step. Names are relative to the root. Raises OSError."""
        self.settle()
        try:
            self._scratch.mkdir(parents=True)
            for name, content in files.items():
                put(self._new / name, content)
            names = list(dict.fromkeys([*remove, *files]))
            if self._show_the_old():
                self._switch(names)
            else:
                self._replace_one_by_one(names)
        finally:
            self.settle()

    def _show_the_old(self) -> bool:
        try:
            self._shown.symlink_to(self._old.name)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
        return self._shown.is_symlink()

    def _switch(self, names: list[str]) -> None:
        for name in names:
            path = self._root / name
            if path.is_file():
                put(self._old / name, path)
            if path.is_file() or (self._new / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                self._link(path, self._target(name))
        self._link(self._shown, Path(self._new.name))

    def _replace_one_by_one(self, names: list[str]) -> None:
        """The fallback without symbolic links. A kill may leave files missing, but never old beside new."""
        for name in names:
            (self._root / name).unlink(missing_ok=True)
        for name in names:
            if (self._new / name).exists():
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                (self._new / name).replace(self._root / name)

    def _link(self, path: Path, target: Path) -> None:
        link = self._scratch / "link"
        link.symlink_to(target)
        link.replace(path)

    def _target(self, name: str) -> Path:
        shown = self._scratch.resolve() / self._shown.name / name
        return Path(os.path.relpath(shown, (self._root / name).parent.resolve()))

    def settle(self) -> None:
        """Turns links back into files, even those that a killed process left. It changes no content."""
        sides = (self._old, self._new)
        names = {str(path.relative_to(side)) for side in sides for path in side.rglob("*") if path.is_file()}
        for name in sorted(names):
            path = self._root / name
            if not (path.is_symlink() and path.readlink() == self._target(name)):
                continue
            if path.exists():
                (self._shown / name).replace(path)
            else:
                path.unlink()
                if path.parent != self._root:
                    with suppress(OSError):  # It may hold other files.
                        path.parent.rmdir()
        remove_tree(self._scratch)
