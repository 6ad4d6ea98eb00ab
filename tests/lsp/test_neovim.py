"""The settings that the manual gives for Neovim, in a real one."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "editors.md"

KERNEL = """\
from tvm.script import tir as T


@T.prim_func
def roots(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        "é😀"; B[i] = abs(A[i])
"""
SESSION = """
local function wait_for(what, is_done)
  assert(vim.wait(100000, is_done, 20), "gave up waiting for " .. what)
end
local function has_diagnostics() return #vim.diagnostic.get(0) > 0 end
local function line() return vim.api.nvim_buf_get_lines(0, 6, 7, true)[1] end
local seen = {}

vim.cmd.edit("kernel.py")
wait_for("a diagnostic", has_diagnostics)
local found = vim.diagnostic.get(0)[1]
seen.diagnostic = { found.code, found.lnum, line():sub(found.col + 1, found.end_col) }

vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait_for("the fix", function() return not has_diagnostics() end)
seen.fixed = line()

vim.api.nvim_buf_set_lines(0, 6, 7, true, { (line():gsub("T%.abs%(", "max(0.0, ")) })
wait_for("another diagnostic", has_diagnostics)
-- Neovim allows the server one second for this, which a busy machine may miss.
wait_for("the fix on saving", function() vim.cmd("silent write") return line():find("T.max(", 1, true) ~= nil end)

vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
"""


def test_neovim_shows_a_diagnostic_and_applies_its_fix(tmp_path):
    if not (nvim := shutil.which("nvim")):
        pytest.skip("there is no `nvim` on PATH")
    version = re.search(r"v(\d+)\.(\d+)", subprocess.check_output([nvim, "--version"], text=True))
    if tuple(map(int, version.groups())) < (0, 11):
        pytest.skip("the manual's settings need Neovim 0.11")
    (settings,) = re.findall(r"```lua\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "init.lua").write_text(settings)
    (tmp_path / "session.lua").write_text(SESSION)
    (tmp_path / "kernel.py").write_text(KERNEL, encoding="utf-8")
    (tmp_path / "minitir").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m minitir "$@"\n')
    (tmp_path / "minitir").chmod(0o755)
    homes = {f"XDG_{kind}_HOME": str(tmp_path / "home") for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    environment = {**os.environ, **homes, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    command = [nvim, "--headless", "-n", "-u", "init.lua", "-l", "session.lua"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400)

    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "seen.json").read_text(encoding="utf-8")) == {
        "diagnostic": ["unsupported-construct", 6, "abs(A[i])"],
        "fixed": '        "é😀"; B[i] = T.abs(A[i])',
    }
    assert (tmp_path / "kernel.py").read_text(encoding="utf-8") == KERNEL.replace("abs(", "T.max(0.0, ")
