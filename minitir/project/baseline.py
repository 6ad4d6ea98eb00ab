"""A file of known findings, which a run leaves out of its report.

A finding is known by its rule, the names of the functions around it and the text of its statement, and not by its line
or its message. It is listed under the file whose check meets it, so each file can be judged alone.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from minitir.diagnostics import Diagnostic
from minitir.disk import read_all
from minitir.errors import MinitirError, cause_of
from minitir.project.lines import Lines
from minitir.project.results import FileResult
from minitir.saving import replacing

VERSION = 1


class _Entry(NamedTuple):
    rule: str
    scope: str  # In an imported module, this begins with that module's file name and a colon.
    code: str


class Baseline:
    def __init__(self, path: str, *, may_be_new: bool = False) -> None:
        self.path = path
        self._folder = os.path.realpath(os.path.dirname(path))
        self._files: dict[str, Counter[_Entry]] = {}
        self._stored = b""
        try:
            with open(path, "rb") as file:
                self._stored = read_all(file)
        except FileNotFoundError:
            if not may_be_new:
                raise MinitirError(f"{path}: there is no such baseline; `--update-baseline` writes one") from None
        except OSError as error:
            raise MinitirError(f"{path}: {cause_of(error)}") from None
        if self._stored.strip():
            self._load()
        elif path.endswith(".py"):  # With its own name left out, `--baseline ops/*.py` takes an empty `__init__.py`.
            raise MinitirError(f"{path}: a baseline is JSON, and not Python; name another file")

    def __len__(self) -> int:
        return sum(entries.total() for entries in self._files.values())

    def without_known(self, result: FileResult) -> FileResult:
        """If there are more findings of one kind than are known, the last of them count as new."""
        if not result.report.diagnostics:
            return result
        known = Counter(self._files.get(self._name(result.path), ()))
        new = []
        for found, entry in _entries(result):
            known[entry] -= 1
            if known[entry] < 0:
                new.append(found)
        return result._replace(report=result.report._replace(diagnostics=tuple(new)))

    def count_gone(self, results: Sequence[FileResult]) -> int:
        """How many known findings were looked for, and not found."""
        return sum((self._files.get(name, Counter()) - now).total() for name, now in self._present(results))

    def update(self, results: Sequence[FileResult]) -> None:
        """Make the findings of a run the known ones. Those of other files, and of rules that did not run, stay."""
        files = {name: entries for name, entries in self._files.items() if os.path.exists(self._location(name))}
        self._files = {name: entries for name, entries in (files | dict(self._present(results))).items() if entries}
        if (data := self._text().encode()) != self._stored.replace(b"\r\n", b"\n"):
            try:
                with replacing(self.path) as file:
                    file.write(data)
            except OSError as error:
                raise MinitirError(f"cannot write {self.path}: {cause_of(error)}") from None

    def _present(self, results: Sequence[FileResult]) -> Iterator[tuple[str, Counter[_Entry]]]:
        for result in results:
            if not result.report.failures:
                name = self._name(result.path)
                now = Counter(entry for _, entry in _entries(result))
                ran = result.rules
                if any(entry.rule == "syntax-error" for entry in now):  # It may hide the other findings.
                    ran = frozenset({"syntax-error"})
                known = self._files.get(name, Counter()).elements()
                yield name, now | Counter(entry for entry in known if ran is not None and entry.rule not in ran)

    def _name(self, path: str) -> str:
        real = os.path.realpath(path)
        with suppress(ValueError):  # On Windows there is no way from one drive to another.
            real = os.path.relpath(real, self._folder)
        return real.replace(os.sep, "/")

    def _location(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _load(self) -> None:
        try:
            stored = json.loads(self._stored)
            if (version := stored["minitir-baseline"]) > VERSION:
                raise MinitirError(
                    f"{self.path}: this baseline is of version {version}, and this minitir reads {VERSION}; "
                    "upgrade minitir"
                )
            for row in stored["findings"]:
                name, *fields = texts = [row[key] for key in ("path", *_Entry._fields)]
                if not all(isinstance(text, str) for text in texts):
                    raise TypeError
                self._files.setdefault(name, Counter())[_Entry(*fields)] += 1
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            where = f" (line {error.lineno} is not JSON)" if isinstance(error, json.JSONDecodeError) else ""
            raise MinitirError(f"{self.path}: this is not a baseline{where}; mend it, or name another file") from None

    def _text(self) -> str:
        """A line for each finding, in order, so that a diff shows just those that came or went."""
        rows = [
            json.dumps({"path": name, **entry._asdict()})
            for name, entries in sorted(self._files.items())
            for entry in sorted(entries.elements())
        ]
        listing = "".join(f"  {row}{',' * (number < len(rows))}\n" for number, row in enumerate(rows, start=1))
        return f'{{"minitir-baseline": {VERSION}, "findings": [\n{listing}]}}\n'


def _entries(result: FileResult) -> Iterator[tuple[Diagnostic, _Entry]]:
    lines_of = cache(Lines)
    for found in result.report.diagnostics:
        lines = lines_of(found.span.source)
        scope = ".".join(lines.definitions_around(found.span.start))
        if os.path.abspath(found.path) != os.path.abspath(result.path):
            scope = f"{os.path.basename(found.path)}:{scope}"
        yield found, _Entry(found.rule, scope, _unformatted(lines.at(found.span.start).code))


def _unformatted(code: str) -> str:
    """The same before and after a formatter has been at it."""
    code = " ".join(code.replace("\\\n", " ").replace("'", '"').split())
    return re.sub(r",(?=[)\]}])", "", re.sub(r"(?<!\w) | (?!\w)", "", code))
