"""What is assumed of the libraries that are not read. Any other function may change all that it is handed."""

from __future__ import annotations

import builtins

COMPILERS = ("tvm.", "tilelang.", "T.", "R.", "I.")
# These change no list, dict or object that they are handed, though they may call a function.
_PURE = (
    *COMPILERS, "torch.", "numpy.", "triton.", "einops.", "scipy.", "pytest.", "math.", "statistics.", "os.", "re.",
    "json.", "logging.", "warnings.", "pprint.", "textwrap.", "typing.", "inspect.", "itertools.", "functools.",
    "time.", "tabulate.", "platform.", "dataclasses.", "hashlib.",
    "yaml.", "loguru.", "rich.", "wandb.", "random.sample", "random.choice",
)  # fmt: skip
_LOGGING = (".debug", ".info", ".warning", ".error")
_IMPURE = ("numpy.random.", "pytest.MonkeyPatch", "os.walk")
# Two calls of these with the same arguments give different values.
_VARYING = (
    "random.", "secrets.", "uuid.", "time.", "datetime.", "numpy.random.", "torch.rand", "os.urandom", "collections.",
    "input", "open",
)  # fmt: skip
# Under these a function still takes the same arguments, and gives the same result.
_TRANSPARENT = (
    *COMPILERS,
    "torch.",
    "numba.",
    "pytest.",
    "unittest.skip",
    "typing.",
    "abc.",
    "functools.total_ordering",
)


def is_pure(callee: str) -> bool:
    callee = callee.lstrip("(")
    return (
        hasattr(builtins, callee)
        or callee.endswith(_LOGGING)
        or (callee.startswith(_PURE) and not callee.startswith(_IMPURE))
    )


def copies_arguments(callee: str) -> bool:
    """Whether no change to its result reaches a list or dict that it was handed."""
    return callee.lstrip("(").startswith((*COMPILERS, "torch.", "numpy.", "json."))


def gives_new_value(callee: str) -> bool:
    """Whether each call gives another value, or makes another object."""
    return callee.startswith(_VARYING) or (callee.rpartition(".")[2][:1].isupper() and not is_pure(callee))


def is_transparent(decorator: str) -> bool:
    return decorator.startswith(_TRANSPARENT)
