"""Imports are evaluated when they are first needed. This runs them sooner where their order could be seen."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from minitir.parser.host.classes import HostClass
from minitir.parser.host.environment import Lazy
from minitir.parser.host.heap import is_data
from minitir.parser.host.values import Unknown
from minitir.source import Source

if TYPE_CHECKING:
    from minitir.parser.host.modules import Importer, Sibling

# Whole projects are searched with these, which is far quicker than parsing them.
_IMPORT = re.compile(r"^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|.*)", re.M)
_ACTION = re.compile(r"^(?!(?:def|class|import|from)\b|__all__|@(?:T|tilelang|torch|pytest|functools)\.)[\w@]", re.M)


class Import(NamedTuple):
    importing: Source
    dotted: str  # With the imported name, which may be a module too.
    level: int
    value: Lazy


class _Text(NamedTuple):
    imports: list[Sibling]
    acts: bool  # Whether its top level does more than define and import.


class ImportOrder:
    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        self._pending: list[Import] = []
        self._stateful: set[Sibling] = set()  # The loaded modules that have variables.
        self._texts: dict[Sibling, _Text] = {}

    def add(self, entry: Import) -> None:
        self._pending.append(entry)
        if self._stateful and self._is_due(entry, with_readers=False):
            self._run(entry)

    def loaded(self, module: Sibling) -> None:
        if not module.is_a_compilers and _has_variables(module.env.names):
            self._stateful.add(module)
        self.catch_up(with_readers=False)

    def catch_up(self, with_readers: bool) -> None:
        """Run the imports that may change a loaded module; `with_readers`, also those that may copy from one."""
        waiting: set[Source] = set()  # Files whose later imports come after one that is under way.
        for entry in self._pending[:] if self._stateful else ():
            if any(module in self._importer.loading for module in self._modules(*entry[:3])[-1:]):
                waiting.add(entry.importing)
            elif entry.importing not in waiting and entry in self._pending and self._is_due(entry, with_readers):
                self._run(entry)

    def _run(self, entry: Import) -> None:
        for module in self._modules(*entry[:3]):
            if module.loaded is None:
                self._importer.load(module)
        if entry in self._pending:
            self._pending.remove(entry)
            entry.value.compute()

    def _is_due(self, entry: Import, with_readers: bool) -> bool:
        modules = self._modules(*entry[:3])
        if any(module in self._importer.loading for module in modules[-1:]):
            return False
        if modules and all(module.loaded for module in modules):
            return True
        unloaded = [module for module in self._closure(modules) if not module.loaded]
        actors = [module for module in unloaded if with_readers or self._text(module).acts]
        return not self._stateful.isdisjoint(self._closure(actors))

    def _closure(self, modules: list[Sibling]) -> list[Sibling]:
        found, seen = list(modules), set(modules)
        for module in found:
            new = [each for each in self._text(module).imports if each not in seen]
            seen.update(new)
            found += new
        return found

    def _modules(self, importing: Source, dotted: str, level: int) -> list[Sibling]:
        """The project's modules that an import runs, the outermost package first."""
        parts = dotted.split(".")
        names = (".".join(parts[:count]) for count in range(not level, len(parts) + 1))
        found = (self._importer.module(importing, name, level) for name in names)
        return [each for each in found if getattr(each, "location", "") and each.path and not each.is_a_compilers]

    def _text(self, module: Sibling) -> _Text:
        if module not in self._texts:
            source = self._importer.library.source(module.path or "") or Source("", "")
            imports = [
                each
                for dots, package, names in _IMPORT.findall(source.text)
                for name in re.findall(r"(?:^|[,(])\s*([\w.]+|\*)", names)
                for each in self._modules(source, f"{package}.{name}".strip(".*"), len(dots))
            ]
            self._texts[module] = _Text(list(dict.fromkeys(imports)), _ACTION.search(source.text) is not None)
        return self._texts[module]


def _has_variables(names: dict[str, object]) -> bool:
    return any(
        _has_variables(value.members) if isinstance(value, HostClass) else is_data(value) and type(value) is not Unknown
        for name, value in names.items()
        if not name.startswith("__")
    )
