"""Which handler catches an exception."""

from __future__ import annotations

import builtins
from typing import Any

from minitir.parser.host.classes import HostClass
from minitir.parser.host.objects import Instance
from minitir.parser.host.values import External, Raised


def _builtin(name: str) -> type | None:
    cls = getattr(builtins, name, None)
    return cls if isinstance(cls, type) and issubclass(cls, BaseException) else None


def raising(exception: Any, message: str) -> Raised:
    """What `raise` does with an exception's class."""
    cls = exception.cls if isinstance(exception, Instance) else getattr(exception, "instance_of", None) or exception
    own = cls.lineage if isinstance(cls, HostClass) else ()
    names = cls.library_bases if isinstance(cls, HostClass) else [cls.text] if isinstance(cls, External) else []
    bases = [base for name in names if (base := _builtin(name))]
    return Raised(*own, *bases, message=message) if bases and len(bases) == len(names) else Raised(message=message)


def catches(handled: Any, raised: Raised) -> bool | None:
    """Whether `except handled` catches it; None if that is not known."""
    if isinstance(handled, tuple):
        outcomes = [catches(each, raised) for each in handled]
        return True if True in outcomes else None if None in outcomes else False
    builtin = _builtin(handled.text) if isinstance(handled, External) else None
    if not raised.classes:
        return True if builtin in (Exception, BaseException) else None
    if isinstance(handled, HostClass):
        return handled in raised.classes
    return any(isinstance(cls, type) and issubclass(cls, builtin) for cls in raised.classes) if builtin else None
