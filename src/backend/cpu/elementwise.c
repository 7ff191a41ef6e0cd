#include "backend/cpu/kernels.h"
#include "backend/cpu/rows.h"

static void binary_piece(const Cpu *cpu, BinaryKind kind, const Strided views[2], const Operands *at, int64_t start,
                         int64_t end) {
    Cursor a = cursor_at(&views[0], start), b = cursor_at(&views[1], start);
    for (int64_t n; start < end; start += n) {
        n = MIN(cursor_run(&a), end - start);
        cpu->kernels->binary(kind, (float *)at->out[0] + start, (const float *)at->in[0] + a.index,
                             (int)cursor_step(&a), (const float *)at->in[1] + b.index, (int)cursor_step(&b), n);
        cursor_advance(&a, n);
        cursor_advance(&b, n);
    }
}

static void binary_run(const Cpu *cpu, const Node *node, const Operands *at) {
    Shape shape = node->out[0]->shape;
    Strided views[] = {strided_broadcast(node->in[0]->shape, shape), strided_broadcast(node->in[1]->shape, shape)};
    merge_axes(views, 2);
    int64_t n = elements(shape);
    PARALLEL_FOR (cpu, i, ceil_div(n, CPU_PIECE), n)
        binary_piece(cpu, *(const BinaryKind *)node->attrs, views, at, i * CPU_PIECE, MIN(n, (i + 1) * CPU_PIECE));
}

static void affine_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const AffineAttrs *attrs = node->attrs;
    int64_t n = size_of(node->out[0]);
    PARALLEL_FOR (cpu, i, ceil_div(n, CPU_PIECE), n) {
        int64_t start = i * CPU_PIECE;
        cpu->kernels->affine((float *)at->out[0] + start, (const float *)at->in[0] + start, attrs->scale, attrs->offset,
                             MIN(CPU_PIECE, n - start));
    }
}

static void gated_add_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const float *x = at->in[0], *gate = at->in[1], *h = at->in[2];
    int64_t rows = rows_of(node->out[0]->shape), width = dim(node->out[0], -1);
    int64_t group_rows = rows / rows_of(node->in[1]->shape);
    PARALLEL_FOR (cpu, row, rows, rows * width)
        cpu->kernels->multiply_add((float *)at->out[0] + row * width, x ? x + row * width : NULL,
                                   gate + row / group_rows * width, h + row * width, width);
}

/* Serves the gradient too, which has dy. */
static void activation_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const float *x = at->in[0], *dy = at->in[1];
    int64_t n = size_of(node->out[0]);
    PARALLEL_FOR (cpu, i, ceil_div(n, CPU_PIECE), n) {
        int64_t start = i * CPU_PIECE;
        cpu->kernels->activation(*(const Activation *)node->attrs, (float *)at->out[0] + start, x + start,
                                 dy ? dy + start : NULL, MIN(CPU_PIECE, n - start));
    }
}

const CpuOp cpu_elementwise_ops[] = {{&op_binary, binary_run},
                                     {&op_affine, affine_run},
                                     {&op_gated_add, gated_add_run},
                                     {&op_activation, activation_run},
                                     {&op_activation_gradient, activation_run},
                                     {0}};
