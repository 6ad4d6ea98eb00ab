"""Names that are misspelt, and Python's builtins where an intrinsic is meant."""

from __future__ import annotations

from collections.abc import Collection

from minitir import intrinsics
from minitir.compilers import COMPILERS, Compiler
from minitir.diagnostics import Fix
from minitir.fixes.document import NoFix, mentions, require
from minitir.fixes.planning import Case, make_fix
from minitir.parser.syntax import tree
from minitir.spelling import nearest_spelling

_SHORTEST_SURE = 4  # In a shorter name, one letter is too much of it.
# What NumPy and PyTorch call them. The nearest spelling of these is something else.
_SYNONYMS = {"maximum": "max", "minimum": "min", "absolute": "abs", "power": "pow"}
# Python's `round`, `int` and `float` take a dtype or round otherwise, so they are left to the author.
_UNARY = ("abs", "fabs", "sqrt", "log", "log2", "log10", "exp", "sin", "cos", "tanh")
_GIVE_INTEGERS = ("ceil", "floor")


def respell(case: Case, wrong: str, options: Collection[str], meant: str | None = None, namespace: str = "") -> Fix:
    """A keyword, or else a member of `namespace`."""
    document, node = case.document, case.document.exactly(case.span)
    require(wrong not in options)
    slips = [option for option in options if _is_slip(wrong, option)]
    synonym = _SYNONYMS.get(wrong) if namespace else None
    if synonym in options:
        meant = synonym
    elif len(slips) == 1 and not (meant and meant.endswith(wrong)):  # `stages` is `num_stages` before it is `stage`.
        meant = slips[0]
    if (meant := meant or nearest_spelling(wrong, options)) is None:
        raise NoFix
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
    is_sure = slips == [meant] or meant.endswith(f".{wrong}")
    return make_fix(f"write `{meant}`", [edit], None if is_sure else f"`{wrong}` stands for `{meant}`")


def _releases_like(case: Case) -> list[Compiler]:
    return [compiler for compiler in COMPILERS if compiler.package == case.compiler.package]


def _is_slip(wrong: str, right: str) -> bool:
    """Whether they differ in case and underscores alone, or in one letter or one swap. A digit is never a slip."""
    if wrong.lower().replace("_", "") == right.lower().replace("_", ""):
        return True
    if min(len(wrong), len(right)) < _SHORTEST_SURE:
        return False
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
    meant = nearest_spelling(wrong, [name for name in visible if _is_slip(wrong, name)] or visible)
    if meant is None:
        raise NoFix
    uses = mentions(function, wrong)
    require(not any(document.binder(wrong, use) for use in uses))
    edits = [document.replace(use, meant) for use in uses]
    return make_fix(f"write `{meant}`", edits, f"`{wrong}` stands for `{meant}`")


def use_intrinsic(case: Case, builtin: str) -> Fix:
    document, name = case.document, builtin.removeprefix("math.")
    call = document.find(case.span, tree.Call)
    require(not call.keywords and not any(isinstance(arg, tree.Starred) for arg in call.args))
    # Reached under another name, as an argument of a helper is, it may be something else in other calls.
    require(document.text(call.func).rpartition(".")[2] == name)
    intrinsic = f"{document.namespace(call)}.{'abs' if name == 'fabs' else name}"
    edits, operands = [], call.args
    if name in ("min", "max"):
        match operands:
            case [tree.List(items) | tree.Tuple(items) as sequence]:
                require(not any(isinstance(item, tree.Starred) for item in items))
                edits = [document.edit(at, at + 1, "") for at in (sequence.start, sequence.end - 1)]
                operands = items
        require(len(operands) >= 2)
        # `T.max` takes two, so `max(a, b, c)` is `T.max(T.max(a, b), c)`.
        edits += [document.insert(operand.end, ")") for operand in operands[1:-1]]
        edits.append(document.replace(call.func, "(".join([intrinsic] * (len(operands) - 1))))
    else:
        require(len(operands) == (2 if name == "pow" else 1) and name in (*_UNARY, *_GIVE_INTEGERS, "pow"))
        edits.append(document.replace(call.func, intrinsic))
    assumption = None
    if name in _GIVE_INTEGERS:
        assumption = "the result may keep its operand's type, where Python's is an integer"
    elif not document.is_scripted(call):
        assumption = "only kernels call this function"
    return make_fix(f"write `{intrinsic}`", edits, assumption)
