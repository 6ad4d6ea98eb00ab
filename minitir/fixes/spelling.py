"""Names that are misspelt, and Python's builtins where an intrinsic is meant."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import takewhile

from minitir import intrinsics
from minitir.diagnostics.phrases import nearest_spelling
from minitir.diagnostics.reports import Edit, Fix
from minitir.fixes.document import Document, NoFix, callee, mentions, require
from minitir.fixes.planning import Case, make_fix
from minitir.ir import Expr
from minitir.parser.syntax import tree
from minitir.targets.compilers import COMPILERS, Compiler

_SHORTEST_TYPO = 4  # In a shorter name, a one-letter change is as likely another word.
# What NumPy and PyTorch call them. The nearest spelling of these is something else.
_SYNONYMS = {"maximum": "max", "minimum": "min", "absolute": "abs", "power": "pow"}
# Python's `round`, `int` and `float` take a dtype or round otherwise, so they are left to the author.
_UNARY = ("abs", "fabs", "sqrt", "log", "log2", "log10", "exp", "sin", "cos", "tanh")
_GIVE_INTEGERS = ("ceil", "floor")
_KEEP_INTEGERS = ("min", "max", "abs", *_GIVE_INTEGERS)
# Words that name an operation in C, CUDA, NumPy or PyTorch. One that a compiler lacks is no misspelling of another.
_OPERATIONS = frozenset({
    "add", "sub", "mul", "div", "mod", "rem", "neg", "inc", "dec", "cas", "exch", "and", "or", "xor", "not", "nand",
    "nor", "xnor", "any", "all", "min", "max", "absmin", "absmax", "argmin", "argmax", "sum", "prod", "mean", "norm",
    "cumsum", "cumprod", "cummin", "cummax", "abs", "sign", "ceil", "floor", "rint", "pow", "sqrt", "rsqrt", "isqrt",
    "cbrt", "exp", "exp2", "expm", "expm1", "frexp", "ldexp", "log", "log2", "logb", "ilogb", "ilog2", "logit", "erf",
    "erfc", "erfcx", "erfinv", "sin", "cos", "tan", "cot", "sec", "sinc", "sinh", "cosh", "tanh", "coth", "sech",
    "asin", "acos", "atan", "sinpi", "cospi", "fma", "fms", "fmod", "modf", "rand", "randn", "gemm", "gemv", "elu",
    "relu", "celu", "gelu", "selu", "silu", "prelu", "rrelu", "softmin", "softmax", "fft", "ifft", "rfft", "clz", "ctz",
})  # fmt: skip


def respell(case: Case, wrong: str, options: Collection[str], meant: str | None = None, namespace: str = "") -> Fix:
    """A keyword, or else a member of `namespace`. It is a guess, however near the name, and so never safe."""
    document, node = case.document, case.document.exactly(case.span)
    require(wrong not in options)
    typos = _typos(wrong, options) if len(wrong) >= _SHORTEST_TYPO else []
    synonym = _SYNONYMS.get(wrong) if namespace else None
    if synonym in options:
        meant = synonym
    elif len(typos) == 1 and not (meant and meant.endswith(wrong)):  # `stages` is `num_stages` before it is `stage`.
        meant = typos[0]
    if (meant := meant or nearest_spelling(wrong, options)) is None:
        raise NoFix
    require(not (namespace and _is_another_operation(wrong, meant)))
    match node:
        case tree.Keyword(arg) if arg == wrong:
            require(all(other.arg != meant for other in document.enclosing(node, tree.Call).keywords))
            edit = document.edit(node.start, node.start + len(wrong), meant)
        case tree.Attribute(_, attribute) if attribute == wrong:
            # A name that another release has is no misspelling: the file is written for that release.
            require(not any(intrinsics.kind_of(f"{namespace}.{wrong}", each) for each in _releases_like(case)))
            edit = document.edit(node.end - len(wrong), node.end, meant)
        case _:
            raise NoFix
    return make_fix(f"write `{meant}`", [edit], f"`{wrong}` stands for `{meant}`")


def _is_another_operation(wrong: str, meant: str) -> bool:
    """Whether `wrong` names an operation that the compiler lacks. A prefix makes one: `hstack`, `rdivide`."""
    prefix = wrong.removesuffix(meant)
    has_prefix = len(prefix) == 1 and prefix.isalpha() and prefix != meant[0]
    words = set(wrong.lower().split("_")) & _OPERATIONS
    return has_prefix or any(word not in meant.lower().replace("_", "") for word in words)


def _releases_like(case: Case) -> list[Compiler]:
    return [compiler for compiler in COMPILERS if compiler.package == case.compiler.package]


def _typos(wrong: str, options: Collection[str]) -> list[str]:
    """The options that differ in case and underscores alone, or else by one typo."""
    letters = wrong.lower().replace("_", "")
    alike = [option for option in options if option.lower().replace("_", "") == letters]
    return alike or [option for option in options if _is_typo(wrong, option)]


def _is_typo(wrong: str, right: str) -> bool:
    """Whether they differ in one letter or one swap. A digit is never a typo: `log2` is not `log1p`."""
    while wrong and right and wrong[0] == right[0]:
        wrong, right = wrong[1:], right[1:]
    while wrong and right and wrong[-1] == right[-1]:
        wrong, right = wrong[:-1], right[:-1]
    is_near = max(len(wrong), len(right)) == 1 or (len(wrong) == 2 and wrong[::-1] == right)
    return is_near and (wrong + right).isalpha()


def rename(case: Case, wrong: str, visible: Collection[str]) -> Fix:
    """An undefined name. It is reported once, so each use in the function is changed."""
    document = case.document
    function = document.enclosing(case.document.find(case.span, tree.Name), tree.FunctionDef)
    meant = nearest_spelling(wrong, _typos(wrong, visible), likeness=0.6) or nearest_spelling(wrong, visible)
    if meant is None:
        raise NoFix
    uses = mentions(function, wrong)
    require(not any(document.binder(wrong, use) for use in uses))
    edits = [document.replace(use, meant) for use in uses]
    return make_fix(f"write `{meant}`", edits, f"`{wrong}` stands for `{meant}`")


def use_intrinsic(case: Case, builtin: str, operands: Sequence[Expr]) -> Fix:
    document, name = case.document, builtin.removeprefix("math.")
    call = document.find(case.span, tree.Call)
    # Python makes a float of an integer, and `T.sqrt` keeps its operand's type.
    require(name in _KEEP_INTEGERS or any(operand.dtype.is_float for operand in operands))
    # Reached under another name, as an argument of a helper is, it may be something else in other calls.
    require(callee(call) == name)
    edits = _as_intrinsic(document, call)
    # A `min` around it is given a run-time value too, which shows only once this one gives a value.
    for outer in takewhile(lambda node: isinstance(node, tree.Expr), document.upward(document.parent(call))):
        match outer:
            case tree.Call(tree.Name("min" | "max" as other)) if not document.binder(other, outer):
                edits += _as_intrinsic(document, outer)
    assumption = None
    if name in _GIVE_INTEGERS:
        assumption = "the result may keep its operand's type, where Python's is an integer"
    elif not document.is_scripted(call):
        assumption = "only kernels call this function"
    return make_fix(f"write `{_intrinsic(document, call)}`", edits, assumption)


def _intrinsic(document: Document, call: tree.Call) -> str:
    return f"{document.namespace(call)}.{'abs' if callee(call) == 'fabs' else callee(call)}"


def _as_intrinsic(document: Document, call: tree.Call) -> list[Edit]:
    name, operands, edits = callee(call), call.args, []
    match name, operands:
        case "min" | "max", [tree.List(items) | tree.Tuple(items) as sequence]:
            operands, edits = items, [document.edit(at, at + 1, "") for at in (sequence.start, sequence.end - 1)]
    require(not call.keywords and not any(isinstance(operand, tree.Starred) for operand in operands))
    if name in ("min", "max"):
        require(len(operands) >= 2)
    else:
        require(len(operands) == (2 if name == "pow" else 1) and name in (*_UNARY, *_GIVE_INTEGERS, "pow"))
    # `T.max` takes two, so `max(a, b, c)` is `T.max(T.max(a, b), c)`.
    closings = [document.insert(operand.end, ")") for operand in operands[1:-1]]
    return [
        document.replace(call.func, "(".join([_intrinsic(document, call)] * (len(closings) + 1))),
        *closings,
        *edits,
    ]
