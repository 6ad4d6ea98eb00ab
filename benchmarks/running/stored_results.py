"""Make tests/oracle/results/ again: the PTX oracle's inputs and outputs for each kernel in tests/oracle/kernels/."""

import argparse
import shutil
import sys

from benchmarks.running.oracle import ask_oracle, named
from benchmarks.support.places import ROOT
from minitir import api
from tests.oracle.answers import Answer

KERNELS, RESULTS = ROOT / "tests" / "oracle" / "kernels", ROOT / "tests" / "oracle" / "results"


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with api.deep_recursion():
        questions = {
            RESULTS / path.stem / f"{question.names[0]}.npz": question
            for path in sorted(KERNELS.glob("*.py"))
            for question in named(str(path), (), {})
        }
    ask_oracle([question for question in questions.values() if not question.cached.exists()])
    answers = {path: Answer.load(question.cached) for path, question in questions.items()}
    if unusable := {path: answer for path, answer in answers.items() if not answer.outputs}:
        for path, answer in unusable.items():
            print(f"{path.parent.name}.py {path.stem}: {': '.join(answer.failure or ['it changes no array'])}")
        return 1
    shutil.rmtree(RESULTS, ignore_errors=True)
    for path, answer in answers.items():
        answer.save(path)
    print(f"Stored the results of {len(answers)} kernels")
    return 0


if __name__ == "__main__":
    sys.exit(main())
