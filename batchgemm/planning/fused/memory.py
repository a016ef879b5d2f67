"""Places buffers in one workspace, so that one which is dead gives up its room."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

from ...core.arithmetic import round_up


def placed(
    sizes: Mapping[Hashable, int], steps: Sequence[Collection[Hashable]], alignment: int
) -> tuple[dict[Hashable, int], int]:
    """The offset of each buffer that a step touches, and the end. Large buffers go first, each as low as it can."""
    lives: dict[Hashable, tuple[int, int]] = {}
    for position, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer in sizes:
                lives[buffer] = lives.get(buffer, (position,))[0], position
    taken: list[list[tuple[int, int]]] = [[] for _ in steps]
    offsets = {}
    for buffer in sorted(lives, key=lambda buffer: -sizes[buffer]):
        (first, last), size, offset = lives[buffer], round_up(sizes[buffer], alignment), 0
        for start, end in sorted({block for blocks in taken[first : last + 1] for block in blocks}):
            if start < offset + size:
                offset = max(offset, end)
        offsets[buffer] = offset
        for blocks in taken[first : last + 1]:
            blocks.append((offset, offset + size))
    return offsets, max((end for blocks in taken for _, end in blocks), default=0)
