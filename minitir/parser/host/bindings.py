"""Which names a stretch of code binds or changes, read off its syntax."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from minitir.parser.syntax import tree

_WITH_SUITES = frozenset({tree.If, tree.For, tree.While, tree.With, tree.Try, tree.Match, tree.BadStmt})


def suites(statement: tree.Stmt) -> list[Sequence[tree.Stmt]]:
    """The bodies directly under a statement."""
    match statement:
        case tree.If() | tree.For() | tree.While():
            return [statement.body, statement.orelse]
        case tree.With() | tree.FunctionDef() | tree.ClassDef() | tree.BadStmt():
            return [statement.body]
        case tree.Try():
            handlers = (handler.body for handler in statement.handlers)
            return [statement.body, *handlers, statement.orelse, statement.finalbody]
        case tree.Match():
            return [case.body for case in statement.cases]
    return []


def statements(body: Sequence[tree.Stmt]) -> Iterator[tree.Stmt]:
    """The statements of one Python scope: nested ones too, but not those of a nested function or class."""
    for statement in body:
        yield statement
        if type(statement) in _WITH_SUITES:
            for suite in suites(statement):
                yield from statements(suite)


def targets(statement: tree.Stmt) -> list[tree.Expr]:
    match statement:
        case tree.Assign():
            found = list(statement.targets)
        case tree.AugAssign() | tree.AnnAssign() | tree.For():
            found = [statement.target]
        case tree.With():
            found = [item.optional_vars for item in statement.items if item.optional_vars]
        case _:
            return []
    for target in found:  # It grows while nested targets are opened.
        if isinstance(target, (tree.Tuple, tree.List)):
            found += target.elts
        elif isinstance(target, tree.Starred):
            found.append(target.value)
    return found


def bound_names(body: Sequence[tree.Stmt]) -> Iterator[tuple[str, tree.Node]]:
    for statement in statements(body):
        if isinstance(statement, (tree.FunctionDef, tree.ClassDef)):
            yield statement.name, statement
        elif isinstance(statement, tree.BadStmt):
            yield from ((name, statement) for name in statement.names)
        elif isinstance(statement, (tree.Import, tree.ImportFrom)):
            yield from ((alias.asname or alias.name.partition(".")[0], statement) for alias in statement.names)
        yield from ((target.id, target) for target in targets(statement) if isinstance(target, tree.Name))


def mutated_names(body: Sequence[tree.Stmt]) -> Iterator[str]:
    """The names whose objects are stored into, or have a method called for its effect."""
    for statement in statements(body):
        touched = [target for target in targets(statement) if not isinstance(target, tree.Name)]
        if isinstance(statement, tree.ExprStmt) and isinstance(statement.value, tree.Call):
            touched.append(statement.value.func)
        for target in touched:
            while isinstance(target, (tree.Attribute, tree.Subscript)):
                target = target.value
            if isinstance(target, tree.Name):
                yield target.id


def stores_to_subscript(body: Sequence[tree.Stmt]) -> bool:
    return any(isinstance(target, tree.Subscript) for statement in statements(body) for target in targets(statement))
