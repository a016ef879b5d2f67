"""The user's line, for messages."""

from __future__ import annotations

import linecache
import os
import traceback
from collections.abc import Iterable
from types import FrameType

_LIBRARIES = ("batchgemm", "numpy", "scipy", "dpnp", "dpctl", "cupy", "torch", "opt_einsum", "copy", "functools")


def _users_frames(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    return [each for each in frames if str(each[0].f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES]


def current_line() -> str:
    for frame, line in _users_frames(traceback.walk_stack(None))[:1]:
        return f" at {os.path.basename(frame.f_code.co_filename)}:{line}"
    return ""


def line_of(error: BaseException) -> str:
    """The innermost of the user's lines that it came through, with its text."""
    for frame, line in _users_frames(traceback.walk_tb(error.__traceback__))[-1:]:
        text = linecache.getline(frame.f_code.co_filename, line).strip()
        return f" at {os.path.basename(frame.f_code.co_filename)}:{line}" + (f" ({text})" if text else "")
    return ""
