import gc
from importlib.util import find_spec

import pytest

import minitir


@pytest.fixture(autouse=True, scope="session")
def cuda_extra():
    if find_spec("numba_cuda") is None:
        pytest.skip("numba-cuda is not installed; NVIDIA has no build of it for every platform")


@pytest.fixture(autouse=True)
def quick_collections():
    """Numba makes so much garbage that looking through all older objects would take a fifth of the time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def gpu(cuda_extra):
    from minitir.codegen.cuda.gpu import Gpu

    try:
        return Gpu()
    except minitir.MinitirError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param
