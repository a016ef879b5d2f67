"""The values that the commands' options take."""

from __future__ import annotations

import argparse
import os
import re
from contextlib import suppress
from pathlib import Path

OP_PAIRS = [a + b for a in "NTC" for b in "NTC"]
_LONGEST_SIDE = 1 << 20


def count(text: str) -> int:
    if text.isdecimal() and 0 < int(text) < 2**40:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")


def file_path(text: str) -> Path:
    """A shell leaves the tilde of --json=~/run.json to us."""
    return Path(os.path.expanduser(text))


def _sides(text: str) -> tuple[int, ...]:
    """From "8,4", "(8, 4)" or "8x4", as the tables print it. They are empty if one is not a side."""
    with suppress(ValueError):
        found = tuple(map(int, re.split("[,xX]", text.strip("() "))))
        if min(found) > 0 and max(found) <= _LONGEST_SIDE:
            return found
    return ()


def sides(text: str) -> tuple[int, ...]:
    if 1 <= len(found := _sides(text)) <= 3:
        return found
    raise argparse.ArgumentTypeError(f"expected N, M,N or M,N,K, each from 1 to {_LONGEST_SIDE}, not {text!r}")


def shape(text: str) -> tuple[int, int, int]:
    """A product's. One number stands for all three."""
    if len(found := _sides(text)) in (1, 3):
        m, n, k = found * 3 if len(found) == 1 else found
        return m, n, k
    raise argparse.ArgumentTypeError(f"expected M,N,K, each from 1 to {_LONGEST_SIDE}, not {text!r}")
