"""Compiling is most of the suite's time, so tables of like kernels are sampled unless BATCHGEMM_TEST_LARGE is set."""

import os

IS_LARGE = bool(os.environ.get("BATCHGEMM_TEST_LARGE"))


def every(step, cases):
    return list(cases)[:: 1 if IS_LARGE else step]
