/* Matrix products on the CPU. */
#pragma once

#include "backend/cpu/cpu.h"

/* Element (i, j) is data[i * stride + j], or data[j * stride + i] when transposed. */
typedef struct Matrix {
    const void *data;
    DType dtype; /* float32, bfloat16 or float16 */
    int64_t stride;
    bool transposed;
    /* With a sign of 1 or -1, the matrix that starts `partner` elements further on is added or subtracted. */
    float sign;
    int64_t partner;
} Matrix;

/* Where a product goes: c = scale * product + bias + addend. */
typedef struct GemmTarget {
    float scale;
    const float *bias, *addend;
    float *c;
} GemmTarget;

/* c[m, n] = scale * a[m, k] b[k, n] + bias[n] + addend[m, n] */
typedef struct Gemm {
    int64_t m, n, k;
    Matrix a, b;
    float scale;
    const float *bias;   /* optional */
    const float *addend; /* optional; it has c's stride, and may be c */
    float *c;
    int64_t c_stride;
    GemmTarget also; /* optional, with the same stride */
} Gemm;

/* Needs only m, n and k. With `threads` 1 it may be called from inside a parallel region. */
int64_t gemm_scratch_bytes(const Cpu *cpu, const Gemm *gemm, int threads);
void gemm_run(const Cpu *cpu, const Gemm *gemm, int threads, void *scratch);
