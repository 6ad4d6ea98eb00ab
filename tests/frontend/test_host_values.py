"""Host code computes what Python computes."""

import pytest
from frontend_helpers import only_kernel, shapes

KERNEL = """
@T.prim_func
def main(A: T.Tensor((size,), "float32")):
    A[0] = 0.0
"""

PROGRAMS = [
    "size = 7 // 2 + 2**4 - (1 << 2) % 3",
    "size = sum(n * n for n in range(5) if n % 2)",
    "size = len('a,b,c'.split(',')) + int('4')",
    "size = {'small': 4, 'large': 9}.get('large')",
    "first, *rest = [3, 4, 5]\nsize = first * rest[-1]",
    "import math\nsize = math.ceil(math.log2(100)) * math.prod((2, 3))",
    "import functools, operator\nsize = functools.reduce(operator.mul, [2, 3, 4], 1)",
    "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nsize = fib(10)",
    "def counter():\n    n = 0\n    def bump():\n        nonlocal n\n        n += 3\n    bump(); bump()\n    return n\n"
    "size = counter()",
    "size = 1\nwhile size < 100:\n    size *= 3\n    if size == 27:\n        break",
    "size = (lambda a, b=2, *c, d, **e: a + b + len(c) + d + len(e))(1, 2, 3, d=4, f=5)",
    "from dataclasses import dataclass\n@dataclass\nclass Tile:\n    rows: int\n    cols: int = 4\n"
    "    @property\n    def area(self):\n        return self.rows * self.cols\nsize = Tile(3).area",
    "class A:\n    def __init__(self, n):\n        self.n = n\nclass B(A):\n    def __init__(self):\n"
    "        super().__init__(6)\n    @staticmethod\n    def twice(n):\n        return 2 * n\nsize = B.twice(B().n)",
    "import enum\nclass Mode(enum.IntEnum):\n    A = 1\n    B = enum.auto()\nsize = Mode.B * 5 + Mode(1).value",
    "from collections import namedtuple\nrows, cols = namedtuple('P', 'r c')(2, c=5)\nsize = rows * cols",
    "match 'b':\n    case 'a':\n        size = 1\n    case 'b' | 'c':\n        size = 2\n    case _:\n        size = 3",
    "try:\n    size = {}['missing']\nexcept KeyError:\n    size = 11",
    "size = int(f'{3}{4:02d}') if 1 < 2 <= 2 and not None else 0",
    "items = [1]\nitems += (2, 3)\nitems.append(4)\nsize = max(zip(items, reversed(items)))[0] + sorted(items)[1]",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_agrees_with_python(program):
    names = {"__name__": __name__}
    exec(compile(program, "<program>", "exec", dont_inherit=True), names)
    assert shapes(only_kernel(program + KERNEL)) == [str(int(names["size"]))]


@pytest.mark.parametrize(
    ("program", "size"),
    [
        ("size = T.float16.bits + T.dtype('int8x4').bytes", "20"),
        ("import torch\nsize = 2 if T.dtype(torch.half) == 'float16' else 3", "2"),
        ("size = tilelang.cdiv(100, 32) * tilelang.next_power_of_2(5)", "32"),
        ("import torch\nsize = torch.cuda.device_count() * 2", "torch.cuda.device_count() * 2"),
    ],
)
def test_library_values(program, size):
    assert shapes(only_kernel(program + KERNEL)) == [size]


def test_a_recursive_macro_ends_as_partial_and_spares_the_rest():
    kernel = only_kernel("""
        @T.macro
        def forever(A):
            forever(A)

        @T.prim_func
        def main(A: T.Tensor((8,), "float32")):
            forever(A)
            A[0] = missing
    """)
    assert kernel.gaps[0].reason == "calls and macros nest past the limit of 100"
    assert [fault.rule for fault in kernel.instances[0].evaluations[0].function.faults] == ["undefined-name"]


def test_nothing_of_the_file_is_executed(tmp_path):
    victim = tmp_path / "written"
    program = f"import os, pathlib\nopen({str(victim)!r}, 'w')\npathlib.Path({str(victim)!r}).touch()\nsize = 4"
    assert shapes(only_kernel(program + KERNEL)) == ["4"]
    assert not victim.exists()
