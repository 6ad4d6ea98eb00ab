"""The settings of TileLang's passes that change what a kernel means."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from minitir import ir
from minitir.parser.host.values import text_of
from minitir.targets.compilers import Semantics

# Each key has a name in `PassConfigKey`, and a string.
_NO_GUARDS = ("TL_DISABLE_SAFE_MEMORY_ACCESS", "tl.disable_safe_memory_legalize")
_NO_BARRIERS = ("TL_DISABLE_THREAD_STORAGE_SYNC", "tl.disable_thread_storage_sync")
_FAST_MATH = ("TL_ENABLE_FAST_MATH", "tl.enable_fast_math")
_OTHER_LAYOUTS = (
    "TL_LAYOUT_COST_MODEL", "tl.layout_cost_model", "TL_REDUCER_FORCE_BASELINE", "tl.reducer_force_baseline",
)  # fmt: skip


def configured(semantics: Semantics, body: ir.Body, given: Any) -> Semantics:
    """`given` are the `pass_configs` of `tilelang.jit` or `compile`, which override those that the body annotates."""
    settings = [*_annotated(body), *(given.items() if isinstance(given, dict) else ())]
    names = [((key if isinstance(key, str) else text_of(key)).removesuffix(".value"), value) for key, value in settings]

    def is_on(spellings: tuple[str, str]) -> bool:
        values = [value for name, value in names if name.endswith(spellings)]
        return bool(values) and isinstance(values[-1], int) and bool(values[-1])

    return semantics._replace(
        guards_global_accesses=semantics.guards_global_accesses and not is_on(_NO_GUARDS),
        inserts_barriers=not is_on(_NO_BARRIERS),
        has_known_layouts=semantics.has_known_layouts and not any(name.endswith(_OTHER_LAYOUTS) for name, _ in names),
        fast_math=is_on(_FAST_MATH),
    )


def _annotated(body: ir.Body) -> Iterator[tuple[object, object]]:
    for statement in body:
        match statement:
            case ir.Launch():
                yield from _annotated(statement.body)
            case ir.Evaluate(value=ir.Call(op="T.annotate_pass_configs") as call):
                items = (item for each in ir.children(call) if isinstance(each, ir.Table) for item in each.items)
                yield from ((getattr(key, "text", key), ir.build.integer_value(value)) for key, value in items)


def names_a_setting(text: str) -> bool:
    return any(name in text for name in (*_NO_GUARDS, *_NO_BARRIERS, *_FAST_MATH))
