import textwrap

import pytest

import minitir


@pytest.fixture
def build(tmp_path):
    """Compiles the function `main` of a script, whose text starts at line 2."""

    def build(text, dialect="tirx"):
        path = tmp_path / "graph.py"
        path.write_text(f"from tvm.script import ir as I, relax as R, {dialect} as T" + textwrap.dedent(text))
        return minitir.compile(minitir.load(path, "main"))

    return build


@pytest.fixture
def evaluate(build):
    """The value of one expression, on line 4, of tensors whose types say nothing: all is checked at run time."""

    def evaluate(expression, dialect="tirx", **arrays):
        params = ", ".join(f"{name}: R.Tensor" for name in arrays)
        return build(f"\n@R.function\ndef main({params}):\n    return {expression}\n", dialect)(*arrays.values())

    return evaluate
