"""Applying passes to kernels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from minitir.checker import summary
from minitir.errors import MinitirError
from minitir.ir import Function, FunctionCall, Module, Node, rewrite
from minitir.ir.printer.scripts import whole_script
from minitir.ir.relax import Global
from minitir.parser import deep_recursion
from minitir.parser.program import Kernel
from minitir.transform.outcomes import NotUnderstood, Refusal, Unfit
from minitir.transform.pipeline import PASSES, Step, errors, unprintable

__all__ = ["PASSES", "Script", "Transformed", "apply_passes", "transform_kernels"]

_OPEN_FACTORY = re.compile(r"^def (make_\w+)\((?!\))", re.MULTILINE)


class Transformed(NamedTuple):
    """A kernel after passes. `str` gives a script of it, or of its whole module, that the real compiler loads."""

    original: Function
    kernel: Function
    notes: tuple[str, ...]  # What the passes assumed, and what they left alone and why.
    prelude: Function | None = None  # After `lift-params`: `NAME_transform_params`.

    def __str__(self) -> str:
        with deep_recursion():
            return str(self.kernel.module or self.kernel)


class Script(NamedTuple):
    text: str
    kernels: tuple[Transformed, ...]
    notes: tuple[str, ...]


def apply_passes(kernel: Function, *passes: str) -> Transformed:
    """Apply passes, each written as `NAME` or `NAME:ARGS`, to a kernel from `minitir.load`, which stays as it is.

    Raises `MinitirError` if a pass is not meant for the kernel, or could change what it computes.
    """
    if not isinstance(kernel, Function):
        raise MinitirError(f"`apply_passes` takes a kernel from `minitir.load`, not a {type(kernel).__name__}")
    result = Transformed(kernel, kernel, ())
    with deep_recursion():
        for step in _steps(passes):
            result = _after(result, step)
    return result


def transform_kernels(kernels: Sequence[Kernel], passes: Iterable[str]) -> Script:
    """Apply each pass to the first instance of every kernel that it fits. It is an error if it fits none."""
    steps = _steps(passes)
    members, notes = _first_instances(kernels)
    results = [Transformed(function, function, ()) for _, function, _ in members]
    modules = {id(module): module for _, _, module in members if module}
    fitted: set[int] = set()
    with deep_recursion():
        for step in steps:
            misfits = []
            for number, (_, _, home) in enumerate(members):
                current = replace(results[number].kernel, module=modules.get(id(home)))
                try:
                    results[number] = _after(results[number]._replace(kernel=current), step)
                except Unfit as misfit:
                    misfits.append(misfit)
                    continue
                fitted.add(number)
                if home and (module := results[number].kernel.module):
                    modules[id(home)] = module
            if len(misfits) == len(members):
                raise _none_fits(step, misfits)
            notes += [str(misfit) for misfit in misfits if isinstance(misfit, NotUnderstood)]
        roots: dict[int, tuple[Kernel, Function | Module]] = {}
        for number in sorted(fitted):
            (kernel, _, home), result = members[number], results[number]
            root = modules.get(id(home)) or result.kernel.module or result.kernel
            roots[id(home or kernel)] = kernel, root
            notes += [*result.notes, *_remaining_errors(result.kernel)]
        for _, root in roots.values():
            flaws = ((each.name, unprintable(each)) for each in (root.functions if isinstance(root, Module) else ()))
            notes += [f"`{name}` may not load, because {flaw}" for name, flaw in flaws if flaw]
        text = whole_script(*_named_apart(list(roots.values())))
    notes += [
        f"the file does not give every value, so the script has the factory `{name}`; `--set` gives them"
        for name in _OPEN_FACTORY.findall(text)
    ]
    return Script(text, tuple(results[number] for number in sorted(fitted)), tuple(notes))


def _steps(passes: Iterable[str]) -> list[Step]:
    texts = list(passes)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise MinitirError(f"name at least one pass, each as a string: {', '.join(PASSES)}")
    return [Step.parse(text) for text in texts]


def _after(result: Transformed, step: Step) -> Transformed:
    name = result.kernel.name
    try:
        outcome = step.apply(result.kernel)
    except (Unfit, Refusal) as error:
        verb = "does not fit" if isinstance(error, Unfit) else "cannot transform"
        raise type(error)(f"`{step.name}` {verb} `{name}`: {error}") from None
    except MinitirError as error:
        raise MinitirError(f"`{step.name}`: {error}") from None
    notes = (*result.notes, *(f"`{step.name}` on `{name}`: {note}" for note in outcome.notes))
    return Transformed(result.original, outcome.function, notes, outcome.prelude or result.prelude)


def _first_instances(kernels: Sequence[Kernel]) -> tuple[list[tuple[Kernel, Function, Module | None]], list[str]]:
    """Each kernel with its IR and its module, and notes on what that leaves out."""
    members, notes = [], []
    homes: dict[tuple[object, ...], Module] = {}  # The functions of one class are taken from one evaluation of it.
    for kernel in kernels:
        first = next((each for instance in kernel.instances for each in instance.evaluations), None)
        if first is None:
            notes.append(f"cannot read `{kernel.name}`: {'; '.join(summary(kernel).reasons)}")
            continue
        function, module = first.function, first.module
        if module:
            key = (kernel.owners, module.span[:3], tuple(each.span[:3] for each in module.functions))
            module = homes.setdefault(key, module)
            function = next((each for each in module.functions if each.name == function.name), function)
        if first.choices:
            path = " and ".join(map(str, first.choices))
            notes.append(f"`{kernel.name}` is taken as it is when {path}; `--set` chooses otherwise")
        members.append((kernel, replace(function, module=module), module))
    if not members:
        raise MinitirError(notes[0])
    return members, notes


def _none_fits(step: Step, misfits: list[Unfit]) -> MinitirError:
    if len(misfits) == 1:
        return misfits[0]
    reasons = [str(misfit).removeprefix(f"`{step.name}` does not fit ") for misfit in misfits]
    listing = "; ".join(reasons[:3]) + ("; and so on" if len(reasons) > 3 else "")
    return Unfit(f"`{step.name}` fits none of the {len(misfits)} kernels. {listing}")


def _remaining_errors(function: Function) -> list[str]:
    return [
        f"`{function.name}` still has an error{f' from line {found.span.line}' if found.span.end else ''}:"
        f" {found.message} [{rule}]"
        for rule, found in errors(function)
    ]


def _named_apart(roots: list[tuple[Kernel, Function | Module]]) -> list[Function | Module]:
    """Where several share a name, each is called after its factory too, or else after its line."""
    names = [root.name for _, root in roots]
    longer = ["_".join([*(owner for owner in k.owners if owner != root.name), root.name]) for k, root in roots]
    renamed = []
    for (kernel, root), qualified in zip(roots, longer, strict=True):
        if names.count(root.name) > 1:
            is_enough = longer.count(qualified) == 1 and qualified not in names
            root = _renamed(root, qualified if is_enough else f"{qualified}_{kernel.span.line}")
        renamed.append(root)
    return renamed


def _renamed(root: Function | Module, name: str) -> Function | Module:
    def change(node: Node) -> Node:
        is_call = isinstance(root, Module) and isinstance(node, Global | FunctionCall) and node.module == root.name
        return replace(node, module=name) if is_call else node  # type: ignore[call-arg]

    return replace(rewrite(root, change), name=name)
