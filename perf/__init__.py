"""Benchmarks: the suites, the peers, the roofline and the report. `batchgemm bench` runs them."""
