"""Compiling is most of the suite's time, so tables of like kernels are sampled unless BATCHGEMM_TEST_LARGE is set."""

import itertools
import os

IS_LARGE = bool(os.environ.get("BATCHGEMM_TEST_LARGE"))


def every(step, cases):
    return list(cases)[:: 1 if IS_LARGE else step]


def pairs(rows, columns):
    """Each row with one of the columns in turn, in place of every pair."""
    return list(itertools.product(rows, columns) if IS_LARGE else zip(rows, itertools.cycle(columns)))
