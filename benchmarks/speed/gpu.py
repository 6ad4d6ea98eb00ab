"""Times GEMM, softmax and an elementwise sum on a GPU, beside PyTorch, all in float32.

    python -m benchmarks.speed.gpu [--shrink N] [--repeats N]

It needs the `cuda` extra, PyTorch, and 10 GiB on the GPU. Each time is the best of the repeats, from the call until the
GPU is idle, so it includes minitir's checks of the arguments. The exit status is 1 if a result is wrong.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import minitir
from benchmarks.support.places import KERNELS


class Case(NamedTuple):
    name: str
    values: dict
    shape: tuple  # Of each input, and of the output.
    inputs: int
    reference: Callable  # Takes PyTorch, the inputs and the output.
    work: float  # In `unit` seconds.
    unit: str
    aim: float  # As a share of PyTorch's speed.


def cases(shrink):
    size, rows, width, length = 8192 // shrink, 65536 // shrink**2, 4096, (1 << 28) // shrink**2

    def gemm(torch, a, b, out):
        torch.matmul(a, b, out=out)

    def softmax(torch, a, out):
        return torch.softmax(a, dim=1)

    def add(torch, a, b, out):
        torch.add(a, b, out=out)

    return [
        Case("gemm", {"size": size}, (size, size), 2, gemm, 2e-12 * size**3, "TFLOP/s", 0.25),
        Case("softmax", {"rows": rows, "columns": width}, (rows, width), 1, softmax, 8e-9 * rows * width, "GB/s", 0.7),
        Case("add", {"length": length}, (length,), 2, add, 12e-9 * length, "GB/s", 0.7),
    ]


def seconds(torch, repeats, function, *args):
    """The first call, which compiles, is never the best."""
    times = []
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        function(*args)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(torch, case, runners, repeats):
    """Whether the results are right."""
    inputs = [torch.rand(case.shape, device="cuda") for _ in range(case.inputs)]
    expected, ours = torch.empty_like(inputs[0]), torch.empty_like(inputs[0])
    theirs = seconds(torch, repeats, case.reference, torch, *inputs, expected)
    if (returned := case.reference(torch, *inputs, expected)) is not None:
        expected = returned
    print(f"{case.name}: PyTorch {case.work / theirs:,.1f} {case.unit}; the aim is {case.aim:.0%} of that")
    all_right = True
    for label, run in runners.items():
        ours.zero_()
        taken = seconds(torch, repeats, run, *inputs, ours)
        is_right = bool(torch.allclose(ours, expected, rtol=1e-4, atol=0))
        print(
            f"  {label:20}{case.work / taken:10,.1f} {case.unit}  {theirs / taken:5.0%}{'' if is_right else '  WRONG'}"
        )
        all_right &= is_right
    return all_right


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--shrink", type=int, choices=(1, 2, 4, 8, 16, 32, 64), default=1, help="divide each side by this"
    )
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    try:
        compiled = [(case, runners_of(case)) for case in cases(options.shrink)]
        import torch
    except (minitir.MinitirError, ImportError) as error:
        print(f"cannot measure: {error}", file=sys.stderr)
        return 2
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    verdicts = [measure(torch, case, runners, options.repeats) for case, runners in compiled]
    return 0 if all(verdicts) else 1


def runners_of(case):
    kernel = minitir.load(KERNELS / "gpu_kernels.py", case.name, **case.values)
    return {
        "minitir": minitir.compile(kernel, "cuda", sanitize=False),
        "with bounds checks": minitir.compile(kernel, "cuda"),
    }


if __name__ == "__main__":
    sys.exit(main())
