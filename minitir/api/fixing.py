"""Fixing files, and text that is not saved."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from minitir.api.checking import (
    Input,
    Pasted,
    RuleNames,
    check_inputs,
    chosen_rules,
    make_settings,
    rule_names,
)
from minitir.diagnostics import Diagnostic, Failure, Fix, Report
from minitir.fixes import files
from minitir.fixes.rounds import Check, Repair, Withheld, holds_alone, repair
from minitir.parser.syntax.decoding import encoding_of
from minitir.settings import Settings


class FixedFile(NamedTuple):
    path: str
    before: str  # Both with the file's own line ends.
    after: str
    encoding: str
    fixed: tuple[Diagnostic, ...]  # Placed in `before`. One that ended with another's fix has none of its own.

    @property
    def diff(self) -> str:
        return files.diff(self.path, self.before, self.after)


class FixReport(NamedTuple):
    files: tuple[FixedFile, ...]  # Those that changed, or would.
    withheld: tuple[Withheld, ...]
    remaining: Report  # Of the fixed text.


def fix(
    *paths: str | os.PathLike[str],
    unsafe: bool = False,
    write: bool = True,
    set: Mapping[str, object] | None = None,
    select: RuleNames | None = None,
    ignore: RuleNames = (),
    compiler: str | None = None,
    arch: str | None = None,
) -> FixReport:
    """Make the safe fixes in files, and with `unsafe` the others too. Otherwise like `check`.

    With `write=False` no file is touched, and the result says what would change.
    """
    settings = make_settings(set, select, ignore, compiler, arch)
    return fix_inputs([os.fspath(path) for path in paths], settings, unsafe=unsafe, write=write)


def fix_all(text: str, path: str = "<source>", settings: Settings = Settings(), *, unsafe: bool = False) -> str:  # noqa: B008
    """`text` with every fix made that holds. `path` says where its sibling modules are, and is not read or written."""
    return _repair(text, _checker(path, settings, is_pasted=True), settings, unsafe).text


def verified_fix(text: str, found: Diagnostic, settings: Settings = Settings()) -> Fix | None:  # noqa: B008 - a tuple
    """The fix of one diagnostic of `text`, if a check of the result shows that it cures it and adds no other."""
    check = _checker(found.path, settings, is_pasted=True)
    report = check(text)
    current = next((each for each in report.diagnostics if each == found), None)
    return current.fix if current and current.fix and holds_alone(text, report, current, check) else None


def fix_inputs(inputs: Iterable[Input], settings: Settings, *, unsafe: bool, write: bool) -> FixReport:
    inputs = list(inputs)
    unsaved = {item.path for item in inputs if isinstance(item, Pasted)}
    # A pipe can be read only once.
    inputs = [Pasted(_contents(x), x) if isinstance(x, str) and Path(x).is_fifo() else x for x in inputs]
    pasted = {item.path: item for item in inputs if isinstance(item, Pasted)}
    report = check_inputs(inputs, settings)
    changed: dict[str, FixedFile] = {}
    withheld: list[Withheld] = []
    failures = []
    # Only a finding in an input's own text has a fix.
    for path in dict.fromkeys(found.path for found in report.diagnostics if _is_allowed(found, unsafe)):
        try:
            data = _contents(pasted.get(path, path))
            encoding = encoding_of(data)
            text = data.decode(encoding)
            done = _repair(text, _checker(path, settings, is_pasted=path in pasted), settings, unsafe)
            if done.text != text:
                if text.encode(encoding) != data:
                    raise files.NotReplaced(f"writing it as {encoding} would change other bytes too")
                if write and path not in unsaved:
                    files.replace_file(path, data, done.text.encode(encoding))
                changed[path] = FixedFile(path, text, done.text, encoding, done.fixed)
            withheld += done.withheld
        except (files.NotReplaced, OSError, UnicodeError) as error:
            failures.append(Failure("unwritable", path, f"not fixed: {getattr(error, 'strerror', None) or error}"))
    if changed:
        report = check_inputs(inputs, settings, {path: file.after for path, file in changed.items()})
    taken_back = {found for found, _ in withheld}
    remaining = tuple(found.with_fix(None) if found in taken_back else found for found in report.diagnostics)
    report = Report(remaining, report.kernels, (*report.failures, *failures))
    return FixReport(tuple(changed.values()), tuple(withheld), report)


def _contents(item: Input) -> bytes:
    if isinstance(item, Pasted):
        return item.content.encode() if isinstance(item.content, str) else item.content
    return Path(item).read_bytes()


def _is_allowed(found: Diagnostic, unsafe: bool) -> bool:
    return found.fix is not None and (unsafe or found.fix.applicability == "safe")


def _repair(text: str, check: Check, settings: Settings, unsafe: bool) -> Repair:
    chosen = {rule.name for rule in chosen_rules(settings)}
    done = repair(text, check, lambda found: found.rule in chosen and _is_allowed(found, unsafe))
    return done._replace(fixed=tuple(found for found in done.fixed if found.rule in chosen))


def _checker(path: str, settings: Settings, *, is_pasted: bool) -> Check:
    """A fix may add no finding of a default rule either, though only a few rules are selected."""
    wider = settings._replace(
        select=rule_names("default") | (settings.select or frozenset()), ignore=settings.ignore - {"syntax-error"}
    )

    def check(text: str) -> Report:
        return check_inputs([Pasted(text, path) if is_pasted else path], wider, {path: text})

    return check
