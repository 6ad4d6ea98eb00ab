"""A kernel's text while it is being drawn."""

import random
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = (*SIGNED, *UNSIGNED)
COMMON_FLOATS = ("float16", "bfloat16", "float32")
FLOATS = (*COMMON_FLOATS, "float64")
BYTE_FLOATS = ("float8_e4m3fn", "float8_e5m2")


class Draft:
    def __init__(self, chance: random.Random) -> None:
        self.random = chance
        self.pass_configs: dict[str, object] = {}
        self._sizes: list[str] = []
        self._parameters: dict[str, str] = {}
        self._lines: list[str] = []
        self._depth = 0

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def maybe(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def size(self, multiple: int, tiles: int = 2) -> int:
        """That of a few tiles, of which the last is often ragged."""
        return multiple * tiles - self.pick(0, 0, multiple // 2, multiple // 4, min(3, multiple - 1), 1)

    def dynamic(self, name: str) -> str:
        self._sizes.append(f'{name} = T.dynamic("{name}")')
        return name

    def tensor(self, name: str, dtype: str, *shape: object) -> str:
        self._parameters[name] = f'T.Tensor({spelt(shape)}, "{dtype}")'
        return name

    def scalar(self, name: str, dtype: str) -> str:
        self._parameters[name] = f"T.{dtype}"
        return name

    def allocate(self, name: str, scope: str, dtype: str, *shape: object) -> None:
        self.write(f'{name} = T.alloc_{scope}({spelt(shape)}, "{dtype}")')

    def write(self, text: str) -> None:
        self._lines += ("    " * self._depth + line for line in textwrap.dedent(text).strip("\n").rstrip().splitlines())

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def launch(self, *grid: object, threads: object = None) -> Any:
        """The blocks' indices are `bx` and `by`."""
        names = "(bx, by)" if len(grid) == 2 else "bx"
        count = threads or self.pick(32, 64, 128, 128, 256)
        return self.under(f"with T.Kernel({', '.join(map(str, grid))}, threads={count}) as {names}")

    def text(self) -> str:
        parameters = "".join(f"    {name}: {annotation},\n" for name, annotation in self._parameters.items())
        kernel = f"@T.prim_func\ndef main(\n{parameters}):\n" + textwrap.indent("\n".join(self._lines), "    ")
        if self.pass_configs:
            header = f"@tilelang.jit(pass_configs={self.pass_configs})\ndef factory():\n"
            kernel = header + textwrap.indent(f"{kernel}\n\nreturn main", "    ")
        return "\n".join(["import tilelang", "import tilelang.language as T", "", *self._sizes, "", kernel, ""])


def spelt(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def cast(value: str, dtype: str) -> str:
    return f'T.cast({value}, "{dtype}")'
