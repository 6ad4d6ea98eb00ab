"""Where a thread is, and what the threads of a warp or block compute together."""

from __future__ import annotations

from collections.abc import Sequence

from minitir import ir
from minitir.architectures import WARP
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Space, Storage, Value
from minitir.codegen.flat.values import ONE, ZERO, integer
from minitir.codegen.lower import expressions, launches, memory, numbers
from minitir.codegen.lower.calls import barriers, reductions
from minitir.codegen.lower.calls.registry import Invocation, meaning
from minitir.ir.dtypes import INT32, INT64

_WARP = integer(WARP)


@meaning("get_lane_idx get_warp_idx get_warp_idx_sync get_warp_group_idx")
def _position(at: Invocation) -> Value:
    thread, warp = launches.threads_at(at.lowering, at.call).number, at.constant("warp_size", WARP)
    if at.name == "get_lane_idx":
        return values.remainder(thread, integer(warp))
    warps = at.constant("warps_per_group", launches.WARPS_IN_GROUP) if at.name == "get_warp_group_idx" else 1
    return values.divide(thread, integer(warp * warps))


@meaning("launch_thread_idx")
def _thread_index(at: Invocation) -> Value:
    axis = ir.build.integer_value(at.call.args[0]) or 0
    return launches.threads_at(at.lowering, at.call).indices[f"threadIdx.{'xyz'[axis % 3]}"]


@meaning("shuffle_elect")
def _elect(at: Invocation) -> Value:
    thread, group = launches.threads_at(at.lowering, at.call).number, at.constant("thread_extent")
    return values.compare("==", values.remainder(thread, integer(group)) if group else thread, ZERO)


def _exchanged(at: Invocation, value: Value, dtype: ir.DType, lane: Value) -> Value:
    name = values.any_of_type("exchanged", dtype)
    at.lowering.emit(flat.Shuffle(name, value, values.remainder(lane, _WARP)))
    return name


@meaning(
    "shfl_sync shfl_xor shfl_up shfl_down"
    " tvm_warp_shuffle tvm_warp_shuffle_xor tvm_warp_shuffle_up tvm_warp_shuffle_down"
)
def _shuffle(at: Invocation) -> Value:
    """A lane whose source lies outside its part of the warp keeps its own value."""
    lowering = at.lowering
    lane = values.remainder(barriers.together(at).number, _WARP)
    width = _WARP if at.optional("width") is None else lowering.index(at.argument("width"))
    amount = lowering.index(at.argument("delta", "offset", "srcLane", "warp_id", "lane_mask"))
    amount, within = lowering.bind("lanes", amount), values.remainder(lane, width)
    first = values.subtract(lane, within)
    match at.name.rpartition("_")[2]:
        case "up":
            source = values.select(values.compare(">=", within, amount), values.subtract(lane, amount), lane)
        case "down":
            is_inside = values.compare("<", values.add(within, amount), width)
            source = values.select(is_inside, values.add(lane, amount), lane)
        case "xor":
            partner = values.bitwise("^", lane, amount)
            source = values.select(values.compare("<", partner, values.add(first, width)), partner, lane)
        case _:
            source = values.add(first, values.remainder(amount, width))
    return _exchanged(at, at.operand("value"), at.dtype, source)


@meaning("warp_reduce_sum warp_reduce_max warp_reduce_min warp_reduce_bitand warp_reduce_bitor")
def _reduce_warp(at: Invocation) -> Value:
    lowering, thread = at.lowering, barriers.together(at).number
    op = reductions.OPERATORS[at.name.removeprefix("warp_reduce_")]
    running = lowering.variable("reduced", at.dtype, at.operand("value"))
    with lowering.loop(integer(WARP.bit_length() - 1), "step") as step:
        partner = values.bitwise("^", thread, values.shift_right(integer(WARP // 2), step))
        other = _exchanged(at, running, at.dtype, partner)
        lowering.emit(flat.Assign(running, reductions.combine(op, running, other, at.dtype)))
    return running


def _ballot(at: Invocation, condition: Value) -> Value:
    """One bit for each lane of the warp; that of a lane which takes no part is 0."""
    lowering, threads = at.lowering, barriers.together(at)
    warps = values.ceildiv(threads.count, _WARP)
    votes = lowering.scratch("votes", INT64, [warps], Space.SHARED)
    with lowering.nest([warps]) as (warp,):
        lowering.emit(flat.Write(values.cell(votes, warp), ZERO))
    own = values.cell(votes, values.divide(threads.number, _WARP))
    bit = values.shift_left(values.as_integer(condition), values.remainder(threads.number, _WARP))
    lowering.emit(flat.Atomic("or", own, bit))
    mask = at.optional("mask")
    wanted = integer((1 << WARP) - 1) if mask is None else values.wrap(lowering.value(mask, INT64), ir.dtypes.UINT32)
    return lowering.bind("ballot", values.bitwise("&", values.read(own), wanted))


@meaning("ballot ballot_sync any_sync all_sync activemask tvm_warp_activemask")
def _vote(at: Invocation) -> Value:
    if at.name.endswith("activemask"):
        return _ballot(at, values.TRUE)
    condition = at.lowering.condition(at.argument("predicate"))
    if at.name == "all_sync":
        return values.as_integer(values.compare("==", _ballot(at, values.negate(condition)), ZERO))
    ballot = _ballot(at, condition)
    return values.as_integer(numbers.truth(ballot)) if at.name == "any_sync" else ballot


@meaning("match_any_sync match_all_sync")
def _match(at: Invocation) -> Value:
    """The lanes of the mask that hold the same bits as this one; for `match_all_sync`, none unless all do."""
    lowering, threads, given = at.lowering, barriers.together(at), at.argument("value")
    lanes = lowering.bind("lanes", _ballot(at, values.TRUE))
    own = lowering.bind("own", numbers.to_bits(lowering.value(given), expressions.type_of(given)))
    slots = lowering.scratch(
        "slots", INT64, [values.multiply(values.ceildiv(threads.count, _WARP), _WARP)], Space.SHARED
    )
    lowering.emit(flat.Write(values.cell(slots, threads.number), own))
    first, alike = values.bitwise("&", threads.number, integer(-WARP)), lowering.variable("alike", INT64, ZERO)
    with lowering.loop(_WARP, "lane") as lane:
        is_same = values.compare("==", values.read(values.cell(slots, values.add(first, lane))), own)
        lowering.emit(
            flat.Assign(alike, values.bitwise("|", alike, values.shift_left(values.as_integer(is_same), lane)))
        )
    matching = lowering.bind("matching", values.bitwise("&", alike, lanes))
    return (
        matching if at.name == "match_any_sync" else values.select(values.compare("==", matching, lanes), lanes, ZERO)
    )


@meaning("syncthreads_or syncthreads_and syncthreads_count")
def _count(at: Invocation) -> Value:
    lowering = at.lowering
    condition = lowering.bind("predicate", lowering.condition(at.argument("predicate")))
    barriers.block_barrier(at)
    count = values.cell(lowering.scratch("count", INT32, [], Space.SHARED))
    counted = values.negate(condition) if at.name == "syncthreads_and" else condition
    lowering.emit(flat.Write(count, ZERO), flat.Atomic("add", count, values.as_integer(counted)))
    result = lowering.bind("count", values.read(count))
    if at.name == "syncthreads_count":
        return result
    return values.as_integer(values.compare("==" if at.name == "syncthreads_and" else "!=", result, ZERO))


@meaning("tvm_thread_allreduce")
def _all_reduce(at: Invocation) -> None:
    """Its arguments are a count, that many values, a condition, that many results, and the thread axes."""
    lowering, threads, combiner = at.lowering, barriers.together(at), at.lowering.context.combiner
    given = [each for each in at.rest("freduce_args") if isinstance(each, ir.Node)]
    count = ir.build.integer_value(given[0]) or 0
    function, identities = [*(combiner.args if combiner else ()), None, None][:2]
    if not (isinstance(function, ir.Lambda) and isinstance(identities, tuple) and len(identities) == count):
        at.refuse("needs a `reduce_scope` around it whose `T.comm_reducer` fits it")
    inputs, results = given[1 : count + 1], given[count + 2 : 2 * count + 2]
    dtypes = [expressions.type_of(each) for each in inputs]
    takes_part = lowering.bind("takes_part", lowering.condition(given[count + 1]))
    slots = [lowering.scratch("slots", dtype, [threads.count], Space.SHARED) for dtype in dtypes]
    for slot, value, neutral in zip(slots, inputs, identities, strict=True):
        own = expressions.lazily(
            lowering,
            takes_part,
            lambda value=value: lowering.value(value),  # type: ignore[misc]
            lambda neutral=neutral, slot=slot: lowering.value(neutral, slot.dtype),  # type: ignore[misc]
        )
        lowering.emit(flat.Write(values.cell(slot, threads.number), own))
    reduced = _reduced_axes(at, threads, given[2 * count + 2 :])
    first = values.subtract(threads.number, values.total(values.multiply(i, stride) for i, _, stride in reduced))
    first = lowering.bind("first", first)
    with lowering.when(values.compare("==", threads.number, first)):
        _gather(at, function, slots, first, reduced)
    for slot, result in zip(slots, results, strict=True):
        if not isinstance(result, ir.Load):
            at.refuse("needs an element of a buffer for each result")
        target, _ = memory.subscript(lowering, result.buffer, result.indices, ZERO, at.call.span, "writes")
        combined = numbers.convert(values.read(values.cell(slot, first)), slot.dtype, target.dtype)
        lowering.emit(flat.Write(target, combined))


def _reduced_axes(at: Invocation, threads: launches.Threads, given: Sequence[ir.Node]) -> list[tuple[Value, ...]]:
    """For each, this thread's index on it, its extent, and the distance between neighbours on it."""
    tags = {at.lowering.thread_tags.get(each) for each in given if isinstance(each, ir.Var)}
    if None in tags:
        at.refuse("can only reduce over thread indices")
    return [
        (threads.indices[f"threadIdx.{letter}"], threads.extents[axis], values.product(threads.extents[:axis]))
        for axis, letter in enumerate("xyz")
        if f"threadIdx.{letter}" in tags
    ]


def _gather(
    at: Invocation, function: ir.Lambda, slots: Sequence[Storage], first: Value, reduced: Sequence[tuple[Value, ...]]
) -> None:
    """The first thread of each group combines the group's slots into its own."""
    lowering = at.lowering
    extents = [extent for _, extent, _ in reduced]
    running = [lowering.variable("running", s.dtype, values.read(values.cell(s, first))) for s in slots]
    with lowering.loop(values.subtract(values.product(extents), ONE), "other") as turn:
        steps = map(values.multiply, values.unravel(values.add(turn, ONE), extents), (s for _, _, s in reduced))
        other = values.total([first, *steps])
        operands = [*running, *(values.read(values.cell(slot, other)) for slot in slots)]
        typed = [ir.Var(s.dtype, p.name) for p, s in zip(function.params, [*slots, *slots], strict=True)]
        lowering.scalars.update({var: lowering.bind(var.name, x) for var, x in zip(typed, operands, strict=True)})
        combined = _retyped(function.result, dict(zip(function.params, typed, strict=True)))
        for name, slot, each in zip(running, slots, combined, strict=True):
            lowering.emit(flat.Assign(name, lowering.value(each, slot.dtype)))
    lowering.emit(*(flat.Write(values.cell(s, first), name) for s, name in zip(slots, running, strict=True)))


def _retyped(result: ir.Argument, params: dict[ir.Var, ir.Var]) -> tuple[ir.Argument, ...]:
    """A combiner is traced before the types of its parameters are known."""

    def change(node: ir.Node) -> ir.Node:
        match node:
            case ir.Var():
                return params.get(node, node)
            case ir.Binary():
                return ir.build.binary(node.op, node.left, node.right, node.span)
            case ir.Select():
                return ir.build.select(node.condition, node.then, node.otherwise, node.span, node.lazy)
        return node

    return ir.rewrite(result if isinstance(result, tuple) else (result,), change)
