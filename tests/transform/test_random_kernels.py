"""Seeded random kernels compute the same after a pass, by an interpreter that shares nothing with the passes."""

import random
from itertools import permutations

import pytest
from transform_helpers import kernel_of

from minitir import ir
from minitir.api.transforming import apply_passes
from minitir.ir.build import INTEGER_OPERATORS
from minitir.transform.outcomes import IntroducesError, Refusal

HEADER = """\
from tvm.script import tirx as T

@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32"), L: T.Buffer((8,), "int32")):
    V = T.decl_buffer((8,), "int32", data=A.data)
"""


class Machine:
    def __init__(self, kernel):
        self.values = {}
        self.memory = {buffer: {(n,): (n * 5 + k) % 7 + 1 for n in range(8)} for k, buffer in enumerate(kernel.params)}
        self.shapes = {}
        self.run(kernel.body)
        self.result = [self.memory[buffer] for buffer in kernel.params]

    def place(self, access):
        indices = tuple(map(self.value, access.indices))
        assert all(0 <= index < size for index, size in zip(indices, self.shapes.get(access.buffer, [8]), strict=True))
        return indices

    def value(self, expr):
        match expr:
            case ir.Const():
                return expr.value
            case ir.Var():
                return self.values[expr]
            case ir.Load():
                return self.memory[expr.buffer][self.place(expr)]
            case ir.Unary(op="-"):
                return -self.value(expr.operand)
            case ir.Select():
                return self.value(expr.then if self.value(expr.condition) else expr.otherwise)
        return INTEGER_OPERATORS[expr.op](self.value(expr.left), self.value(expr.right))

    def run(self, body):
        for node in body:
            match node:
                case ir.Let():
                    self.values[node.var] = self.value(node.value)
                case ir.Alloc(buffer=buffer):
                    self.memory[buffer], self.shapes[buffer] = {}, list(map(self.value, buffer.shape))
                case ir.View():
                    self.memory[node.buffer] = self.memory[node.source.buffer]
                case ir.Store():
                    self.memory[node.buffer][self.place(node)] = self.value(node.value)
                case ir.If():
                    self.run(node.then if self.value(node.condition) else node.otherwise)
                case ir.For():
                    for index in range(self.value(node.start), self.value(node.stop)):
                        self.values[node.var] = index
                        self.run(node.body)
                case ir.Block():
                    self.run(node.body)
                case _:
                    assert isinstance(node, ir.Evaluate)


def expression(chance, names, depth=2):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice([*names, *names, f"{chance.choice('ABV')}[{chance.randrange(2)}]"])
    a, b, c = (expression(chance, names, depth - 1) for _ in range(3))
    forms = [
        "({} + {})",
        "({} - {})",
        "({} * 3 // 2)",
        "T.min({}, {})",
        "A[({} + 1) % 8]",
        "T.if_then_else({} < 3, {}, {})",
    ]
    return chance.choice(forms).format(a, b, c)


def statements(chance, names, scalars, depth):
    names, scalars = list(names), list(scalars)
    for _ in range(chance.randint(2, 5)):
        value, name = expression(chance, names), f"v{len(names)}"
        match chance.choice(["let", "let", "scalar", "update", "store", "store", *["if", "for"] * depth]):
            case "let":
                yield f"{name}: T.let = {value}"
                names.append(name)
            case "scalar":
                yield f"{name}: T.int32 = {value}"
                names.append(name)
                scalars.append(name)
            case "update" if scalars:
                yield f"{chance.choice(scalars)} = {value}"
            case "if":
                for header in f"if {value} % 2 == 0:", "else:":
                    yield header
                    yield from (f"    {line}" for line in statements(chance, names, scalars, depth - 1))
            case "for":
                yield f"for {name} in range(3):"
                yield from (f"    {line}" for line in statements(chance, [*names, name], scalars, depth - 1))
            case _:
                yield f"{chance.choice('ABV')}[{chance.randrange(2)}] = {value} % 11"
    yield f"B[{chance.randrange(2, 8)}] += {expression(chance, names)}"


def lets(chance):
    return statements(chance, ["L[0]"], [], 2), "inline-lets"


def nest(chance):
    def element():
        terms = chance.sample(["i", "j", "k", "(2 - j)", "1", "L[i] % 2"], chance.randint(1, 2))
        return f"{chance.choice('AABV')}[{' + '.join(terms)}]"

    forms = ["{} = {} + i", "{} += {} + j", "{} = {} * 2 + k", "{} += L[k] * i", "{0} = T.max({0}, L[j] - k)"]
    body = (f"        {chance.choice(forms).format(element(), element())}" for _ in range(chance.randint(1, 2)))
    order = ",".join(chance.choice(list(permutations("ijk"))[1:]))
    return ["for i, j, k in T.grid(3, 3, 3):", '    with T.sblock("b"):', *body], f"reorder:b,{order}"


def scratch(chance):
    def length(depth):
        if depth == 0:
            return chance.choice(["r", "(3 - r)", "L[r] % 4", "2"])
        forms = ["({} + {})", "T.min({}, {})", "T.max({}, {})", "({} * {})", "({} + {}) // 2"]
        return chance.choice(forms).format(length(depth - 1), length(chance.randrange(depth)))

    size = f"{length(2)} + 1"
    lines = [
        f"for r in {chance.choice(['range', 'T.parallel'])}({chance.randrange(2)}, 4):",
        f'    S = T.alloc_buffer(({size},), "int32")',
        f"    for t in range({size}):",
        "        S[t] = t + r",
        f"    for t in range({size}):",
        f"        B[r] += S[{size} - 1 - t] * t",
    ]
    return lines, "hoist-allocs"


@pytest.mark.parametrize(("make", "least_changed"), [(lets, 20), (nest, 5), (scratch, 20)])
def test_a_pass_keeps_the_results(make, least_changed, seeds=range(30)):
    changed = 0
    for seed in seeds:
        lines, name = make(random.Random(seed))
        text = HEADER + "".join(f"    {line}\n" for line in lines)
        kernel = kernel_of(text)
        try:
            result = kernel_of(str(apply_passes(kernel, name)))
        except Refusal as refusal:
            assert not isinstance(refusal, IntroducesError), text
            continue
        changed += result != kernel
        assert Machine(result).result == Machine(kernel).result, f"{name} on\n{text}\ngives\n{result}"
    assert changed >= least_changed
