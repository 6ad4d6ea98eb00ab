"""The state of symbolic execution, and the interface through which values call back into the evaluator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from minitir import ir
from minitir.diagnostics.source import Span
from minitir.parser.host import budget
from minitir.parser.host.heap import Journal
from minitir.parser.host.paths import Path
from minitir.parser.host.values import Invocation, Raised, Value

if TYPE_CHECKING:
    from minitir.diagnostics.findings import Gap
    from minitir.parser.host.environment import Env
    from minitir.parser.host.functions import Closure
    from minitir.parser.syntax import tree


class Machine(ABC):
    def __init__(self) -> None:
        self.path = Path()
        self.journal = Journal()
        self.variables: dict[tuple[str, ir.DType], ir.Var] = {}  # So that all paths share their host variables.
        self.sizes: dict[int, tuple[ir.Node, int]] = {}  # By `id`. A loop that adds to a sum need not count it anew.
        self.steps_left = budget.STEP_BUDGET
        self.depth = 0
        self.in_kernel = False
        self.stores_to_unknowns = 0
        self.unknown_results = 0  # Of operations, each of which may have raised instead.
        self.handled: list[Raised] = []  # By the `except` clauses that are running.
        self.deferred: list[Callable[[], object]] = []  # Havoc that is needless unless a variable is read again.

    def spend(self, steps: int = 1) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise budget.OverBudget(budget.TOO_MANY_STEPS)

    def charge_allocation(self, items: int) -> None:
        """Call this before a string or container of that size is made."""
        if items > budget.MAX_ITEMS:
            raise budget.OverBudget(budget.TOO_MANY_ITEMS)
        self.spend(items // budget.ITEMS_MADE_IN_A_STEP)

    def charge_copy(self, items: int) -> None:
        """Call this when that many items of a string or container are copied or moved."""
        if items >= budget.ITEMS_MADE_IN_A_STEP:
            self.spend(min(items, budget.MAX_ITEMS) // budget.ITEMS_MADE_IN_A_STEP)

    def charge_traversal(self, value: Any) -> None:
        """Call this before Python is left to compare or search all of `value`."""
        items = budget.items_in(value)
        if items > budget.MAX_NESTED_ITEMS:
            raise budget.OverBudget(budget.TOO_MANY_ITEMS)
        self.spend(items // budget.ITEMS_VISITED_IN_A_STEP)

    def charge_conversion(self, value: Any) -> None:
        """Call this before `value` is converted, named or searched for unknowns. No size is refused."""
        if steps := budget.bulk_of(value) // budget.ITEMS_VISITED_IN_A_STEP:
            self.spend(steps)

    # The evaluator's own parts, which values call back into.

    @abstractmethod
    def evaluate(self, node: tree.Expr, env: Env) -> Any: ...

    @abstractmethod
    def invocation(self, node: tree.Call, env: Env) -> Invocation | None: ...

    @abstractmethod
    def assign(self, target: tree.Expr, value: Any, env: Env) -> None: ...

    @abstractmethod
    def execute(self, body: Sequence[tree.Stmt], env: Env) -> None: ...

    @abstractmethod
    def run_top_level(self, body: Sequence[tree.Stmt], env: Env) -> None: ...

    @abstractmethod
    def builtin_method(self, receiver: Any, name: str) -> Value | None: ...

    @abstractmethod
    def run_function(self, closure: Closure, call: Invocation) -> Any: ...

    @abstractmethod
    def bounded(self, value: Any, at: Span) -> Any: ...

    @abstractmethod
    def forget(self, nodes: Sequence[tree.Node], env: Env, limit: Gap | None = None) -> tuple[Any, ...]:
        """Make unknown all that `nodes` may change, since they are not followed. Gives what they may return."""

    @abstractmethod
    def forget_call(self, function: Any, call: Invocation | None = None) -> tuple[Any, ...]:
        """The same for a call. Without `call`, its arguments are not known."""

    @abstractmethod
    def forget_callbacks(self, call: Invocation) -> None:
        """The same for a library function that changes nothing itself, but may call or consume its arguments."""

    @abstractmethod
    def havoc(self, *values: Any) -> None:
        """Make unknown all that code which holds `values` may change."""

    # Libraries and kernels.

    @abstractmethod
    def outside_kernel(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def is_modelled(self, dotted: str) -> bool:
        """Whether `external` knows this name, so that its source is not read even where the project holds it."""

    @abstractmethod
    def external(self, dotted: str) -> Any:
        """The value of a name in a library that is not read."""

    @abstractmethod
    def import_module(self, dotted: str | None, env: Env) -> Any:
        """With None, the name of the module is not known."""

    @abstractmethod
    def import_may_fail(self, statement: tree.Stmt, env: Env) -> bool: ...

    @abstractmethod
    def loaded_module(self, name: Any, at: Span) -> Any:
        """`sys.modules[name]`."""

    @abstractmethod
    def undefined(self, name: str, env: Env, at: Span) -> Any:
        """The value of a name that is not bound."""

    @abstractmethod
    def not_understood(self, reason: str, at: Span, *operands: Any) -> Any:
        """A stand-in for the result of something that cannot be followed."""

    @abstractmethod
    def call_unknown(self, callee: Any, call: Invocation) -> Any: ...

    @abstractmethod
    def limit_reached(self, gap: Gap) -> None:
        """A kernel uses a value that a limit of evaluation has left unknown."""

    @abstractmethod
    def leads_to_kernel(self, node: tree.Stmt, env: Env) -> bool:
        """Whether a statement may define a kernel, or call a factory."""

    @abstractmethod
    def enter_comprehension(self, node: tree.Expr, env: Env) -> None:
        """Not every compiler allows one in a kernel."""

    @abstractmethod
    def lookup_failed(self, container: Any, index: Any, at: Span) -> Any:
        """Python would raise `IndexError` or `KeyError`."""

    # Operations of which an operand is a piece of IR.

    @abstractmethod
    def ir_operate(self, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        """A unary, binary or comparison operator; `and`, `or`, `not`; or `if` for a conditional expression."""

    @abstractmethod
    def ir_as_host(self, value: ir.Node) -> Any:
        """The Python value that the compiler folds `value` to, or `value` itself."""

    @abstractmethod
    def ir_truth(self, value: ir.Node, at: Span) -> bool:
        """Python asks for the truth of a run-time value."""

    @abstractmethod
    def ir_builtin(self, name: str, call: Invocation) -> Any:
        """One of Python's builtins, or a function of `math`, is handed a run-time value."""

    @abstractmethod
    def ir_attribute(self, value: Any, name: str, at: Span) -> Any: ...

    @abstractmethod
    def ir_subscript(self, value: Any, index: Any, at: Span) -> Any: ...

    @abstractmethod
    def ir_store(self, target: ir.Node, index: Any, value: Any, env: Env, at: Span) -> None: ...

    @abstractmethod
    def ir_call(self, callee: Any, call: Invocation) -> Any: ...
