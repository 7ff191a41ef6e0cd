/* Chooses each convolution's method, from its sizes alone. */
#include "backend/cpu/convolution/methods.h"

static const ConvolutionMethod *method_for(const Node *node) {
    static const ConvolutionMethod *const methods[] = {&pointwise_method, &unfolded_weight_gradient_method};
    for (int64_t i = 0; i < COUNT(methods); i++)
        if (methods[i]->suits(node)) return methods[i];
    return &unfolded_method;
}

static int64_t scratch_bytes(const Cpu *cpu, const Node *node) { return method_for(node)->scratch_bytes(cpu, node); }

static void run(const Cpu *cpu, const Node *node, const Operands *at) { method_for(node)->run(cpu, node, at); }

const CpuOp cpu_convolution_ops[] = {
    {&op_convolution, run, scratch_bytes},
    {&op_convolution_input_gradient, run, scratch_bytes},
    {&op_convolution_weight_gradient, run, scratch_bytes},
    {0},
};
