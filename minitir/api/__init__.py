"""The public functions. `fixing`, `running` and `transforming` load only when they are asked for."""

from minitir.analysis import RULES
from minitir.api.checking import (
    Input,
    Pasted,
    check,
    check_inputs,
    check_source,
    fact_sheet,
    find_kernels,
    find_rule,
    load,
    make_settings,
    read,
)
from minitir.checker import summary
from minitir.ir import Function
from minitir.parser import deep_recursion, parse_value
from minitir.parser.program import Kernel

__all__ = [
    "RULES", "Function", "Input", "Kernel", "Pasted", "check", "check_inputs", "check_source", "deep_recursion",
    "fact_sheet", "find_kernels", "find_rule", "load", "make_settings", "parse_value", "read", "summary",
]  # fmt: skip
