"""What each compiler has under `T`, `R` and `I`: names and signatures for all, result types and effects for `T`."""

from minitir.intrinsics.catalog import NameKind, dtype_named, is_ascend_only, kind_of, members
from minitir.intrinsics.effects import Access, Effects, OperandFault, Reach, Sync, SyncEvent
from minitir.intrinsics.registry import describe, is_modelled
from minitir.intrinsics.signatures import ArgumentFault, argument_fault, arguments
from minitir.intrinsics.tile_ops import TileOp

__all__ = [
    "Access", "ArgumentFault", "Effects", "NameKind", "OperandFault", "Reach", "Sync", "SyncEvent", "TileOp",
    "argument_fault", "arguments", "describe", "dtype_named", "is_ascend_only", "is_modelled", "kind_of", "members",
]  # fmt: skip
