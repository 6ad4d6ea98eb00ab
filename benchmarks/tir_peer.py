"""The real TVM's half of agreement.py: builds a PrimFunc for the CPU, and runs it."""

import numpy as np
import tvm
import tvm.script
from peer_protocol import decode, first_accepted, repeatable, serve


def module_for(found, name):
    """The function `name`, as `entry`, with the loop-level functions that it calls."""
    if not isinstance(found, tvm.IRModule):
        return tvm.IRModule({"entry": found.with_attr("global_symbol", "entry")})
    kept, pending = {}, [found.get_global_var(name)]
    while pending:
        var = pending.pop()
        kept[var] = found[var].with_attr("global_symbol", "entry") if var.name_hint == name else found[var]
        text = found[var].script()
        pending += [other for other in found.get_global_vars() if other not in kept and f"{other.name_hint}(" in text]
    return tvm.IRModule(kept)


def answer(request):
    found, number = first_accepted(request["scripts"], request["root"])
    built = (getattr(tvm, "tirx", None) or tvm).build(module_for(found, request["name"]), target="llvm")
    tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array

    def run():
        """What it returns, and then each array that it changes."""
        given = decode(request["args"])
        passed = [tensor(each) if isinstance(each, np.ndarray) else each for each in given]
        returned = built["entry"](*passed)
        after = [each.numpy() if hasattr(each, "numpy") else None for each in passed]
        pairs = zip(given, after)  # noqa: B905
        return [returned, *(None if new is None or new.tobytes() == old.tobytes() else new for old, new in pairs)]

    return {**repeatable(run), "is_original": number == 0}


if __name__ == "__main__":
    serve(answer)
