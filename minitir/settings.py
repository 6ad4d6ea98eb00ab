"""The choices that a user makes for a run."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from minitir.architectures import ANY_NVIDIA, Architecture
from minitir.compilers import Compiler


class Settings(NamedTuple):
    values: Mapping[str, object] = MappingProxyType({})  # For factory parameters, sizes and scalar arguments.
    select: frozenset[str] | None = None  # None: every rule that is on by default.
    ignore: frozenset[str] = frozenset()
    compiler: Compiler | None = None  # Decides among the readings that a file's text allows.
    architecture: Architecture = ANY_NVIDIA
    keeps_variables: bool = False  # Whether a kernel's own variables stay so, for a run to bind them to `values`.
