"""Makes a name mutable that the kernel reassigns as if it were."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from minitir.analysis.facts import Facts
from minitir.analysis.rules.rebinding import loss, variable_allocator
from minitir.diagnostics.reports import Edit, Fix
from minitir.fixes.document import Document, NoFix, callee, mentions, require
from minitir.fixes.planning import Case, make_fix
from minitir.fixes.wording import Wording
from minitir.ir import DType, Let, Load, Rebinding, dtypes, walk
from minitir.model.bindings import inputs
from minitir.parser.host.bindings import bound_names
from minitir.parser.syntax import tree

_ASSIGNMENTS = (tree.Assign, tree.AugAssign, tree.AnnAssign)
_LITERAL_TYPES = {bool: dtypes.BOOL, int: dtypes.INT32, float: dtypes.FLOAT32}


def make_mutable(case: Case, facts: Facts, rebinding: Rebinding) -> Fix:
    document, name = case.document, rebinding.name
    target, first = _declaration(document, rebinding, facts)
    live = _live_range(document, name, first)
    _require_plain_assignments(document, name, live)
    allocator = variable_allocator(rebinding.previous._replace(start=target.start, end=target.end), facts)
    assumption = f"each assignment to `{name}` is meant to change it for the code that follows"
    edits = [_without_annotation(document, x) for x in _annotated(name, live) if allocator or x is not first]
    if allocator is None:
        return make_fix(f"make `{name}` a mutable scalar", [_without_let(document, first), *edits], assumption)

    dtype, call = _dtype(case, facts, name, live), f"{document.namespace(first)}{allocator.removeprefix('T')}"
    if allocator == "T.alloc_var":
        launches = (callee(outer).endswith("Kernel") for outer in document.upward(first))
        require(case.span.call or any(launches))
        # Not `init=`, which TileLang 0.1.6 applies once for the whole kernel.
        declaration = document.insert_before(first, [f"{name} = {call}({dtype})"])
        return make_fix(f"make `{name}` a `T.alloc_var({dtype})`", [declaration, *edits], assumption)
    scope = document.string("local", first)
    declaration = document.insert_before(first, [f"{name} = {call}((1,), {dtype}, scope={scope})"])
    elements = [document.insert(use.end, "[0]") for statement in live for use in mentions(statement, name)]
    return make_fix(f"keep `{name}` in a one-element buffer of `{dtype}`", [declaration, *elements, *edits], assumption)


def store_element(case: Case) -> Fix:
    """`total = total[0] + x`, where `total` is a buffer of one element already."""
    document = case.document
    target = document.find(case.span, tree.Name)
    uses = mentions(document.enclosing(target, tree.Stmt), target.id)
    bare = [use for use in uses if getattr(document.parent(use), "slice", use) is use]
    edits = [document.insert(use.end, "[0]") for use in bare]
    return make_fix(f"store to `{target.id}[0]`", edits, "the value is meant to be stored in the buffer")


def _declaration(document: Document, rebinding: Rebinding, facts: Facts) -> tuple[tree.Name, tree.Stmt]:
    """The assignment that defines the variable: not an update, and not itself a lost one."""
    lost = {each.span.start for each in facts.rebindings if loss(each, facts)}
    target: tree.Node | None = document.find(rebinding.previous, tree.Name)
    while isinstance(target, tree.Name) and isinstance(statement := document.parent(target), _ASSIGNMENTS):
        is_update = isinstance(statement, tree.AugAssign) or len(mentions(statement, target.id)) > 1
        if not is_update and target.start not in lost:
            return target, statement
        around = list(document.upward(statement))
        earlier = document.binders(target.id, statement)
        target = next((x for x in earlier if document.parent(document.enclosing(x, tree.Stmt)) in around), None)
    raise NoFix


def _live_range(document: Document, name: str, first: tree.Stmt) -> Sequence[tree.Stmt]:
    """The statements in which `name` means the variable, which are the rest of its body."""
    # The tracer keeps a name that a host `if` binds, and the code after it may have it from another arm.
    if isinstance(owner := document.parent(first), tree.If):
        function = document.enclosing(owner, tree.FunctionDef)
        after = (use for use in mentions(function, name) if use.start >= owner.end)
        bound = {binder for _, binder in bound_names([owner])}
        require(not any(document.binder(name, use) in bound and not _starts_anew(document, use) for use in after))
    return document.rest(first)


def _starts_anew(document: Document, use: tree.Name) -> bool:
    parent = document.parent(use)
    return isinstance(parent, tree.Assign) and use in parent.targets and len(mentions(parent, use.id)) == 1


def _require_plain_assignments(document: Document, name: str, live: Sequence[tree.Stmt]) -> None:
    """A loop variable, a parameter or a buffer of the same name would be taken for the variable."""
    for bound, binder in bound_names(live):
        if bound == name:
            statement = document.parent(binder)
            require(isinstance(statement, _ASSIGNMENTS) and len(getattr(statement, "targets", [binder])) == 1)
            require("alloc" not in callee(statement) and not callee(statement).endswith(("_buffer", "meta_var")))
    for node in (node for statement in live for node in tree.walk(statement)):
        require(not (isinstance(node, tree.Arg) and node.arg == name))
        require(not (isinstance(node, tree.Comprehension | tree.NamedExpr) and mentions(node.target, name)))


def _annotated(name: str, live: Sequence[tree.Stmt]) -> Iterator[tree.AnnAssign]:
    for node in (node for statement in live for node in tree.walk(statement)):
        if isinstance(node, tree.AnnAssign) and isinstance(node.target, tree.Name) and node.target.id == name:
            yield node


def _without_annotation(document: Document, statement: tree.AnnAssign) -> Edit:
    require(statement.value)
    return document.edit(statement.target.end, statement.annotation.end, "")


def _without_let(document: Document, statement: tree.Stmt) -> Edit:
    match statement:
        case tree.AnnAssign(_, tree.Subscript(tree.Attribute(_, "let"), dtype) as annotation):
            return document.replace(annotation, document.text(dtype))
        case tree.AnnAssign(_, tree.Attribute(_, "let")):
            return _without_annotation(document, statement)
    raise NoFix


def _dtype(case: Case, facts: Facts, name: str, live: Sequence[tree.Stmt]) -> str:
    """A type that holds every value: `total = 0` may go on to sum floats."""
    document, first = case.document, live[0]
    wording = Wording(case, facts, first)
    targets = {binder.start: document.parent(binder) for bound, binder in bound_names(live) if bound == name}
    lets = [
        site.node
        for site in facts.sites(Let)
        if (declared := site.node.var.declared).start in targets
        and (declared.source, declared.call) == (case.span.source, case.span.call)
    ]
    loaded = [x.dtype for let in lets for x in inputs(let.value, facts.bindings) if isinstance(x, Load)]
    sources = [*walk(tuple(let.value for let in lets)), *(x for let in lets for x in inputs(let.value, facts.bindings))]
    # A float from memory decides the type, whatever number of the factory is added to it.
    types = [next((x for x in loaded if x.is_float and x == let.var.dtype), let.var.dtype) for let in lets]
    # The tracer keeps Python's numbers out of the IR.
    for start in targets.keys() - {let.var.declared.start for let in lets}:
        types += _literal_types(getattr(targets[start], "value", None))
    known = [dtype for dtype in types if dtype.is_certain]
    widest = reduce(dtypes.promote, known) if known else None
    # A float literal holds the values of a `dtype` parameter, unless the file shows a wider one.
    others = (x.var for function in case.functions for x in walk(function) if isinstance(x, Let))
    most_bits = max((var.dtype.bits for var in others if var.declared in [x.var.declared for x in lets]), default=0)
    if widest and (len(known) == len(types) or (widest.is_float and widest.bits >= most_bits)):
        return wording.dtype(widest, sources)
    open_types = {dtype for dtype in (*types, *loaded) if dtype.kind == "unknown" and dtype != dtypes.UNKNOWN}
    if len(open_types) == 1:
        return wording.dtype(open_types.pop(), sources)
    # What is left is computed from the factory's numbers, which are taken for integers where they are used as such.
    require(widest and not open_types and all(dtype.is_integer for dtype in types))
    return wording.dtype(reduce(dtypes.promote, known), sources)


def _literal_types(value: tree.Expr | None) -> list[DType]:
    match value:
        case tree.Constant(number) if type(number) in _LITERAL_TYPES:
            return [_LITERAL_TYPES[type(number)]]
        case tree.UnaryOp(_, operand):
            return _literal_types(operand)
        case tree.BinOp(_, "/", _) | tree.Call(tree.Name("float")) | tree.Attribute(tree.Name("math")):
            return [dtypes.FLOAT32]
        case tree.BinOp(left, _, right):
            return _literal_types(left) + _literal_types(right)
    return [dtypes.INT32.as_assumed()]
