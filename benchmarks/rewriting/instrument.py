"""Watch real TVM's passes with `checking_instrument`: it catches one that breaks a module, and passes sound pipelines.

    scripts/peer tvm-classic -m benchmarks.rewriting.instrument

TVM 0.17's LiftTransformParams drops a lifted value that only the function's result uses.
"""

import runpy
import sys

import tvm
from tvm import relax

from benchmarks.support.places import ROOT
from minitir.testing.instrument import BrokenByPass, checking_instrument

CASES = ROOT / "tests" / "cases" / "core"


def main():
    model = runpy.run_path(str(CASES / "weight_only_output_legal.py"))["Model"]
    softmax = runpy.run_path(str(CASES / "ragged_scratch_ok.py"))["module"]
    with tvm.transform.PassContext(instruments=[checking_instrument()]):
        relax.build(model, "llvm")
        tvm.build(softmax, target="llvm")
    print("Two whole builds raise no alarm.")

    passes = [relax.transform.FoldConstant(), relax.transform.LiftTransformParams(), relax.transform.LegalizeOps()]
    try:
        with tvm.transform.PassContext(instruments=[checking_instrument()]):
            tvm.transform.Sequential(passes)(model)
    except BrokenByPass as broken:
        print(broken)
        return "LiftTransformParams" not in broken.passes
    print("No pass was blamed.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
