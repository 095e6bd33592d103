"""Readies a process to run the functions."""

import gc
from contextlib import suppress

from uvicorn.loops.auto import auto_loop_factory

from judgestack_core import wiring
from judgestack_core.services.context import Stack
from judgestack_local import functions

MAX_FILES = 10_240
"""The most that macOS grants."""


def prepare(stack: Stack) -> None:
    _allow_many_connections()
    functions.load_all()
    gc.freeze()
    gc.set_threshold(100_000)  # By default, a thousand calls in flight are scanned many times a second.
    stack.new_loop = auto_loop_factory()
    wiring.install(stack)


def _allow_many_connections() -> None:
    """Each call in flight takes a file, and a shell often allows only 256 or 1,024."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit.
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_FILES if most == resource.RLIM_INFINITY else min(most, MAX_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
