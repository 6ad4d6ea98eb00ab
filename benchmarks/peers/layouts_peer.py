"""`QUESTIONS.json` leaves the layouts that TileLang infers for each kernel in the cache."""

import json
import logging
import sys
from functools import partial
from pathlib import Path

import tilelang
from tilelang import tvm
from tilelang.cuda.pipeline import CUDAPassPipelineBodyPrologue
from tvm import tirx

from benchmarks.peers import tilelang_kernels
from benchmarks.peers.peer_protocol import in_a_fork
from benchmarks.ptx_oracle.lowering import TARGET
from benchmarks.support.oracle_questions import Question

SECONDS = 12


class Inferred(Exception):
    """Ends the lowering, and carries the module."""


def stop(module):
    raise Inferred(module)


def printed(layout):
    """None if its size is dynamic, or its registers have several axes."""
    shape = layout.get_input_shape()
    if len(layout.index) != 1 or not all(isinstance(size, tirx.IntImm) for size in shape):
        return None
    return {
        "shape": list(map(int, shape)),
        "replicas": int(layout.replicate_size),
        "variables": [*(f"_{name}" for name in "ijklmn"[: len(shape)]), "_rep"],
        "thread": str(layout.thread),
        "slot": str(layout.index[0]),
    }


def layouts(question):
    function, pass_configs = tilelang_kernels.build(question)
    configs = {str(getattr(key, "value", key)): value for key, value in (pass_configs or {}).items()}
    fragments, loops = {}, []

    def visit(node):
        if isinstance(node, tirx.SBlock):
            found = dict(node.annotations.get("layout_map", {}))
            fragments.update({each.name: printed(found[each]) for each in found if each.scope() == "local.fragment"})
        elif isinstance(node, tirx.For) and "parallel_loop_layout" in node.annotations and node.loop_var.name != "_":
            loops.append(printed(node.annotations["parallel_loop_layout"]))

    try:
        with TARGET, tvm.transform.PassContext(opt_level=3, config=configs):
            CUDAPassPipelineBodyPrologue(tvm.IRModule({"main": function}), TARGET)
    except Inferred as inferred:
        tirx.stmt_functor.post_order_visit(inferred.args[0]["main"].body, visit)
    sizes = [getattr(size, "value", 0) for buffer in function.buffer_map.values() for size in buffer.shape]
    return {"largest_size": max(sizes, default=0), "fragments": fragments, "loops": loops}


if __name__ == "__main__":
    logging.disable()
    tilelang.transform.ReducerPlanAndMaterialize = lambda: stop  # The pass after the inference.
    for question in (Question(*each) for each in json.loads(Path(sys.argv[1]).read_text())):
        question.cached.parent.mkdir(parents=True, exist_ok=True)
        question.cached.with_suffix(".layouts").write_text(json.dumps(in_a_fork(partial(layouts, question), SECONDS)))
