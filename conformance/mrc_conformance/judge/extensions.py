"""Loads a team's own requirements, rules, cases and faults, for the rest of the process.

An extension is Python that calls `mrc_conformance.extend`. Loading it only imports it. What it registered is
checked afterwards, by `suite.extended`, so that its files may come in any order.
"""

import hashlib
import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from mrc_conformance.judge.drafts import ROLES
from mrc_conformance.util.errors import UsageError
from mrc_spec import catalogue
from mrc_spec.catalogue import Level, Requirement
from mrc_spec.device import Capability

_PRIVATE_ID = re.compile(r"(?!MRC-)[A-Z][A-Z0-9_]*(-[A-Z0-9_.]+)+")
_NOT_AN_EXTENSIONS = ("__init__", "__main__", "conftest", "setup")


@dataclass
class Extension:
    name: str
    source: str  # as it was given
    modules: list[ModuleType] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    sha256: str = ""
    requirements: list[Requirement] = field(default_factory=list)
    rejudged: set[str] = field(default_factory=set)  # the draft's requirements that it judges


LOADED: list[Extension] = []
_being_loaded: list[Extension] = []


def being_loaded() -> Extension | None:
    return _being_loaded[-1] if _being_loaded else None


def owner_of(code: Callable[..., Any]) -> Extension | None:
    """Returns the extension in whose files a function or a class is written."""
    if not LOADED or code.__module__.startswith("mrc_conformance."):
        return None
    path = Path(inspect.getfile(inspect.unwrap(code))).resolve()
    return next((each for each in LOADED if path in each.files), None)


def rejudged() -> set[str]:
    """Returns the requirements that a draft has reworded, so that only its own rules and cases fit them."""
    return {name for each in LOADED for name in each.rejudged}


def place_of(error: BaseException) -> traceback.FrameSummary | None:
    """Returns the innermost line of an extension that the error passed through."""
    files = {path for each in LOADED for path in each.files}
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((each for each in frames if Path(each.filename).resolve() in files), None)


def blame(error: BaseException) -> str | None:
    """Describes an error that arose in an extension, and returns None for any other."""
    place = place_of(error)
    if place is None:
        return None
    what = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    return f"{Path(place.filename).name}:{place.lineno}: {what}"


def requirement(id: str, level: str, role: str, statement: str, *, needs: Sequence[str] = ()) -> None:
    """Adds a requirement of your own. `needs` are the capabilities without which it does not apply."""
    if (extension := being_loaded()) is None:
        if id in catalogue.requirements():
            return  # pytest has imported a loaded file again, to look for tests of its own.
        raise UsageError(f"{id} is not loaded; give its file to --extend")
    if not _PRIVATE_ID.fullmatch(id):
        raise UsageError(f"expected an id in capitals under a prefix of your own, such as ACME-1, not {id!r}")
    if any(id == other.id for each in LOADED for other in each.requirements):
        raise UsageError(f"{id} is defined twice")
    choices = [(level, tuple(Level)), (role, ROLES), *((each, tuple(Capability)) for each in needs)]
    for given, known in choices:
        if given not in known:
            raise UsageError(f"{id}: expected one of {', '.join(known)}, not {given!r}")
    extension.requirements.append(private_requirement(extension.name, id, level, role, statement, needs))


def private_requirement(
    extension: str, id: str, level: str, role: str, statement: str, needs: Sequence[str]
) -> Requirement:
    return Requirement(
        id,
        Level(level),
        role,
        " ".join(statement.split()),
        readings=(),
        needs=tuple(map(Capability, needs)),
        warn_if_undeclared=False,
        hook=False,
        bound=False,
        untestable=None,
        source=f"the extension {extension}, not MRC",
    )


def enter_in_the_catalogue() -> None:
    """Adds the private requirements, and makes testable those of the draft that an extension judges."""
    catalogue.add_private([each for extension in LOADED for each in extension.requirements])
    if draft := catalogue.draft():
        judged = {name: replace(draft.requirements[name], untestable=None) for name in rejudged()}
        catalogue.lay_over(replace(draft, requirements={**draft.requirements, **judged}))


def load(source: str) -> None:
    """Imports a file, the files of a folder, or an installed package. Raises UsageError."""
    path = Path(source)
    is_a_path = path.exists() or source.endswith(".py") or not all(map(str.isidentifier, source.split(".")))
    extension = Extension(path.resolve().stem if is_a_path else source, source)
    if is_a_path:
        extension.files = _files_at(path)
        if any(extension.files <= each.files for each in LOADED):
            return
    elif any(each.source == source for each in LOADED):
        return
    LOADED.append(extension)
    _being_loaded.append(extension)
    try:
        extension.modules = list(_import_path(extension, path) if is_a_path else _import_package(extension))
    except (Exception, SystemExit) as error:
        raise UsageError(f"--extend {source}: {blame(error) or error}") from None
    finally:
        _being_loaded.pop()
    contents = sorted(hashlib.sha256(each.read_bytes()).hexdigest() for each in extension.files)
    extension.sha256 = hashlib.sha256("".join(contents).encode()).hexdigest()


def _files_at(path: Path) -> set[Path]:
    if not path.exists():
        raise UsageError(f"--extend {path}: there is no such file or folder")
    found = (path.rglob if _is_a_package(path) else path.glob)("*.py") if path.is_dir() else [path]
    files = {each.resolve() for each in found if each.suffix == ".py" and not each.name.startswith(".")}
    if not files:
        raise UsageError(f"--extend {path}: expected a .py file, or a folder that holds some")
    return files


def _is_a_package(path: Path) -> bool:
    return (path / "__init__.py").is_file()


def _import_path(extension: Extension, path: Path) -> Iterator[ModuleType]:
    path = path.resolve()
    # It goes last, so that the extension's files can import each other and hide no installed module.
    sys.path.append(str(path if path.is_dir() and not _is_a_package(path) else path.parent))
    if _is_a_package(path):
        yield from _with_submodules(_import_file(path / "__init__.py", path.name))
    else:
        wanted = (each for each in extension.files if path.is_file() or each.stem not in _NOT_AN_EXTENSIONS)
        yield from (_import_file(each, each.stem) for each in sorted(wanted))


def _import_file(file: Path, name: str) -> ModuleType:
    name = re.sub(r"\W", "_", name)
    if getattr(sys.modules.get(name), "__file__", None) == str(file):
        return sys.modules[name]  # Another of the extension's files has imported it.
    taken = sys.modules[name] if name in sys.modules else importlib.util.find_spec(name)
    if taken and getattr(taken, "origin", None) != str(file):
        name = f"extension_{len(LOADED)}_{name}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_package(extension: Extension) -> Iterator[ModuleType]:
    spec = importlib.util.find_spec(extension.source)
    if spec is None:
        raise UsageError("there is no such file, folder or installed package")
    folders = spec.submodule_search_locations or ()
    extension.files = {each.resolve() for folder in folders for each in Path(folder).rglob("*.py")}
    extension.files |= {Path(spec.origin).resolve()} if spec.origin and spec.has_location else set()
    yield from _with_submodules(importlib.import_module(extension.source))


def _with_submodules(package: ModuleType) -> Iterator[ModuleType]:
    yield package
    for each in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if each.name not in _NOT_AN_EXTENSIONS:
            yield from _with_submodules(importlib.import_module(f"{package.__name__}.{each.name}"))
