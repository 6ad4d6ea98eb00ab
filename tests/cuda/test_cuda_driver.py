"""The code that talks to a GPU, against a stand-in for the driver that keeps to its documented rules.

Its memory is the host's. It takes the real cubin, reads a launch's arguments as the driver does, and has the simulator
run the kernel on them.
"""

import ctypes
import re
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from cuda_samples import LOOPS, TILES

import minitir
from minitir.codegen.cuda import toolkit
from minitir.codegen.cuda.pointers import DirectPointer, host_bytes
from minitir.codegen.cuda.simulator import Simulator
from minitir.runtime import dlpack
from minitir.targets.architectures import architecture


class Foreign:
    """An array of another library, in the stand-in's memory."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__array_interface__


class Tensor:
    """The same, through DLPack."""

    def __init__(self, array, device=0):
        self.array, self._device = array, device

    def __dlpack_device__(self):
        return 2, self._device

    def __dlpack__(self):
        is_bfloat = self.array.dtype == ml_dtypes.bfloat16
        capsule = (self.array.view("uint16") if is_bfloat else self.array).__dlpack__()
        tensor = dlpack._Tensor.from_address(dlpack._capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.code = 2, 4 if is_bfloat else tensor.code
        return capsule


class Driver:
    def __init__(self, patch):
        from cuda.bindings import driver
        from numba import cuda

        self.copied, self.shared, self.status = 0, [], driver.CUresult.CUDA_SUCCESS
        self.version, self.holders = 13020, {}
        self._api, self._compiled, self._limits = driver, {}, {}
        self.device = SimpleNamespace(compute_capability=(9, 0), id=0, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=227 * 1024)
        patch.setattr(cuda, "is_available", lambda: True)
        patch.setattr(cuda, "current_context", lambda: SimpleNamespace(device=self.device))
        patch.setattr(cuda, "synchronize", lambda: None)
        patch.setattr(cuda, "device_array", lambda size, dtype: Foreign(np.full(size, 0xEE, dtype)))
        patch.setattr(cuda, "from_cuda_array_interface", self._bytes)
        patch.setattr(cuda, "as_cuda_array", lambda array: array)
        patch.setattr(toolkit, "ptx_of", self._noting(toolkit.ptx_of))
        for name in (name for name in dir(self) if name.startswith("cu")):
            patch.setattr(driver, name, getattr(self, name))

    def _noting(self, ptx_of):
        def noted(entry, arch):
            ptx = ptx_of(entry, arch)
            self._compiled[toolkit.entry_name(ptx).encode()] = entry, re.findall(r"\.param \.(\w+)", ptx)
            return ptx

        return noted

    def _bytes(self, interface):
        memory = host_bytes(interface["data"][0], *interface["shape"])
        self.copied += memory.size
        return SimpleNamespace(
            copy_to_device=lambda x: np.copyto(memory, x), copy_to_host=lambda x: np.copyto(x, memory)
        )

    def cuDriverGetVersion(self):
        return self.status, self.version

    def cuPointerGetAttribute(self, attribute, address):
        assert attribute.name == "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL"
        holder = self.holders.get(address, 0)
        return (self._api.CUresult.CUDA_ERROR_INVALID_VALUE if holder is None else self.status), holder

    def cuMemsetD8(self, address, value, size):
        host_bytes(address, size)[:] = value
        return (self.status,)

    def cuModuleLoadData(self, cubin):
        return self.status, cubin

    def cuModuleUnload(self, module):
        return (self.status,)

    def cuModuleGetFunction(self, module, name):
        assert module.startswith(b"\x7fELF") and name in module
        return self.status, name

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES" and value <= 227 * 1024
        self._limits[function] = value
        return (self.status,)

    def cuLaunchKernel(self, function, blocks, by, bz, threads, ty, tz, shared, stream, addresses, extra):
        entry, parameters = self._compiled[function]
        assert shared <= self._limits.get(function, 48 * 1024) and threads <= entry.most_threads
        self.shared.append(shared)
        kinds = re.findall(r": (\w+),", entry.source.partition(f"def {entry.symbol}(")[2].partition(")")[0])
        assert parameters == ["u64"] * len(kinds)
        words = [
            ctypes.c_int64.from_address(each).value for each in (ctypes.c_int64 * len(kinds)).from_address(addresses)
        ]
        simulator = Simulator(architecture("sm_90"))
        args = [
            DirectPointer(simulator, word, 1 << 30, None, kind.removeprefix("pointer_")) if "pointer" in kind else word
            for word, kind in zip(words, kinds, strict=True)
        ]
        simulator.load(entry._replace(shared_bytes=shared))(blocks, threads, args)
        return (self.status,)


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    return Driver(monkeypatch)


def compiled(path, name, **values):
    return minitir.compile(minitir.load(path, name, **values), "cuda")


def test_a_launch_asks_for_more_than_48_kib_and_gets_its_arguments(driver):
    given = np.arange(96, dtype="float32").reshape(3, 32)
    np.testing.assert_array_equal(compiled(TILES, "large_tiles")(given), given[:, ::-1] + given + 3)
    assert driver.shared == [160_000]


def test_the_host_steers_by_what_it_reads_from_the_gpu(driver):
    steps, ours, theirs = np.array([2], "int32"), np.arange(32, dtype="int32"), np.arange(32, dtype="int32")
    assert compiled(LOOPS, "steered")(steps, ours) == minitir.compile(minitir.load(LOOPS, "steered"))(steps, theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_a_fault_is_read_from_its_record(driver):
    at = np.ones((3, 100), "int32")
    at[2, 99] = -5
    with pytest.raises(minitir.KernelFault, match=r"`Table\[-5\]`.*iteration `i=2, j=99`"):
        compiled(LOOPS, "lookup")(np.ones(4, "int32"), at, np.zeros_like(at))


@pytest.mark.parametrize("wrapper", [Foreign, Tensor])
def test_arrays_on_the_gpu_are_not_copied(wrapper, driver):
    given, out = np.ones((5, 6), "float32"), np.zeros((5, 6), "float32")
    compiled(LOOPS, "normalized")(wrapper(given), wrapper(out), -3.5)
    assert (driver.copied, set(out.flat)) == (0, {-0.5})


def test_an_output_is_made_on_the_gpu_if_the_inputs_are_there(driver):
    given = np.arange(64).astype(ml_dtypes.bfloat16)
    result = compiled(TILES, "wide_shuffles", dtype="bfloat16")(Tensor(given))
    interface = result.__cuda_array_interface__
    assert (interface["shape"], interface["typestr"], driver.copied) == ((64,), "<i2", 0)
    assert host_bytes(interface["data"][0], 128).tobytes() == given[np.arange(64) ^ 7].tobytes()


def test_arrays_that_cannot_be_used_where_they_are_are_refused(driver):
    run, good = compiled(LOOPS, "shifted"), Foreign(np.zeros(10, "int32"))
    for message, other in {
        "holds `A` and not `B`": np.zeros(10, "int32"),
        "`B` needs to be contiguous": Foreign(np.zeros(20, "int32")[::2]),
        "`B` needs dtype int32": Foreign(np.zeros(10, "int64")),
        r"`B` needs shape \(10,\)": Tensor(np.zeros(9, "int32")),
        "`B` needs a writable array": Foreign(np.frombuffer(bytes(40), "int32")),
        "aligned to 4 bytes": Foreign(np.zeros(41, "uint8")[1:].view("int32")),
        "`B` is on GPU 1": Tensor(np.zeros(10, "int32"), device=1),
    }.items():
        with pytest.raises(minitir.MinitirError, match=message):
            run(good, other)


@pytest.mark.parametrize(("holder", "message"), [(1, "`A` is on GPU 1, and"), (None, "in no GPU's memory")])
def test_the_driver_is_asked_where_an_array_without_dlpack_is(driver, holder, message):
    array = np.ones(20, "int32")
    driver.holders[array.ctypes.data] = holder
    with pytest.raises(minitir.MinitirError, match=message):
        compiled(LOOPS, "running_sum")(Foreign(array))
    assert (driver.shared, set(array)) == ([], {1})


def test_a_kernel_does_not_run_once_another_gpu_is_current(driver):
    run = compiled(LOOPS, "running_sum")
    driver.device.id = 1
    with pytest.raises(minitir.MinitirError, match="the current GPU is 1, and this kernel was compiled for GPU 0"):
        run(np.zeros(20, "int32"))


def test_a_driver_that_is_older_than_the_toolkit_is_named(driver, monkeypatch):
    from cuda.bindings import nvjitlink

    driver.version = 12080
    monkeypatch.setattr(nvjitlink, "version", lambda: (13, 2))
    with pytest.raises(minitir.MinitirError, match=r"runs up to CUDA 12, and CUDA 13 is installed.*`cuda12` extra"):
        compiled(LOOPS, "running_sum")


def test_an_error_of_the_driver_is_named(driver):
    run = compiled(LOOPS, "running_sum")
    driver.status = driver._api.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(minitir.MinitirError, match="the GPU reports an error: CUDA_ERROR_OUT_OF_MEMORY"):
        run(np.zeros(20, "int32"))


def test_a_gpu_that_is_taken_is_named_as_the_cause(driver, monkeypatch):
    from numba import cuda

    class CUDAError(Exception):
        """As in cuda.core, it is none of numba-cuda's."""

    def taken():
        raise CUDAError("CUDA_ERROR_DEVICE_UNAVAILABLE")

    monkeypatch.setattr(cuda, "current_context", taken)
    with pytest.raises(minitir.MinitirError, match=r"cannot be used \(CUDA_ERROR_DEVICE_UNAVAILABLE\); use `--target"):
        compiled(LOOPS, "running_sum")


def test_a_tensor_that_is_on_no_device_is_refused(driver):
    class Meta:
        def __dlpack_device__(self):
            raise ValueError("Unknown device type meta")

    with pytest.raises(minitir.MinitirError, match="cannot be shared through DLPack: Unknown device type meta"):
        compiled(LOOPS, "running_sum")(Meta())
