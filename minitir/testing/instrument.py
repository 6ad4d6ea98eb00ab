"""For people who write TVM passes: check the module after each pass, and name the first that broke it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any

from minitir.api import check_source, make_settings
from minitir.diagnostics.errors import MinitirError, MinitirWarning
from minitir.diagnostics.reports import Diagnostic

_UNNAMED_GROUP = "sequential"
# TVM prints some calls in a form that its own parser rejects, which is no fault of a pass.
_OF_SPELLING = frozenset({"bad-arguments"})
# These predict a failure of lowering, which is over once a function has a calling convention.
_OF_LOWERING = frozenset({"dynamic-alloc"})


class BrokenByPass(AssertionError):
    """A pass left errors that the module did not have. `before` and `after` are the module's scripts.

    `passes` names those that were running, outermost first; the last is the one at fault.
    """

    def __init__(self, passes: tuple[str, ...], errors: tuple[Diagnostic, ...], before: str, after: str) -> None:
        lines = after.split("\n")
        listing = (
            f"\n  line {error.line}: {error.message} [{error.rule}]\n    {lines[error.line - 1].strip()}"
            for error in errors
        )
        named = [name for name in passes[:-1] if name != _UNNAMED_GROUP]
        within = f", a part of {' > '.join(f'`{name}`' for name in named)}," if named else ""
        super().__init__(f"the pass `{passes[-1]}`{within} broke the module:{''.join(listing)}")
        self.passes, self.errors, self.before, self.after = passes, errors, before, after


def checking_instrument(
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    compiler: str | None = None,
    on_broken: Callable[[BrokenByPass], None] | None = None,
) -> Any:
    """An instrument for `tvm.transform.PassContext(instruments=[...])`.

    After each pass it checks the printed module, and raises `BrokenByPass` if there is a new error; with `on_broken`
    it calls that instead, and the passes go on. A pass that only runs others is not blamed for what they did.
    `select`, `ignore` and `compiler` are those of `minitir.check`.
    """
    settings = make_settings(None, select, ignore, compiler)  # A misspelt rule is reported now, and not inside a pass.
    try:
        pass_instrument = import_module("tvm.ir.instrument").pass_instrument
    except ImportError as error:
        raise MinitirError(f"`checking_instrument` needs TVM, which cannot be imported: {error}") from None

    @lru_cache(maxsize=16)  # Most passes change nothing.
    def errors_in(script: str) -> tuple[Diagnostic, ...]:
        ignored = settings.ignore | _OF_SPELLING | (_OF_LOWERING if '"calling_conv"' in script else frozenset())
        report = check_source(script, select=settings.select, ignore=ignored, compiler=compiler)
        for failure in report.failures:
            raise MinitirError(f"cannot check the module: {failure.message}")
        for notice in report.notices:
            warnings.warn(f"the module: {notice.message}", MinitirWarning, stacklevel=1)
        return report.errors

    return pass_instrument(_Watcher)(errors_in, on_broken)


class _Watcher:
    """Passes nest, as in a `Sequential`, so it keeps the script from before each pass that is running."""

    def __init__(
        self, errors_in: Callable[[str], tuple[Diagnostic, ...]], on_broken: Callable[[BrokenByPass], None] | None
    ) -> None:
        self._errors_in, self._on_broken = errors_in, on_broken
        self._running: list[tuple[str, str]] = []

    def enter_pass_ctx(self) -> None:
        self._running.clear()

    def run_before_pass(self, module: Any, info: Any) -> None:
        self._running.append((str(info.name), module.script()))

    def run_after_pass(self, module: Any, info: Any) -> None:
        name, before = self._running.pop()
        while name != str(info.name):  # A pass that raised an error, which its caller caught, never ended.
            name, before = self._running.pop()
        after = module.script()
        if errors := _new_errors(self._errors_in(before), self._errors_in(after)):
            broken = BrokenByPass((*(outer for outer, _ in self._running), name), errors, before, after)
            if self._on_broken is None:
                raise broken
            self._running = [(outer, after) for outer, _ in self._running]
            self._on_broken(broken)


def _new_errors(before: tuple[Diagnostic, ...], after: tuple[Diagnostic, ...]) -> tuple[Diagnostic, ...]:
    """A pass may copy an old error, or rename what it speaks of. Only one that is neither is new."""
    counts = Counter(error.rule for error in after) - Counter(error.rule for error in before)
    known = {(error.rule, error.message) for error in before}
    return tuple(error for error in after if error.rule in counts and (error.rule, error.message) not in known)
