"""The device side of batchgemm: kernels, their vocabulary and their compilers. It never imports batchgemm."""
