"""Against a stand-in for TVM, which calls an instrument as the real one does."""

import sys
from types import SimpleNamespace

import pytest
from transform_helpers import CORE

import minitir
from minitir.testing.instrument import BrokenByPass, checking_instrument

SOUND, BROKEN = ((CORE / f"{name}.py").read_text() for name in ("weight_only_output_legal", "dropped_output_binding"))


@pytest.fixture
def _tvm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm.ir.instrument", SimpleNamespace(pass_instrument=lambda watcher: watcher))


def run(instrument, script, name, effect):
    """`effect` is the script that the pass leaves, or the passes that it runs."""
    info = SimpleNamespace(name=name)
    instrument.run_before_pass(SimpleNamespace(script=lambda: script), info)
    after = script if isinstance(effect, dict) else effect
    for inner in effect.items() if isinstance(effect, dict) else ():
        after = run(instrument, after, *inner)
    instrument.run_after_pass(SimpleNamespace(script=lambda: after), info)
    return after


PIPELINE = {"Fold": SOUND, "Lift": {"Partition": BROKEN}, "Legalize": BROKEN}


@pytest.mark.usefixtures("_tvm")
def test_it_names_the_first_pass_that_breaks_the_module():
    with pytest.raises(BrokenByPass, match=r"`Partition`, a part of `Lift`, broke(.|\n)*return flipped") as caught:
        run(checking_instrument(), SOUND, "sequential", PIPELINE)
    assert (caught.value.before, caught.value.after) == (SOUND, BROKEN)
    assert [error.rule for error in caught.value.errors] == ["undefined-name"]


@pytest.mark.usefixtures("_tvm")
@pytest.mark.parametrize(
    ("script", "options", "blamed"),
    [(SOUND, {}, ["Partition"]), (SOUND, {"ignore": ["undefined-name"]}, [])],
    ids=["once", "ignored"],
)
def test_no_later_or_outer_pass_is_blamed(script, options, blamed):
    seen = []
    run(checking_instrument(on_broken=seen.append, **options), script, "sequential", PIPELINE)
    assert [broken.passes[-1] for broken in seen] == blamed


@pytest.mark.usefixtures("_tvm")
def test_an_old_error_is_nobodys_fault():
    assert run(checking_instrument(), BROKEN, "Rename", BROKEN.replace("return flipped", "return lv")) != BROKEN


@pytest.mark.usefixtures("_tvm")
def test_it_warns_of_a_compiler_that_the_module_rules_out():
    with pytest.warns(UserWarning, match="rules out `tvm==0.27`"):
        run(checking_instrument(compiler="tvm==0.27"), SOUND, "Fold", SOUND)


def test_without_tvm_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm.ir.instrument", None)
    with pytest.raises(minitir.MinitirError, match="needs TVM"):
        checking_instrument()
