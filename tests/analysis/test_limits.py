"""Launch limits, and the peak of shared memory."""

from textwrap import indent

import pytest

import minitir
from minitir.analysis import Facts
from minitir.analysis.shared_memory import claims, peak
from minitir.diagnostics.errors import MinitirError
from minitir.model.launches import launches
from minitir.targets.architectures import architecture

KIB = 1024
RULES = "launch-limit,shared-memory-overflow"


def tilelang(body="pass", launch="1", decorator="", signature="n", after=""):
    return f"""\
import tilelang
import tilelang.language as T
{decorator}
def make({signature}):
    @T.prim_func
    def main(A: T.Tensor((64, 65536), "int8")):
        with T.Kernel({launch}):
{indent(body, " " * 12)}
    return main
{after}
"""


def tir(body):
    header = 'from tvm.script import tir as T\n@T.prim_func\ndef main(A: T.Buffer((1024, 1024), "int8")):\n'
    return header + indent(body, "    ")


def messages(text, **options):
    report = minitir.check_source(text, select=RULES, **options)
    assert [kernel.analysis for kernel in report.kernels] == ["full"]
    return [found.message for found in report.diagnostics]


@pytest.fixture
def shared(tmp_path):
    def measure(text):
        (tmp_path / "kernel.py").write_text(text)
        facts = Facts(minitir.load(tmp_path / "kernel.py"))
        return [tuple(peak(claims(launch, facts))) for launch in launches(facts)]

    return measure


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("2**31 - 1, 65535, 65535, threads=1024", []),
        ("n, n, threads=n", []),
        ("1, threads=(64, 32)", ["a block has 64 * 32 = 2048 threads, and CUDA allows 1024"]),
        ("1, threads=n * 2048", ["a block has at least 2048 threads, and CUDA allows 1024"]),
        ("1, threads=(1, 1, 128)", ["`threadIdx.z` has 128 values, and CUDA allows 64"]),
        ("1, 1, 65536", ["`blockIdx.z` has 65536 values, and CUDA allows 65535"]),
    ],
)
def test_launch_limits(launch, expected):
    assert messages(tilelang(launch=launch)) == expected


def test_thread_loops_count_together_only_within_one_launch():
    loops = 'for i in T.thread_binding(64, thread="threadIdx.x"):\n    A[i, 0] = 0\n'
    loops += 'for j in T.thread_binding(32, thread="threadIdx.y"):\n    A[j, 1] = 0\n'
    assert messages(tir(loops)) == []
    assert messages(tir(f'for b in T.thread_binding(1, thread="blockIdx.x"):\n{indent(loops, "    ")}')) == [
        "a block has 64 * 32 = 2048 threads, and CUDA allows 1024"
    ]


TWO_TILES = 'a = T.alloc_shared((2048,), "int8")\nb = T.alloc_shared((1024,), "int8")\n'
PASS_A, PASS_B = (f"T.copy(A[0, 0], {name})\nT.copy({name}, A[1, 0])\n" for name in "ab")


def test_buffers_that_are_never_needed_together_share_memory(shared):
    assert shared(tilelang(TWO_TILES + PASS_A + PASS_B)) == [(2048, 2048)]
    assert shared(tilelang(TWO_TILES + PASS_A + PASS_B + PASS_A)) == [(3072, 3072)]


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ("if b > 0:", 1024),
        ("if b == 0:", 2048),
        ("if t > 64 and t < 32:", 1024),
        ("for k in T.serial(0):", 1024),
        ("if A[0, 0] > 0:", 2048),
    ],
)
def test_a_buffer_that_only_dead_code_uses_takes_no_room(shared, header, size):
    body = "b = T.get_block_binding()\nt = T.get_thread_binding()\nwide = T.alloc_shared((2048,), 'int8')\n"
    body += f"{header}\n    T.clear(wide)\n{filling(1024)}"
    assert shared(tilelang(body)) == [(size, size)]


def test_only_a_fetched_tile_is_kept_once_a_stage(shared):
    loop = "for k in T.Pipelined(8, num_stages=3):\n    T.copy(A[k, 0], a)\n    T.copy(a[0:1024], b)\n"
    assert shared(tilelang(TWO_TILES + loop)) == [(7168, 7168)]
    assert shared(tilelang(f"{TWO_TILES}while A[0, 0] > 0:\n{indent(loop, '    ')}")) == [(7168, 3072)]


def test_a_staged_tile_may_give_way_to_one_that_the_loop_uses_later(shared):
    loop = f"for k in T.Pipelined(1, num_stages=2):\n{indent(PASS_A + 'T.clear(b)', '    ')}"
    assert shared(tilelang(TWO_TILES + loop)) == [(4096, 4096)]
    assert shared(tilelang(TWO_TILES + loop.replace("(1,", "(8,"))) == [(5120, 4096)]


def test_an_unknown_size_gives_only_a_lower_bound(shared):
    assert shared(tilelang('a = T.alloc_shared((n, 512), "int32")\nT.clear(a)')) == [(None, 2048)]


def test_tvm_keeps_what_all_threads_touch_in_one_turn(shared):
    body = """\
tile = T.alloc_buffer((1024, 1024), "int8", scope="shared")
for b in T.thread_binding(16, thread="blockIdx.x"):
    for t in T.thread_binding(64, thread="threadIdx.x"):
        for turn in range(32):
            for k in range(32):
                tile[b * 64 + t, turn * 32 + k] = A[b * 64 + t, turn * 32 + k]
            A[b * 64 + t, turn] = tile[b * 64 + 63 - t, turn * 32]
"""
    assert shared(tir(body)) == [(64 * 32, 64 * 32)]


def test_a_pointer_into_a_matched_region_keeps_only_that_region(shared):
    body = """\
tile = T.alloc_buffer((1024, 1024), "int8", scope="shared")
for b in T.thread_binding(64, thread="blockIdx.x"):
    with T.block("fill"):
        part = T.match_buffer(tile[b * 16 : b * 16 + 16, 0:32], (16, 32), "int8")
        T.evaluate(T.call_extern("int32", "fill", part.data))
"""
    assert shared(tir(body)) == [(16 * 32, 16 * 32)]


def filling(size, scope="shared.dyn"):
    return f'a = T.alloc_shared(({size},), "int8", scope="{scope}")\nT.clear(a)'


@pytest.mark.parametrize(
    ("arch", "kib"),
    [(None, 227), ("sm_70", 96), ("sm_75", 64), ("sm_80", 163), ("sm_89", 99), ("sm_90a", 227), ("sm_120", 99)],
)
def test_the_limit_is_the_architectures(arch, kib):
    assert messages(tilelang(filling(kib * KIB)), arch=arch) == []
    assert messages(tilelang(filling(kib * KIB + 1)), arch=arch) == [
        f"a block needs at least {kib * KIB + 1} bytes of shared memory,"
        f" and {arch or 'an NVIDIA GPU'} has at most {kib * KIB}"
    ]


def test_static_memory_has_a_lower_limit_on_older_gpus():
    text = tilelang(filling(64 * KIB, "shared"))
    assert messages(text) == messages(text, arch="sm_90a") == []
    assert messages(text, arch="sm_80") == [
        "a block needs at least 65536 bytes of static shared memory, and sm_80 has at most 49152"
    ]


def test_a_tuner_may_try_what_does_not_fit_but_a_user_may_not():
    text = tilelang(filling("n"), decorator="@tilelang.autotune(configs=[{'n': 1024}, {'n': 300000}])")
    assert messages(text) == []
    assert len(messages(text, set={"n": 300000})) == 1


def test_a_default_counts_unless_a_caller_replaces_it():
    assert len(messages(tilelang(filling("n"), signature="m, n=300000"))) == 1
    assert messages(tilelang(filling("n"), signature="m, n=300000", after="make(unknown(), n=other())")) == []


def test_other_hardware_is_not_judged():
    assert messages(tilelang(filling(300000), launch="1, 70000", after="tilelang.compile(make(1), target='c')")) == []


@pytest.mark.parametrize("name", ["sm_61", "gfx942", "", 80])
def test_an_unknown_architecture_is_refused(name):
    with pytest.raises(MinitirError, match=f"there is no architecture `{name}`; there are sm_70, "):
        architecture(name)
