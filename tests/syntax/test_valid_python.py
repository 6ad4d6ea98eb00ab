"""Valid Python gives CPython's tree."""

import runpy
import sys
from pathlib import Path

import pytest
from oracle import difference, reference

from minitir.parser.syntax import from_text, parse, parse_expression, tree

ROOT = Path(__file__).resolve().parents[2]
SYNTAX = ROOT / "minitir" / "parser" / "syntax"

SNIPPETS = [
    "",
    "\n\n# only a comment",
    "(a + b) * -c ** ~d // (e) @ f % g << 1 | 2 ^ 3 & 4",
    "not a < b is not c not in d and e or (f and g) and h",
    "a if b else lambda x, /, y=1, *z, k, **w: c",
    "f(a, *b, c=1, *d, **e, g=2,)(x for x in y if x if z for w, in x)",
    "a[1], a[:], a[::], a[1:2:3, ..., ::-1], a[b,], a[x := 1]",
    "[], [*a, b], (), (a,), (*a, b), {}, {a}, {*a, b}, {a: b, **c,}, {a: b for a, b in c}, {a for a in b}",
    "0, 00, 1_0, 0xFe, 0o17, 0b1, 1., .5, 1e-3, 1_0.0_1E+1, 2j, 09.5, 09j, 1..real, 1if a else 2",
    r"""'a' "b" '''c''', b'\x00\777\u12' rb'\n', u'\N{DEGREE SIGN}\u00e9\U0001F600\101\q', r'\'', ''""",
    "'a\\\nb', '''\n\"'\n'''",
    r"""f'{a!r:>{b}.{c}f} {{}} {d = } {e=:3} {f!=g}' 'h' rf'\n{i}\{j}', f'', f'\N{DEGREE SIGN}{k:=5}'""",
    "a = b, c = [d, *e] = f.g = h[0] = yield",
    "a += 1, 2; b //= 3; c: int; (d): int = 1; e.f: g = h;",
    "del a, (b, c), d[0],; global x, y; assert a, b; raise a from b",
    "import a.b as c, d; from . import (e as f, g,); from ...h.i import *; from .... import j",
    "if a: b\nelif c:\n    d;\nelif e: f\nelse:\n    if g: h\n\n# tail\n",
    "for a, *b in c, d:\n    continue\nelse:\n    pass\nwhile x := y:\n    break\nelse: z",
    "try:\n  a\nexcept B as c:\n  d\nexcept (E, F): g\nexcept: h\nelse: i\nfinally: j",
    "with a as (b, c), d: pass\nwith (a as b, c,): pass\nwith (a, b): pass\nwith (a, b) as c: pass",
    "with (a).b: pass\nwith (): pass\nwith (a for a in b): pass\nwith (a := b): pass",
    "@a.b(c)\n@d\nasync def f(a: int = 1, *, b) -> c:\n  async with x: await y\n  async for i in z: yield from w",
    "class A: pass\n@b\nclass C(D, metaclass=E):\n\tdef f(): return\n\tx = [i async for i in y]",
    "match = case = type = _ = 1; match(a); match[a]: int; type(a); match - b",
    "match a, *b:\n case 1 | -2 | 3+4j | 'x' 'y' | None | c.d if e: pass\n case [f, *_] | (f, *g) | () as h: i",
    "match (a):\n case [x]: y\n case {1: b, c.d: _, **e} | {} | {**e}: f\n case G(h, i=j) | k.L() | (m): n",
    "x = (1 +  # comment\n\n2) + \\\n  3\n\fy = 1",
    "größe = ﬁn + 数; 'é' + größe",
]
NEWER = [
    ((3, 11), "try: a\nexcept* B as c: d\nx[*a]; x[*a, b]\ndef f(*a: *B): pass"),
    ((3, 12), "type A[T: int, *U, **V] = B\ndef f[T](): type x = y\nclass C[T,](D): pass"),
    ((3, 12), "f'{a['b']} {f'{c}'} {'\\n'.join(d)} {e # note\n}'"),
    ((3, 13), "def f[T = int, *U = *V, **W = X](): pass"),
    ((3, 14), "t'a{b!r:{c}}' t'd'\ntry: a\nexcept B, C: d"),
]


def module_of(text):
    module, faults = parse(from_text(text, "k.py"))
    assert [fault.finding.message for fault in faults] == []
    return module


@pytest.mark.parametrize("text", SNIPPETS)
def test_tree_and_positions_are_those_of_cpython(text):
    assert difference(text, reference(text), module_of(text)) is None


@pytest.mark.parametrize(("version", "text"), NEWER)
def test_newer_syntax_parses_on_every_python(version, text):
    module = module_of(text)
    if sys.version_info >= version:
        assert difference(text, reference(text), module) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("type A[T = B] = C", "TypeAlias(Name('A'), [TypeVar('T', None, Name('B'))], Name('C'))"),
        ("t'a{b!r}'", "ExprStmt(TemplateStr([Constant('a'), Interpolation(Name('b'), 114, None)]))"),
        ("f'{a['b']}'", "ExprStmt(JoinedStr([FormattedValue(Subscript(Name('a'), Constant('b')), -1, None)]))"),
        (
            "try: pass\nexcept* A, B: pass",
            "Try([Pass()], [ExceptHandler(Tuple([Name('A'), Name('B')]), None, [Pass()])], [], [], True)",
        ),
    ],
)
def test_trees_of_newer_syntax(text, expected):
    assert repr(module_of(text).body[0]) == expected


def test_the_parser_reads_its_own_source_as_cpython_does():
    for path in SYNTAX.glob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert difference(text, reference(text), module_of(text)) is None, path


def test_definitions_know_where_their_name_is():
    function, cls = module_of("async  def  f(): pass\nclass  C: pass").body
    assert (function.name_start, cls.name_start) == (12, 29)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a" + " + a" * 1900, tree.BinOp),
        ("a" + " ** a" * 1900, tree.BinOp),
        ("f(" * 1900 + ")" * 1900, tree.Call),
        ("[" * 1900 + "a" + "]" * 1900 + " = b", tree.List),
        ("if a: b\n" + "elif a: b\n" * 1899, tree.If),
    ],
    ids=["sum", "power", "calls", "targets", "elif"],
)
def test_deep_trees_do_not_overflow(text, kind):
    assert sum(isinstance(node, kind) for node in tree.walk(module_of(text))) == 1900


def test_parse_expression_keeps_the_offsets_of_its_source():
    source = from_text('a: " n * 2" = 1', "k.py")
    node = parse_expression(source, 4, 10)
    assert (repr(node), node.start, node.end) == ("BinOp(Name('n'), '*', Constant(2))", 5, 10)


@pytest.mark.parametrize("text", ["", " ", "n *", "n = 1", "a; b", "a;", "@a", "(a", "if a:", "pass", "f(a=1, b)", "?"])
def test_parse_expression_refuses_all_else(text):
    assert parse_expression(from_text(text, "k.py"), 0, len(text)) is None


def test_the_shipped_tables_are_current():
    build_tables = runpy.run_path(str(ROOT / "scripts" / "build_tables.py"))["build_tables"]
    is_current = build_tables((SYNTAX / "grammar.lark").read_text()) == (SYNTAX / "tables.txt").read_text()
    assert is_current, "run scripts/build_tables.py"


def test_parsing_imports_neither_lark_nor_the_parser_of_cpython():
    for path in SYNTAX.glob("*.py"):
        nodes = list(tree.walk(module_of(path.read_text(encoding="utf-8"))))
        imported = {node.name for node in nodes if isinstance(node, tree.Alias)}
        imported |= {node.module for node in nodes if isinstance(node, tree.ImportFrom)}
        assert not imported & {"ast", "lark"}
