"""Comprehensions and generator expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from minitir.parser.host import library, operations
from minitir.parser.host.budget import LONG_BODY
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.iterators import END, HostIterator, iterator_of
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import Unfollowable, Unknown
from minitir.parser.syntax import tree

_NO_PARAMETERS = tree.Arguments(0, 0, [], [], None, [], [], None, [])


def set_of(machine: Machine, items: list[Any]) -> Any:
    machine.charge_conversion(items)  # Python hashes a tuple anew each time.
    return library.make_set(items)


def dict_of(machine: Machine, pairs: list[tuple[Any, Any]]) -> Any:
    machine.charge_conversion([key for key, _ in pairs])
    return library.make_dict(pairs)


def _scope(env: Env) -> Env:
    inner = (env.parent if env.is_class and env.parent else env).child()
    inner.is_comprehension = True
    return inner


def _accepts(machine: Machine, clause: tree.Comprehension, item: Any, whole: tree.Expr, env: Env) -> bool:
    machine.spend(1 + (whole.end - whole.start) // LONG_BODY)
    machine.assign(clause.target, item, env)
    for node in clause.ifs:
        test = machine.evaluate(node, env)
        if isinstance(test, Unknown) and not machine.in_kernel:
            raise Unfollowable(test)
        if not operations.truth(machine, test, env.span(node)):
            return False
    return True


def _iterations(
    machine: Machine, clauses: Sequence[tree.Comprehension], whole: tree.Expr, outer: Env, env: Env
) -> Iterator[None]:
    """`outer` is where the first clause finds what it iterates over."""
    if not clauses:
        yield
        return
    source = machine.evaluate(clauses[0].iter, outer)
    if (items := operations.iterate(machine, source, env.span(clauses[0].iter))) is None:
        raise Unfollowable(source)
    for item in items:
        if _accepts(machine, clauses[0], item, whole, env):
            yield from _iterations(machine, clauses[1:], whole, env, env)
    if operations.is_unordered(source) and not isinstance(whole, tree.SetComp):
        raise Unfollowable(source)


def collection(machine: Machine, node: tree.ListComp | tree.SetComp, env: Env) -> Any:
    machine.enter_comprehension(node, env)
    inner = _scope(env)
    items = [machine.evaluate(node.elt, inner) for _ in _iterations(machine, node.generators, node, env, inner)]
    return set_of(machine, items) if isinstance(node, tree.SetComp) else items


def table(machine: Machine, node: tree.DictComp, env: Env) -> Any:
    inner = _scope(env)
    iterations = _iterations(machine, node.generators, node, env, inner)
    return dict_of(
        machine, [(machine.evaluate(node.key, inner), machine.evaluate(node.value, inner)) for _ in iterations]
    )


def generator(machine: Machine, node: tree.GeneratorExp, env: Env) -> Any:
    machine.enter_comprehension(node, env)
    inner, clauses, at = _scope(env), node.generators, env.span(node)

    def step(sources: list[Any]) -> Any:
        while sources:
            if (item := sources[-1].pull(machine)) is END:
                sources.pop()
            elif _accepts(machine, clauses[len(sources) - 1], item, node, inner):
                if len(sources) == len(clauses):
                    return machine.evaluate(node.elt, inner)
                sources.append(iterator_of(machine, machine.evaluate(clauses[len(sources)].iter, inner), at))
        return END

    first = iterator_of(machine, machine.evaluate(clauses[0].iter, env), at)
    code = Closure(tree.Lambda(node.start, node.end, _NO_PARAMETERS, node), env, {})
    return HostIterator(machine, step, [first], first, code)
