"""From text to IR: `syntax` parses, `host` evaluates plain Python, and `lower` turns each dialect into IR.

`explorer.py` chooses the instances and paths, and has `evaluator.py` run each one.
"""
