"""Reading and checking files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from minitir.analysis import RULES, Facts
from minitir.analysis.registry import Rule
from minitir.architectures import ANY_NVIDIA, Architecture, architecture
from minitir.checker import Checker, summary
from minitir.compilers import COMPILERS, Compiler
from minitir.crashes import describe_crash
from minitir.diagnostics import Failure, Report
from minitir.errors import MinitirError, suggestion
from minitir.inputs import files_in
from minitir.ir import Function, PrimFunc
from minitir.parser import Reader, deep_recursion
from minitir.parser.program import Kernel, Program
from minitir.parser.syntax import UnreadableSource, decode, from_text
from minitir.settings import Settings

if TYPE_CHECKING:
    from minitir.analysis.sheet import FactSheet


class Pasted(NamedTuple):
    """Text that is not a file of its own, and may have a log's words around it."""

    content: str | bytes
    path: str


_COMPILER_COMMENT = re.compile(r"^# *minitir: *compiler *= *(\S+)", re.MULTILINE)

Input = str | Pasted
RuleNames = str | Iterable[str]


def check(
    *paths: str | os.PathLike[str],
    set: Mapping[str, object] | None = None,
    select: RuleNames | None = None,
    ignore: RuleNames = (),
    compiler: str | None = None,
    arch: str | None = None,
) -> Report:
    """Check files, and the Python files under folders; with no path, the current folder.

    `set` gives values to factory parameters, symbolic sizes and scalar arguments. `select` names the only rules to
    run, and `ignore` rules to leave out. `compiler`, such as `"tilelang==0.1.6"`, says who reads text that several
    could. `arch`, such as `"sm_80"`, names the GPU whose limits hold; with none, the most generous of NVIDIA's do.
    A wrong rule, compiler or GPU raises `MinitirError`; an unreadable input is listed in the report's `failures`.
    """
    return check_inputs([os.fspath(path) for path in paths], make_settings(set, select, ignore, compiler, arch))


def check_source(
    text: str,
    *,
    path: str = "<source>",
    set: Mapping[str, object] | None = None,
    select: RuleNames | None = None,
    ignore: RuleNames = (),
    compiler: str | None = None,
    arch: str | None = None,
) -> Report:
    """Check text, such as the output of TVM's `script()`, which messages call `path`. Otherwise like `check`."""
    if not isinstance(text, str | bytes):
        raise MinitirError(f"`check_source` takes text, not a {type(text).__name__}; pass a module's `script()`")
    return check_inputs([Pasted(text, path)], make_settings(set, select, ignore, compiler, arch))


def load(path: str | os.PathLike[str], /, kernel: str | None = None, **values: object) -> Function:
    """The IR of a kernel's first instance; `str` of it is its script.

    `kernel` is the name of a kernel, or of the factory or module that holds just one. It can be left out if the file
    has only one. `values` are for factory parameters, symbolic sizes and scalar arguments.
    """
    path = os.fspath(path)
    first = only_kernel(read(path, Settings(values)), kernel, path).instances[0].evaluations[0]
    return replace(first.function, module=first.module)


def only_kernel(program: Program, name: str | None, path: str) -> Kernel:
    """The one kernel that `name` fits. It has an instance."""
    found = find_kernels(program, name, path)
    if len(found) > 1:
        several = f"`{name}` fits {len(found)} kernels" if name else f"there are {len(found)} kernels"
        raise MinitirError(f"{path}: {several}; name one of {_listing(found)}")
    if not found[0].instances:
        raise MinitirError(f"{path}: cannot read `{found[0].name}`: {'; '.join(summary(found[0]).reasons)}")
    return found[0]


def check_inputs(inputs: Iterable[Input], settings: Settings, unsaved: Mapping[str, str] | None = None) -> Report:
    """`unsaved` has text, by path, to read in place of what an input holds."""
    readers, checker = _Readers(settings, unsaved), Checker(chosen_rules(settings), settings)
    settable: set[str] = set()
    with deep_recursion():
        for item in _expanded(list(inputs) or [os.curdir]):
            path = item.path if isinstance(item, Pasted) else item
            try:
                program = readers.read(item)
            except _Unreadable as error:
                checker.failures.append(Failure("unreadable", path, error.cause))
            except Exception as error:  # Whatever went wrong here, the other files can still be checked.
                checker.failures.append(Failure("internal", path, f"internal error: {describe_crash(error)}"))
            else:
                settable |= program.settable
                checker.add(program)
                if checker.has_fix_requests and not program.faults:  # Text with a syntax error is not edited.
                    from minitir.fixes.planning import Planner

                    checker.offer_fixes(Planner(program).plan)
    checker.failures += [Failure("unknown-name", None, message) for message in _unknown_names(settings, settable)]
    return checker.report()


def read(item: Input, settings: Settings) -> Program:
    """What the front end makes of one input."""
    program = _Readers(settings).read(item)
    for message in _unknown_names(settings, program.settable):
        raise MinitirError(message)
    return program


def find_kernels(program: Program, name: str | None, path: str) -> list[Kernel]:
    """The kernels that `name` fits, as `main`, `factory`, `factory.main` or `main:LINE`; never none."""
    if not program.kernels:
        faults = [f"; line {found.span.line}: {found.message}" for _, found in program.faults]
        raise MinitirError(f"{path}: there is no kernel{faults[0] if faults else ''}")
    if name is None:
        return list(program.kernels)
    found = [k for k in program.kernels if name in (k.name, _qualified(k), f"{k.name}:{k.span.line}")]
    found = found or [kernel for kernel in program.kernels if f".{name}." in f".{_qualified(kernel)}."]
    if not found:
        raise MinitirError(f"{path}: there is no kernel `{name}`, only {_listing(program.kernels)}")
    return found


def fact_sheet(function: Function, gpu: Architecture = ANY_NVIDIA) -> FactSheet | None:
    """The launches, buffers, blocks and accesses of a loop-level kernel; None for a Relax function."""
    from minitir.analysis import sheet

    return sheet.fact_sheet(Facts(function, None, gpu)) if isinstance(function, PrimFunc) else None


def find_rule(name: str) -> Rule:
    if name not in RULES:
        raise MinitirError(f"there is no rule `{name}`{suggestion(name, RULES) or '; `minitir rule` lists them'}")
    return RULES[name]


def make_settings(
    values: Mapping[str, object] | None,
    select: RuleNames | None,
    ignore: RuleNames,
    compiler: str | None,
    arch: str | None = None,
) -> Settings:
    return Settings(
        dict(values or {}),
        None if select is None else rule_names(select),
        rule_names(ignore),
        None if compiler is None else _nearest_compiler(compiler),
        ANY_NVIDIA if arch is None else architecture(arch),
    )


class _Unreadable(MinitirError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


def _expanded(inputs: list[Input]) -> Iterator[Input]:
    yield from files_in(item for item in inputs if isinstance(item, str))
    yield from (item for item in inputs if isinstance(item, Pasted))


class _Readers:
    """A reader for the run's compiler, and one for each that a file names in a `# minitir: compiler=...` comment."""

    def __init__(self, settings: Settings, unsaved: Mapping[str, str] | None = None) -> None:
        self._settings = settings
        self._unsaved: Mapping[str, str | bytes] = unsaved or {}
        self._readers: dict[Compiler | None, Reader] = {}

    def read(self, item: Input) -> Program:
        path = item.path if isinstance(item, Pasted) else item
        if (content := self._unsaved.get(path)) is None:
            content = item.content if isinstance(item, Pasted) else _contents(item)
        try:
            source = from_text(content, path) if isinstance(content, str) else decode(content, path)
            named = _COMPILER_COMMENT.search(source.text) if "minitir:" in source.text else None
            compiler = _nearest_compiler(named[1]) if named else self._settings.compiler
        except (UnreadableSource, MinitirError) as error:
            raise _Unreadable(path, str(error).removeprefix(f"{path}: ")) from None
        if compiler not in self._readers:
            self._readers[compiler] = Reader(self._settings._replace(compiler=compiler))
        return self._readers[compiler].read(source, pasted=isinstance(item, Pasted) or not path.endswith(".py"))


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        cause = "permission denied" if os.path.isdir(path) and not os.access(path, os.R_OK) else error.strerror
        raise _Unreadable(path, (cause or "cannot be read").lower()) from None


def _unknown_names(settings: Settings, settable: Iterable[str]) -> Iterator[str]:
    for name in sorted(settings.values.keys() - settable):
        yield f"no kernel has a parameter or size `{name}` to set{suggestion(name, settable)}"


def chosen_rules(settings: Settings) -> list[Rule]:
    selected = rule_names("default") if settings.select is None else settings.select
    return [rule for name, rule in RULES.items() if name in selected and name not in settings.ignore]


def rule_names(names: RuleNames) -> frozenset[str]:
    groups = {"all": list(RULES), "default": [name for name, rule in RULES.items() if rule.on_by_default]}
    words = (names if isinstance(names, str) else ",".join(names)).replace(",", " ").split()
    return frozenset(name for word in words for name in groups.get(word) or [find_rule(word).name])


def _nearest_compiler(wanted: object) -> Compiler:
    text = str(wanted)
    found = re.fullmatch(r"(?:apache-)?(tvm|tilelang)(?:==(\d{1,4}(?:\.\d{1,4}){1,2})(?:[.+-]?[a-z][\w.+]*)?)?", text)
    if not found:
        raise MinitirError(f"`{text}` is not a compiler; write one such as `tvm==0.17.0` or `tilelang==0.1.6`")

    def ordinal(version: str) -> int:
        return sum(int(part) * weight for part, weight in zip(version.split("."), (10**8, 10**4, 1), strict=False))

    known = [compiler for compiler in COMPILERS if compiler.package == found[1]]
    return min(known, key=lambda compiler: abs(ordinal(compiler.version) - ordinal(found[2] or known[0].version)))


def _qualified(kernel: Kernel) -> str:
    return ".".join((*kernel.owners, kernel.name))


def _listing(kernels: Iterable[Kernel], most: int = 12) -> str:
    """Names that tell the kernels apart."""
    pairs = [(_qualified(kernel), f"{kernel.name}:{kernel.span.line}") for kernel in kernels]
    qualified = [name for name, _ in pairs]
    names = [f"`{name if qualified.count(name) == 1 else by_line}`" for name, by_line in pairs[:most]]
    return ", ".join(names) + (f" and {len(pairs) - most} more" if len(pairs) > most else "")
