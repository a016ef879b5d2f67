"""The word by which a call's kernels say that some member failed, so that a clean call downloads nothing."""

from __future__ import annotations

from collections import defaultdict

from ..runtime.context import Context

CODES_SIZE = 1 << 20  # bytes. A call with more codes than fit here takes its memory from the arrays' library.


class Status:
    """The word is in host memory that the device can write. One call at a time has it, and room for its codes.

    A second word says that some member's result is not real. Only a call that reads it clears it.
    """

    def __init__(self, context: Context) -> None:
        pinned = context.pinned(8)
        self.word = pinned.data.cast("i")
        self.word[0] = 0
        self.address: int = pinned.ctypes.data
        self.codes = context.allocate(CODES_SIZE)


# Pinning memory takes longer than most calls. One that is cut short does not put its own back.
idle_statuses: defaultdict[Context, list[Status]] = defaultdict(list)
