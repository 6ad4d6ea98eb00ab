"""Runs a TileLang kernel with no GPU: TileLang and nvcc compile it for sm_80, and the PTX is interpreted.

`lowering.py` needs TileLang, and `nvcc.py` needs nvcc. The interpreter, from `program.py` down, needs only NumPy.
"""
