#include "backend/cpu/kernels.h"
#include "backend/cpu/partial_sums.h"

#include <omp.h>
#include <string.h>

static Chunks chunks_of_norm(const Node *node) {
    int64_t groups = ((const NormAttrs *)node->attrs)->groups;
    return chunks_of(groups, rows_of(node->in[NORM_X]->shape) / groups);
}

static const float *row_of(const void *optional, int64_t row, int64_t width) {
    return optional ? (const float *)optional + row * width : NULL;
}

static NormRow norm_row(const Node *node, const Operands *at, int64_t group, int64_t row) {
    Tensor rope = node->in[NORM_ROPE];
    int64_t width = dim(node->in[NORM_X], -1), rope_width = rope ? dim(rope, -1) : 0;
    return (NormRow){node->attrs,
                     width,
                     rope_width,
                     row_of(at->in[NORM_X], row, width),
                     row_of(at->in[NORM_GAIN], group, width),
                     row_of(at->in[NORM_SHIFT], group, width),
                     rope ? row_of(at->in[NORM_ROPE], row % rows_of(rope->shape), rope_width) : NULL};
}

static void norm_run(const Cpu *cpu, const Node *node, const Operands *at) {
    Chunks chunks = chunks_of_norm(node);
    PARALLEL_FOR (cpu, chunk, chunk_count(chunks), size_of(node->out[0]))
        for (int64_t r = chunk_first_row(chunks, chunk), end = chunk_first_row(chunks, chunk + 1); r < end; r++) {
            NormRow row = norm_row(node, at, chunk / chunks.per_group, r);
            cpu->kernels->norm(&row, (float *)at->out[0] + r * row.width);
        }
}

/* The scratch holds a row for each thread, then each chunk's sums for the gain and for the shift. */
static int64_t thread_rows_size(const Cpu *cpu, const Node *node) {
    return cpu->threads * round_up(dim(node->out[0], -1), 32);
}

static int64_t norm_gradient_scratch(const Cpu *cpu, const Node *node) {
    int64_t sums = (node->out[1] != NULL) + (node->out[2] != NULL);
    int64_t floats = thread_rows_size(cpu, node) + sums * chunk_count(chunks_of_norm(node)) * dim(node->out[0], -1);
    return floats * (int64_t)sizeof(float);
}

static float *cleared_row(float *optional, int64_t row, int64_t width) {
    return optional ? memset(optional + row * width, 0, (size_t)width * sizeof(float)) : NULL;
}

static void norm_gradient_run(const Cpu *cpu, const Node *node, const Operands *at) {
    Chunks chunks = chunks_of_norm(node);
    int64_t width = dim(node->out[0], -1), rooms = thread_rows_size(cpu, node);
    float *sums = (float *)at->scratch + rooms;
    float *gain_sums = at->out[1] ? sums : NULL;
    float *shift_sums = at->out[2] ? sums + (gain_sums ? chunk_count(chunks) * width : 0) : NULL;
    PARALLEL_FOR (cpu, chunk, chunk_count(chunks), size_of(node->out[0])) {
        NormRowGradient gradient = {.gain_sum = cleared_row(gain_sums, chunk, width),
                                    .shift_sum = cleared_row(shift_sums, chunk, width),
                                    .room = (float *)at->scratch + rooms / cpu->threads * omp_get_thread_num()};
        for (int64_t r = chunk_first_row(chunks, chunk), end = chunk_first_row(chunks, chunk + 1); r < end; r++) {
            NormRow row = norm_row(node, at, chunk / chunks.per_group, r);
            gradient.dy = row_of(at->in[NORM_DY], r, width);
            gradient.addend = row_of(at->in[NORM_ADDEND], r, width);
            gradient.dx = (float *)at->out[0] + r * width;
            cpu->kernels->norm_gradient(&row, &gradient);
        }
    }
    if (gain_sums) add_up_chunks(cpu, chunks, width, gain_sums, NULL, at->out[1]);
    if (shift_sums) add_up_chunks(cpu, chunks, width, shift_sums, NULL, at->out[2]);
}

const CpuOp cpu_norm_ops[] = {{&op_norm, norm_run}, {&op_norm_gradient, norm_gradient_run, norm_gradient_scratch}, {0}};
