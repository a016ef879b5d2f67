"""The values that the commands' options take."""

from __future__ import annotations

import argparse
from contextlib import suppress

OP_PAIRS = [a + b for a in "NTC" for b in "NTC"]


def count(text: str) -> int:
    if text.isdecimal() and 0 < int(text) < 2**40:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")


def shape(text: str) -> tuple[int, int, int]:
    with suppress(ValueError):
        m, n, k = map(int, text.split(","))
        if min(m, n, k) > 0 and max(m, n, k) <= 1 << 20:
            return m, n, k
    raise argparse.ArgumentTypeError(f"expected M,N,K, each from 1 to {1 << 20}, not {text!r}")
