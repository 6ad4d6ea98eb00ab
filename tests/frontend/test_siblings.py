"""Modules of the same project are read as text."""

import pytest

import minitir
from minitir.parser.host.budget import MAX_IMPORT_DEPTH

KERNEL = """
import tilelang.language as T
{imports}

@T.prim_func
def main(A: T.Tensor((SIZE,), "float32")):
    {body}
"""


def project(tmp_path, imports, body="A[0] = 0.0", at="kernel.py", **modules):
    (tmp_path / "pyproject.toml").touch()
    files = {f"{name.replace('_in_', '/')}.py": text for name, text in modules.items()}
    for name, text in {**files, at: KERNEL.format(imports=imports, body=body)}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / at


def size(path):
    return str(minitir.load(path).params[0].shape[0])


def test_absolute_relative_and_star_imports(tmp_path):
    modules = {
        "lib_in___init__": "",
        "lib_in_base": "WARP = 32",
        "lib_in_sizes": "from .base import *\nSIZE = WARP * 2",
    }
    assert size(project(tmp_path, "from lib.sizes import SIZE", at="tests/kernel.py", **modules)) == "64"
    assert size(project(tmp_path, "from . import sizes\nSIZE = sizes.WARP", at="lib/kernel.py")) == "32"
    assert size(project(tmp_path, "import lib.sizes\nSIZE = lib.sizes.SIZE + 1")) == "65"


def test_a_cycle_of_imports_ends(tmp_path):
    path = project(tmp_path, "from a import SIZE", a="from b import *\nfrom b import SIZE", b="from a import *")
    assert [kernel.analysis for kernel in minitir.check(path).kernels] == ["full"]


def test_a_fault_in_an_imported_macro_points_into_it_and_names_the_call(tmp_path):
    macros = "import tilelang.language as T\nSIZE = 8\n@T.macro\ndef wipe(A):\n    A[0] = zero\n"
    path = project(tmp_path, "from macros import *", "wipe(A)", macros=macros)
    (found,) = minitir.check(path).diagnostics
    assert (found.rule, found.path, found.line) == ("undefined-name", str(tmp_path / "macros.py"), 5)
    assert [(place.path, place.line) for place in found.related] == [(str(path), 7)]


def test_a_name_that_an_unread_star_import_may_give_is_a_gap_and_no_fault(tmp_path):
    report = minitir.check(project(tmp_path, "from elsewhere import *\nSIZE = 8", "A[0] = gain"))
    assert (report.diagnostics, report.kernels[0].analysis) == ((), "partial")


def test_a_broken_or_binary_sibling_costs_only_its_names(tmp_path):
    assert size(project(tmp_path, "from broken import SIZE", broken="def f(:\n    pass\nSIZE = 12\n")) == "12"
    assert size(project(tmp_path, "from binary import SIZE", binary="\0\0\1")) == "binary.SIZE"


def test_a_package_wins_over_a_module_of_its_name(tmp_path):
    assert size(project(tmp_path, "from sizes import SIZE", sizes="SIZE = 1", sizes_in___init__="SIZE = 2")) == "2"


def test_a_call_that_stands_alone_in_a_module_is_run(tmp_path):
    config = "CONFIG = {'tile': 64}\nCONFIG.update(tile=256)"
    assert size(project(tmp_path, "from config import CONFIG\nSIZE = CONFIG['tile']", config=config)) == "256"


def test_both_arms_of_a_modules_if_are_checked(tmp_path):
    config = "import os\nif os.environ.get('LARGE'):\n    SIZE = 256\nelse:\n    SIZE = 64"
    path = project(tmp_path, "from config import SIZE", "A[0] = missing if SIZE > 64 else 0", config=config)
    (found,) = minitir.check(path).diagnostics
    assert found.message.endswith("(when `os.environ['LARGE']` is true)")
    assert size(path) == "64"


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        ("import patch\nfrom config import SIZE", "256"),
        ("from config import SIZE\nimport patch", "64"),
        ("import config, copied\nconfig.SIZE = 8\nSIZE = copied.size()", "64"),
        ("SIZE = 8\nfrom config import *", "64"),
        ("SIZE = 8\nfrom listed import *", "8"),
    ],
)
def test_imports_take_effect_in_their_order(tmp_path, imports, expected):
    modules = {
        "config": "SIZE = 64",
        "patch": "import config\nconfig.SIZE = 256",
        "copied": "from config import SIZE\ndef size():\n    return SIZE",
        "listed": "__all__ = ['OTHER']\nSIZE = OTHER = 1",
    }
    assert size(project(tmp_path, imports, **modules)) == expected


@pytest.mark.parametrize("is_cycle", [False, True])
def test_many_modules_that_import_all_from_each_other(tmp_path, is_cycle):
    def module(own):
        others = (other for other in range(30 if is_cycle else own) if other != own)
        return "".join(f"from m{other} import *\n" for other in others) + f"V{own} = {own}\n"

    modules = {f"m{number}": module(number) for number in range(30)}
    assert size(project(tmp_path, "from m29 import *\nSIZE = V3 + len([1])", **modules)) == "4"


@pytest.mark.parametrize(("depth", "reasons"), [(45, 0), (MAX_IMPORT_DEPTH + 5, 1)])
def test_a_chain_of_imports_is_followed_or_its_limit_is_named(tmp_path, depth, reasons):
    modules = {f"m{k}": f"from m{k - 1} import SIZE as X\nSIZE = X" if k else "SIZE = 9" for k in range(depth)}
    (kernel,) = minitir.check(project(tmp_path, f"from m{depth - 1} import SIZE", **modules)).kernels
    assert [f"imports nest past the limit of {MAX_IMPORT_DEPTH}" in each for each in kernel.reasons] == [True] * reasons


def test_a_module_that_is_too_large_is_named(tmp_path):
    (kernel,) = minitir.check(project(tmp_path, "from big import SIZE", big="SIZE = 9\n" + "#" * 4_000_000)).kernels
    assert kernel.reasons[0].endswith("the module `big` is not read: it is past the limit of 4 MB")


@pytest.mark.parametrize(
    "plugin",
    [
        "import os; import table\ntable.SIZES.append(1)",
        "import table\nclass Plugin:\n    table.SIZES.append(1)",
        "from table import register\n@register\ndef plugin(): pass",
    ],
)
@pytest.mark.parametrize("load", ["import plugin", "import importlib\nimportlib.import_module('plugin')"])
def test_a_plugin_changes_the_table_that_it_registers_in(tmp_path, plugin, load):
    table = "SIZES = [1]\ndef register(function):\n    SIZES.append(function)"
    assert size(project(tmp_path, f"import table\n{load}\nSIZE = len(table.SIZES)", table=table, plugin=plugin)) == "2"


def test_a_modules_arms_are_paired_with_those_of_the_top_level(tmp_path):
    imports = "import os\nfrom config import SIZE\nFLAG = 1 if os.getenv('FLAG') else 0"
    config = "import os\nSIZE = 256 if os.getenv('LARGE') else 64"
    path = project(tmp_path, imports, "A[0] = missing if (SIZE, FLAG) == (256, 0) else 0", config=config)
    assert [found.rule for found in minitir.check(path).diagnostics] == ["undefined-name"]
