"""What the CUDA extras ask for. `scripts/check_installs --cuda` installs them."""

import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def requirements_of(extra):
    for each in map(Requirement, PROJECT["optional-dependencies"][extra]):
        if each.name == "minitir":
            yield from (inner for name in each.extras for inner in requirements_of(name))
        else:
            yield each


@pytest.mark.parametrize(("extra", "toolkit"), [("cuda", "cu13"), ("cuda13", "cu13"), ("cuda12", "cu12")])
def test_an_extra_brings_one_toolkit_and_a_numpy_that_numba_cuda_can_use(extra, toolkit):
    needed = list(requirements_of(extra))
    assert [each.extras for each in needed if each.name == "numba-cuda"] == [{toolkit}]
    numpy = [each.specifier for each in needed if each.name == "numpy"]
    assert [all(version in each for each in numpy) for version in ("2.4.6", "2.5.0")] == [True, False]
