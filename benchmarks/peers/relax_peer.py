"""The real TVM's half of relax_agreement.py: builds Relax functions for the CPU, and runs them."""

import sys

import tvm
import tvm.script
from peer_protocol import decode, first_accepted, repeatable, serve
from tvm import relax


def load(scripts, root, name):
    """The module, with `name` as its only way in, and the number of its script."""
    found, number = first_accepted(scripts, root)
    module = found if isinstance(found, tvm.IRModule) else tvm.IRModule({name: found})
    for var, function in list(module.functions.items()):
        if isinstance(function, relax.Function):
            is_entry = var.name_hint == name
            module[var] = (
                function.with_attr("global_symbol", name) if is_entry else function.without_attr("global_symbol")
            )
    return relax.transform.LambdaLift()(relax.transform.DeadCodeElimination([name])(module)), number


def answer(request):
    module, number = load(request["scripts"], request["root"], request["name"])
    built = relax.build(module, target="llvm")
    tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array
    shape = getattr(tvm.runtime, "ShapeTuple", None) or sys.modules["tvm_ffi"].Shape

    def run():
        machine = relax.VirtualMachine(built, tvm.cpu(), memory_cfg="naive")
        return machine[request["name"]](*decode(request["args"], tensor, shape))

    return {**repeatable(run), "is_original": number == 0}


if __name__ == "__main__":
    serve(answer)
