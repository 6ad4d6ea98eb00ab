"""Random host programs: a prelude of definitions, then statements that change and read a shared heap."""

import random
import re
from textwrap import indent

IMPORTS = """
import bisect, collections, contextlib, copy, dataclasses, enum, functools, heapq, itertools, json, math, operator
import os, sys, types
"""

PRELUDE = """
i0, i1, i2 = 3, 5, 8
l0, l1 = [4, 1, 7], [2, 9]
l2 = l0
d0, d1 = {"a": 1, "b": 2}, {"a": 6, "b": 4}
s0 = {1, 2}
s1 = s0
nest = {"rows": [l1, [5, 5]], "table": d1}
registry = []

class Base:
    size = 16
    shared = [1]
    def __init__(self, tile=32, **more):
        self.tile = tile
        self.items = [tile]
        self._scale = 1
        self.__dict__.update(more)
    def grow(self, by):
        self.tile += by
        self.items.append(by)
        return self.tile
    def area(self):
        return self.tile * self.size
    @property
    def scale(self):
        return self._scale
    @scale.setter
    def scale(self, value):
        self._scale = 2 * value
    @classmethod
    def resize(cls, size):
        cls.size = size

class Left(Base):
    def __bool__(self):
        return self.tile > 40
    def __getitem__(self, index):
        return self.items[index]
    def __iadd__(self, by):
        self.grow(by)
        return self

class Right(Base):
    def area(self):
        return super().area() + 1
    def __eq__(self, other):
        return self.tile % 2 == other.tile % 2
    def __len__(self):
        return len(self.items) - 1
    @functools.cached_property
    def first_tile(self):
        return self.tile

class Both(Left, Right):
    def __getattr__(self, name):
        return len(name)
    def __enter__(self):
        self.tile += 1
        return self.items
    def __exit__(self, *error):
        self.tile *= 2
        return True

class Hooked(Base):
    def __setattr__(self, name, value):
        object.__setattr__(self, name, value + 1 if name == "tile" else value)

@dataclasses.dataclass
class Tiling:
    warps: int = 2
    stages: list = dataclasses.field(default_factory=lambda: [1])
    threads: int = 0
    def __post_init__(self):
        self.threads = self.warps * 32

@dataclasses.dataclass(frozen=True)
class Key:
    rows: int
    note: int = dataclasses.field(default=0, compare=False)

class Mode(enum.Enum):
    A = enum.auto()
    B = 5
    C = enum.auto()
    ALSO_B = 5

class Level(enum.IntEnum):
    LOW = 2
    HIGH = enum.auto()

class Mask(enum.IntFlag):
    X = enum.auto()
    Y = enum.auto()
    Z = enum.auto()

class Refused(ValueError):
    pass

Pair = collections.namedtuple("Pair", "x y", defaults=[7])

def push(items, value=1):
    items.append(value)
    return len(items)

def bump(by=1):
    global i0
    i0 += by
    return i0

def table():
    return d0

def remember(value, seen=[]):
    seen.append(value)
    return sum(seen)

def counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step

def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return 2 * function(*args, **keywords)
    return wrapper

def registered(function):
    registry.append(function)
    return function

@doubled
@registered
def plus(value):
    return value + i1

@functools.lru_cache(None)
def once(value):
    return bump(value)

@functools.singledispatch
def dispatched(value):
    l1.append(value)
    return value + 1

@contextlib.contextmanager
def raised(where):
    where["a"] += 100
    yield
    where["a"] -= 1

def evens(items):
    for item in items:
        yield 2 * item + i2

def draining(items):
    while len(items) > 2:
        yield items.pop()

def checked(value):
    if value % 2:
        raise Refused("odd")
    return value

o0, o1 = Base(), Both(tile=48)
o2 = o0
t0 = Tiling()
t1 = t0
mode = Mode.A
tick = counter()
stream = iter([1, 2, 3, 4, 5, 6, 7, 8, 9])
"""

# `{kind}` is filled in from the list of that kind, `{block}` with statements, and `{1}` with a small number.
FORMS = {
    "n": ["i0", "i1", "i2"],
    "ln": ["l0", "l1", "l2"],
    "dn": ["d0", "d1"],
    "on": ["o0", "o1", "o2"],
    "key": ['"a"', '"b"'],
    "flag": ['os.environ.get("HOST_TEST_ON")', 'os.environ.get("HOST_TEST_OFF")'],
    "list": ["{ln}"] * 6 + ['nest["rows"][0]', 'nest["rows"][-1]', "{on}.items", "Base.shared", "t0.stages"],
    "dict": ["{dn}"] * 4 + ['nest["table"]', "table()"],
    "test": [
        "{flag}", "{flag}", "{int} > {1}", "{on}", "{1} in {list}", "{list} == {list}", "{list} is {list}",
        "mode is Mode.B", "mode == 5", "Level.LOW == 2", "t0 == t1", "Key({1}, 1) == Key({1}, 2)", "Right() == {on}",
        "Mask.X in Mask({1})", "isinstance({on}, Right)", 'hasattr({on}, "extra")', "Pair({1}) == ({1}, 7)",
        "any(bump() > x for x in {list})", "{1} in s0", "Key({1}) in {Key(1), Key(2)}", "{key} in {dict}.keys()",
    ],
    "int": ["{1}", "{n}"] * 8 + [
        "{list}[0]", "{list}[-1]", "len({list})", "sum({list})", "max({list})", "{dict}[{key}]", "len({dict})",
        '{dict}.get("c", {1})', "sum({dict}.values())", "len(s1)", "sum(s0)", "sorted(s1)[-1]", "list(s0)[0]",
        "{on}.tile", "{on}.size", "{on}.area()", "{on}.scale", "{on}.grow({1})", "o1.anything", "Left({1})[0]",
        'getattr({on}, "extra", {1})', "Hooked({1}).tile", "t0.threads", "t1.warps", "({int} + {int})",
        "dataclasses.replace(t0, warps={1}).threads", "dataclasses.astuple(Key({1}))[0]", "mode.value", "len(Mode)",
        "Mode.C.value", "int(Level.HIGH)", "(Mask.Z | Mask.X).value", "(Level.HIGH + {1})", "Pair({1})._replace(x=2).y",
        "sum(Pair({1}, {1}))", "push({list})", "bump()", "remember({1})", "tick()", "plus({1})", "once({1})",
        "dispatched({1})", "len(registry)", "next(stream, 0)", "sum(evens({list}))", "next(evens({list}))",
        "len(list(draining({list})))", "({int} if {test} else {int})", "sorted({list}, key=lambda x: -x)[0]",
        "max({list}, key=lambda x: x % 3)", "sum(map(plus, {list}))", "[f() for f in [lambda: k for k in range(3)]][0]",
        "len([x for x in {list} if x > {1}])", "functools.reduce(operator.add, {list})", "math.gcd({int}, 12)",
        "len(f'{{dict}}')", "len(str({list}))", 'int("{1}" + str({int} % 7))', 'globals()["i1"]', 'eval("bump()")',
        "len({Level.LOW: 1, 2: 2})", "len(list(zip(stream, {list})))", 'json.loads(json.dumps({dict}))["a"]',
    ],
    "simple": [
        "{n} = {int}", "{n} = {int}", "{n} += {int}", "{n}, {n} = {int}, {int}", "{ln} = {list}", "{ln} = {list}[:]",
        "{ln} = [{int}, {int}]", "{ln} = copy.copy({list})", "{ln} += [{int}]", "{ln} = {list} + [{1}]", "{ln} *= 2",
        "{list}.append({int})", "{list}.reverse()", "{list}.sort(key=lambda x: -x)", "{list}[0] = {int}",
        "{list}[push({list}) % 1] += {1}", "{list}.insert(0, {int})", "{list}.extend(x + 1 for x in (1, 2))",
        "{list}[:1] = [{1}, {1}]", "heapq.heappush({list}, {1})", "bisect.insort({list}, {1})", "push({list}, {1})",
        "operator.setitem({list}, 0, {1})", "list.append({list}, {1})", "{list}[len(os.sep) - 1] = {1}",
        "{dn} = {dict}", "{dn} = {**{dict}}", "{dn} |= {{key}: {int}}", "{dict}[{key}] = {int}", "{dict}.update(c={1})",
        '{dict}.setdefault("c", {1})', '{dict}.pop("c", 0)', "{dict}.update(json.loads(json.dumps(d1)))",
        "collections.ChainMap({dict})[{key}] = {1}", 'nest["rows"][0] = {list}', "nest = copy.deepcopy(nest)",
        'nest["rows"][len(os.sep) - 1].append({1})', "max({list}, {list}, key=lambda x: len(os.sep)).append({1})",
        "s1 |= {{1}, 8}", "s0.add({1})", "s0.discard(1)", "s1 = s1 | {{1}}", "{on}.tile = {int}", "{on}.scale = {1}",
        "o2 = {on}", "o0 = copy.copy(o2)", "o0 = Right({1}, extra={1})", "o1 += {1}", "{on}.items = {list}",
        "Base.size = {1}", "Right.resize({1})", 'setattr({on}, "tile", {1})', 'vars({on})["tile"] = {1}',
        'operator.methodcaller("grow", {1})({on})', "t1 = Tiling({1})", "t1 = dataclasses.replace(t0)",
        "t0.warps = {1}", "mode = Mode.ALSO_B", "mode = Mode(6)", "bump({1})", "registered(bump)", "registry[-1]({1})",
        "list(itertools.starmap(push, [({list}, {1})]))", "list(itertools.islice(stream, 2))", "map(bump, [1, 2])",
        "stream = (x + i1 for x in {list}[:])", "stream = map(bump, range(9))", "stream = evens({list}[:])",
        "[{n} := x for x in {list}]", 'globals()["i2"] = {1}', "globals().update(i1={1})", 'exec("i1 = {1}")',
        "sys.modules[__name__].i2 = {1}", "functools.partial(push, {list})({1})", "push(*json.loads('[[1]]'), bump())",
    ],
    "compound": [
        "if {test}:\n{block}", "if {test}:\n{block}\nelse:\n{block}", "for _ in range(2):\n{block}",
        "for {n} in {list}[:3]:\n{block}", "for _ in os.sep * 2:\n{block}", "while len({ln}) < 1:\n{block}",
        "for row in list(itertools.repeat({list}, 1)):\n    row.append({1})", "with raised({dict}):\n{block}",
        "for {n} in range(4):\n    if {test}:\n        break\nelse:\n{block}", "with o1 as l1:\n{block}",
        "for i1 in evens({list}[:2]):\n{block}", "for i2 in {8, 1, 16}:\n{block}",
        "try:\n    checked({1})\n{block}\nexcept KeyError:\n    i0 = -1\nexcept ValueError:\n{block}",
        "try:\n    {n} = {dict}['c']\nexcept LookupError:\n{block}\nfinally:\n{block}",
        "try:\n    import host_test_missing\n{block}\nexcept ImportError:\n{block}",
        "with contextlib.suppress(ValueError):\n    checked({1})\n{block}",
        "match {list}:\n    case [i1, _]:\n        {simple}\n    case _:\n        {simple}",
        "def act():\n    global i0, i1, i2, l0, l1, l2, d0, d1, s1, o0, o1, o2, t1, nest, mode, stream\n"
        "{block}\n{call}",
    ],
    "call": ["act()", "act()\nact()", "operator.methodcaller('__call__')(act)", "act(*json.loads('[]'))"],
}  # fmt: skip
_HOLE = re.compile(r"\{(" + "|".join([*FORMS, "block", "1"]) + r")\}")


def expand(form, rng, depth=0):
    def fill(hole):
        if hole[1] == "1":
            return str(rng.randint(1, 9))
        if hole[1] == "block":
            return indent(statements(rng, rng.randint(1, 2), depth + 1), "    ")
        return expand(rng.choice(FORMS[hole[1]]), rng, depth)

    return _HOLE.sub(fill, form)


def statements(rng, count, depth=0):
    forms = ("{compound}" if depth < 2 and rng.random() < 0.25 else "{simple}" for _ in range(count))
    return "\n".join(expand(form, rng, depth) for form in forms)


def program(seed):
    """The files of a project. Its `main.py` ends in a function that stores some integers in `A`."""
    rng = random.Random(seed)
    first, second = statements(rng, rng.randint(1, 4)), statements(rng, rng.randint(1, 3))
    results = "\n".join(f"N{number} = {expand('{int}', rng)}" for number in range(6))
    names = ["i0", "i1", "i2", "l0[0]", "l1[-1]", "len(l2)", 'd0["a"]', 'd1["b"]', "o0.tile", "o1.tile", "Base.size"]
    names += (f"N{number}" for number in range(6))
    stores = "\n".join(f"    A[{number}] = {name}" for number, name in enumerate(names))
    kernel = f'@T.prim_func\ndef main(A: T.Buffer(({len(names)},), "int64")):\n{stores}\n'
    if rng.random() < 0.4:
        kernel = f"def make():\n{indent(kernel, '    ')}" + rng.choice(["", "make()\ni0 = l0[0] = -1\n"])
    settings, names = f"{IMPORTS}{PRELUDE}{first}\n", f"from settings import {', '.join(_exported())}\n"
    patch = f"{IMPORTS}import settings\nfrom settings import *\n{second}\nsettings.i1 = 77"
    files, imports = rng.choice(
        [
            ({}, settings),
            ({"settings.py": settings}, f"{IMPORTS}from settings import *\n"),
            ({"settings.py": settings + second}, IMPORTS + names),
            ({"settings.py": settings, "patch.py": patch}, f"{IMPORTS}import patch\n{names}"),
            ({"settings.py": settings, "patch.py": patch}, f"{IMPORTS}{names}import patch\n"),
        ]
    )
    return files | {"main.py": f"import tilelang.language as T\n{imports}{second}\n{results}\n{kernel}"}


def _exported():
    assigned = re.findall(r"^(\w[\w, ]*) = |^(?:def|class) (\w+)", PRELUDE, re.M)
    return [name for targets, defined in assigned for name in (targets or defined).split(", ")]
