#include "backend/cpu/kernels.h"
#include "backend/cpu/partial_sums.h"

#include <string.h>

void add_up_chunks(const Cpu *cpu, Chunks chunks, int64_t width, const float *sums, const float *addend,
                   float *totals) {
    enum { COLUMNS = 256 };
    int64_t across = ceil_div(width, COLUMNS);
    PARALLEL_FOR (cpu, task, chunks.groups * across, chunk_count(chunks) * width) {
        int64_t group = task / across, column = task % across * COLUMNS, n = MIN(COLUMNS, width - column);
        float total[COLUMNS] = {0};
        for (int64_t chunk = group * chunks.per_group; chunk < (group + 1) * chunks.per_group; chunk++)
            cpu->kernels->binary(BINARY_ADD, total, total, 1, sums + chunk * width + column, 1, n);
        if (addend) cpu->kernels->binary(BINARY_ADD, total, total, 1, addend + group * width + column, 1, n);
        memcpy(totals + group * width + column, total, (size_t)n * sizeof *total);
    }
}

static int64_t sum_scratch(const Cpu *cpu, const Node *node) {
    (void)cpu;
    const Span *span = node->attrs;
    return span->inner == 1 ? 0
                            : chunk_count(chunks_of(span->outer, span->extent)) * span->inner * (int64_t)sizeof(float);
}

static void sum_along_rows(const Cpu *cpu, const Span *span, const Operands *at) {
    const float *a = at->in[0], *b = at->in[1], *addend = at->in[2];
    PARALLEL_FOR (cpu, i, span->outer, span->outer * span->extent) {
        double total = cpu->kernels->dot(a + i * span->extent, b ? b + i * span->extent : NULL, span->extent);
        ((float *)at->out[0])[i] = (float)(total + (addend ? addend[i] : 0));
    }
}

static void sum_down_columns(const Cpu *cpu, const Span *span, const Operands *at) {
    const float *a = at->in[0], *b = at->in[1];
    Chunks chunks = chunks_of(span->outer, span->extent);
    int64_t width = span->inner;
    PARALLEL_FOR (cpu, chunk, chunk_count(chunks), span->outer * span->extent * width) {
        float *sum = memset((float *)at->scratch + chunk * width, 0, (size_t)width * sizeof *sum);
        for (int64_t row = chunk_first_row(chunks, chunk), end = chunk_first_row(chunks, chunk + 1); row < end; row++)
            if (b)
                cpu->kernels->multiply_add(sum, sum, a + row * width, b + row * width, width);
            else
                cpu->kernels->binary(BINARY_ADD, sum, sum, 1, a + row * width, 1, width);
    }
    add_up_chunks(cpu, chunks, width, at->scratch, at->in[2], at->out[0]);
}

static void sum_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const Span *span = node->attrs;
    (span->inner == 1 ? sum_along_rows : sum_down_columns)(cpu, span, at);
}

const CpuOp cpu_sum_ops[] = {{&op_sum, sum_run, sum_scratch}, {0}};
