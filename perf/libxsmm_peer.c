/* LIBXSMM as a peer: one JIT kernel, with prefetch of the next member, over a range of a row-major batch.
 * LIBXSMM is column-major, so it is given the transposed product, with B first. Its kernels can neither transpose
 * their first operand nor scale, so for those cases B goes through a buffer that stays in the cache. */
#include <libxsmm.h>
#include <stdlib.h>

#define DEFINE(NAME, REAL, FUNCTION, DISPATCH)                                                                    \
  int NAME(int m, int n, int k, int trans_a, int trans_b, int updates, const REAL *a, const REAL *b, REAL *c,     \
           long first, long last) {                                                                               \
    const REAL alpha = 1, beta = updates;                                                                         \
    const int flags = trans_a ? LIBXSMM_GEMM_FLAG_TRANS_B : LIBXSMM_GEMM_FLAG_NONE;                               \
    const int prefetch = LIBXSMM_GEMM_PREFETCH_AL2BL2_VIA_C;                                                      \
    const libxsmm_blasint lda = trans_a ? m : k, ldb = n, ldc = n;                                                \
    const long a_size = (long)m * k, b_size = (long)k * n, c_size = (long)m * n;                                  \
    const FUNCTION kernel = DISPATCH(n, m, k, &ldb, &lda, &ldc, &alpha, &beta, &flags, &prefetch);                \
    REAL *buffer = libxsmm_aligned_malloc(b_size * sizeof(REAL), 64);                                             \
    if (!kernel || !buffer || (updates && !trans_b)) return libxsmm_free(buffer), 1;                              \
    for (long i = first; i < last; i++) {                                                                         \
      const REAL *ai = a + i * a_size, *bi = b + i * b_size;                                                      \
      if (trans_b) libxsmm_otrans(buffer, bi, sizeof(REAL), k, n, k, n);                                          \
      if (updates)                                                                                                \
        for (long j = 0; j < b_size; j++) buffer[j] = -buffer[j];                                                 \
      kernel(trans_b ? buffer : bi, ai, c + i * c_size, bi + b_size, ai + a_size, c + (i + 1) * c_size);          \
    }                                                                                                             \
    return libxsmm_free(buffer), 0;                                                                               \
  }

DEFINE(gemm_float32, float, libxsmm_smmfunction, libxsmm_smmdispatch)
DEFINE(gemm_float64, double, libxsmm_dmmfunction, libxsmm_dmmdispatch)
