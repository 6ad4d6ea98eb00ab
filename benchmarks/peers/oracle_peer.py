"""`QUESTIONS.json` leaves the PTX oracle's answers in the cache; `QUESTIONS.json cuda|ptx` prints the kernels."""

import copy
import json
import logging
import math
import re
import sys
from functools import partial
from pathlib import Path

from benchmarks.peers import tilelang_kernels
from benchmarks.peers.peer_protocol import in_a_fork
from benchmarks.ptx_oracle import lowering, nvcc
from benchmarks.ptx_oracle.errors import Fault, NotBuilt, Unsupported
from benchmarks.ptx_oracle.program import Launch, Parameter, Program, execute
from benchmarks.support.example_sizes import value_for
from benchmarks.support.oracle_questions import Question, seeded
from tests.oracle.answers import Answer

BATCH = 60
SECONDS = 12  # Of CPU time, to lower a kernel, and again to run it.
MAX_ELEMENTS = 1 << 22  # In one tensor.
NOT_LOADED, NOT_BUILT = "its file fails on these values", "TileLang does not build it"
REFUSED, FAULTY = "the oracle refuses it", "the oracle stops at a fault"


def gist(error):
    return f"{type(error).__name__}: {str(error).strip()[:200].partition(chr(10))[0]}"


def lowered(question):
    def value_of(variable):
        value = question.values.get(variable.name, value_for(variable.name))
        if "float" in str(variable.dtype):
            return value if isinstance(value, float) else 0.75
        return min(value, 1) if variable.dtype == "bool" else int(value)

    try:
        function, pass_configs = tilelang_kernels.build(question)
    except Exception as error:
        return {"error": gist(error), "kind": NOT_LOADED}
    try:
        program = lowering.lower(function, value_of, pass_configs)
    except Unsupported as error:
        return {"error": str(error), "kind": REFUSED}
    except Exception as error:
        return {"error": gist(error)}
    return {"program": program} if program.launches else {"error": "it launches nothing"}


def answer(question, program):
    inputs = {}
    for parameter in program.parameters:
        if math.prod(parameter.shape or ()) > MAX_ELEMENTS:
            return {"error": "its tensors are too large"}
        inputs[parameter.name] = seeded(parameter, question)
    after = {name: copy.copy(value) for name, value in inputs.items()}
    try:
        execute(program, nvcc.compile_cuda(program), list(after.values()))
    except NotBuilt as error:
        return {"error": f"nvcc: {re.search(r'error.*|$', str(error))[0]}", "kind": NOT_BUILT}
    except (Fault, Unsupported) as error:
        return {"error": str(error), "kind": FAULTY if isinstance(error, Fault) else REFUSED}
    arrays = [each.name for each in program.parameters if each.shape is not None]
    outputs = {name: after[name] for name in arrays if after[name].tobytes() != inputs[name].tobytes()}
    Answer(inputs, outputs).save(question.cached)
    return {}


def attempt(work, question, kind):
    """What `work` returns in a fork. If that is an error, it is the question's answer, by default of this `kind`."""
    reply = in_a_fork(work, SECONDS)
    if "error" in reply:
        Answer({}, {}, (reply.get("kind", kind), reply["error"])).save(question.cached)
    return reply


def from_json(parameters, launches, *rest):
    return Program([Parameter(*each) for each in parameters], [Launch(*each) for each in launches], *rest)


def show(question, language):
    reply = in_a_fork(partial(lowered, question), SECONDS)
    if "error" in reply:
        return reply["error"]
    program = from_json(*reply["program"])
    return program.cuda[nvcc.PREAMBLE.match(program.cuda).end() :] if language == "cuda" else nvcc.compile_cuda(program)


def answer_all(questions):
    programs = []
    for question in questions:
        if "program" in (reply := attempt(partial(lowered, question), question, NOT_BUILT)):
            programs.append((question, from_json(*reply["program"])))
    nvcc.precompile(program for _, program in programs)
    for question, program in programs:
        attempt(partial(answer, question, program), question, REFUSED)


if __name__ == "__main__":
    logging.disable()
    questions = [Question(*each) for each in json.loads(Path(sys.argv[1]).read_text())]
    tilelang_kernels.warm_up()
    if sys.argv[2:]:
        print(*(show(question, sys.argv[2]) for question in questions), sep="\n")
    else:
        for start in range(0, len(questions), BATCH):
            answer_all(questions[start : start + BATCH])
