"""Imports. A module of the same project is read as text and evaluated; any other is external."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from minitir.disk import Content, Disk
from minitir.parser import syntax
from minitir.parser.host.budget import STEP_BUDGET, OverBudget
from minitir.parser.host.environment import MISSING, Env, Lazy
from minitir.parser.host.machine import Machine
from minitir.parser.host.paths import Path
from minitir.parser.host.values import External, Raised, Unknown, Value
from minitir.parser.syntax import tree
from minitir.source import NO_SPAN, Source, Span

if TYPE_CHECKING:
    from minitir.parser.host.statements import Interpreter

_DEEPEST_IMPORT = 40


class SourceLibrary:
    """Where sibling modules come from. Every look at a file goes through `disk`, or a cached result could go stale."""

    def __init__(self, disk: Disk, source_roots: Sequence[str]) -> None:
        self.disk = disk
        self.source_roots = source_roots

    def parsed(self, path: str) -> tuple[Source, tree.Module] | None:
        try:
            return _parsed(self.disk.read(path), _shown_path(path)) if self.disk.kind(path) == "file" else None
        except (OSError, syntax.UnreadableSource):
            return None


@lru_cache(maxsize=256)
def _parsed(content: Content, path: str) -> tuple[Source, tree.Module]:
    source = syntax.from_text(content, path) if isinstance(content, str) else syntax.decode(content, path)
    return source, syntax.parse(source).module


def _shown_path(path: str) -> str:
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:  # The current folder has been deleted.
        return path


class ModuleEnv(Env):
    def __init__(self, source: Source, machine: Machine, name: str) -> None:
        super().__init__(source)
        self.machine = machine
        self.names["__name__"] = name
        self.stars: list[Lazy] = []  # Modules imported with `*`.
        self.has_other_names = True
        self._searching = False

    def own(self, name: str, at: Span | None) -> Any:
        value = self.names.get(name, MISSING)
        if type(value) is Lazy:
            value = super().own(name, at)
        if value is not MISSING or self._searching or not self.stars:
            return value
        self._searching = True  # Modules may import `*` from each other.
        try:
            found = (_exported(self.machine, star.compute(), name) for star in reversed(self.stars))
            return next((value for value in found if value is not MISSING), MISSING)
        finally:
            self._searching = False

    def may_define_anything(self, depth: int = 4) -> bool:
        """Whether a `*` import reaches a module that is not read."""
        modules = [star.compute() for star in self.stars]
        return any(not isinstance(m, Sibling) or (depth > 0 and m.env.may_define_anything(depth - 1)) for m in modules)


def _exported(machine: Machine, module: Any, name: str) -> Any:
    if isinstance(module, Sibling):
        return module.env.own(name, None)
    if isinstance(module, Value) and not name.startswith("_"):
        with machine.outside_kernel():  # Where a name that the module lacks is no fault.
            value = module.attribute(machine, name, NO_SPAN)
        return MISSING if isinstance(value, Unknown) else value
    return MISSING


class Sibling(Value):
    """A module or package of the checked project. Its text is read when one of its names is first needed."""

    def __init__(self, importer: Importer, location: str, dotted: str) -> None:
        self.importer = importer
        self.location = location  # Its path, without `.py`.
        self.dotted = dotted
        self._env: ModuleEnv | None = None

    @property
    def text(self) -> str:
        return self.dotted

    @property
    def env(self) -> ModuleEnv:
        if self._env is None:
            paths = (self.location + ".py", os.path.join(self.location, "__init__.py"))
            path = next(filter(self.importer.disk.is_file, paths), None)
            parsed = path and self.importer.library.parsed(path)
            source, module = parsed or (Source(paths[0], ""), None)
            self._env = ModuleEnv(source, self.importer.machine, self.dotted)
            if module is not None:
                self.importer.run(module, self._env)
            elif path:
                self._env.stars.append(Lazy(lambda: External(self.dotted)))
        return self._env

    def attribute(self, machine: Machine, name: str, at: Span) -> Any:
        dotted = f"{self.dotted}.{name}"
        if machine.is_modelled(dotted):
            return machine.external(dotted)
        value = self.env.own(name, None)
        if value is MISSING:
            return self.importer.sibling(os.path.join(self.location, name), dotted) or machine.external(dotted)
        return value


class Importer:
    def __init__(self, machine: Interpreter, library: SourceLibrary) -> None:
        self.machine = machine
        self.library = library
        self.disk = library.disk
        self._siblings: dict[str, Sibling] = {}
        self._found: dict[tuple[Source, str, int], Any] = {}
        self._roots = cache(partial(_roots, disk=self.disk))
        self._depth = 0

    def bind(self, node: tree.Import | tree.ImportFrom, env: Env) -> None:
        for alias in node.names:
            if isinstance(node, tree.Import):
                name = alias.asname or alias.name.partition(".")[0]
                value = Lazy(partial(self._module, env.source, alias.name if alias.asname else name, 0))
            elif alias.name == "*":
                if isinstance(env, ModuleEnv):
                    env.stars.append(Lazy(partial(self._module, env.source, node.module or "", node.level)))
                continue
            else:
                name, value = alias.asname or alias.name, Lazy(partial(self._member, env, node, alias.name))
            env.bind(name, value)

    def _member(self, env: Env, node: tree.ImportFrom, name: str) -> Any:
        if not node.level and self.machine.is_modelled(dotted := f"{node.module}.{name}"):
            return self.machine.external(dotted)
        module = self._module(env.source, node.module or "", node.level)
        return module.attribute(self.machine, name, env.span(node)) if isinstance(module, Value) else Unknown(name)

    def _module(self, importing: Source, dotted: str, level: int) -> Any:
        if (key := (importing, dotted, level)) not in self._found:
            self._found[key] = self._find(importing, dotted, level)
        return self._found[key]

    def _find(self, importing: Source, dotted: str, level: int) -> Any:
        folder = os.path.dirname(os.path.abspath(importing.path))
        parts = dotted.split(".") if dotted else []
        locations = []
        if level:
            locations = [os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))]
            dotted = _package_name(locations[0], self.disk)
        if self.machine.is_modelled(dotted):
            return self.machine.external(dotted)
        if not level and parts[0] not in sys.stdlib_module_names:
            near = self._roots(folder) if self.disk.is_file(importing.path) else []
            locations = [os.path.join(root, *parts) for root in (*near[:1], *self.library.source_roots, *near[1:])]
        # A bare folder counts only if nothing else fits, as in Python.
        found = (self.sibling(location, dotted, namespace) for namespace in (False, True) for location in locations)
        return next(filter(None, found), None) or self.machine.external(dotted)

    def sibling(self, location: str, dotted: str, namespace: bool = True) -> Sibling | None:
        """The module at `location`. A folder with no `__init__.py` counts only as a `namespace` package."""
        exists = self.disk.is_file(location + ".py") or self.disk.is_file(os.path.join(location, "__init__.py"))
        if not exists and not (namespace and self.disk.kind(location) == "folder"):
            return None
        return self._siblings.setdefault(location, Sibling(self, location, dotted))

    def has_imported(self, path: str) -> bool:
        modules = (sibling._env for sibling in self._siblings.values() if sibling._env)
        return any(os.path.abspath(env.source.path) == os.path.abspath(path) for env in modules)

    def run(self, module: tree.Module, env: ModuleEnv) -> None:
        """Evaluate a sibling's top level, apart from the path and the kernel that first needed it."""
        if self._depth >= _DEEPEST_IMPORT:
            env.stars.append(Lazy(lambda: External("module")))
            return
        machine = self.machine
        path, steps_left = machine.path, machine.steps_left
        machine.path, machine.steps_left = Path(), STEP_BUDGET
        self._depth += 1
        try:
            with machine.outside_kernel(), machine.journal.suspended():
                for statement in module.body:
                    self._run_statement(statement, env)
        finally:
            machine.path, machine.steps_left = path, steps_left
            self._depth -= 1

    def _run_statement(self, statement: tree.Stmt, env: ModuleEnv) -> None:
        if isinstance(statement, tree.ExprStmt):
            return
        choices = len(self.machine.path.choices)
        try:
            self.machine.execute([statement], env)
        except (Raised, OverBudget):
            self.machine.forget([statement], env)
        if len(self.machine.path.choices) > choices and isinstance(statement, (tree.Assign, tree.AnnAssign)):
            self.machine.forget([statement], env)  # Its value rests on a guess.


def _roots(folder: str, disk: Disk) -> list[str]:
    """Where an absolute import may be found: beside the file, and in each folder above it, up to its repository's."""
    roots: list[str] = []
    while True:
        is_package = disk.is_file(os.path.join(folder, "__init__.py"))
        if not is_package or not roots:
            roots += [folder, os.path.join(folder, "src"), os.path.join(folder, "python")]
        parent = os.path.dirname(folder)
        is_top = any(disk.exists(os.path.join(folder, marker)) for marker in (".git", "pyproject.toml", "setup.py"))
        if parent == folder or (is_top and not is_package):
            return roots
        folder = parent


def _package_name(location: str, disk: Disk) -> str:
    folder, name = os.path.split(location)
    while disk.is_file(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    return name
