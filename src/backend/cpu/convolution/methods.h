/* The ways in which the CPU computes a convolution or one of its gradients. */
#pragma once

#include "backend/cpu/cpu.h"
#include "graph/convolution.h"

typedef struct ConvolutionMethod {
    /* Whether the method can take this node, and is the one to choose over those after it. */
    bool (*suits)(const Node *node);
    int64_t (*scratch_bytes)(const Cpu *cpu, const Node *node);
    void (*run)(const Cpu *cpu, const Node *node, const Operands *at);
} ConvolutionMethod;

/* A kernel of one tap is a plain matrix product. */
extern const ConvolutionMethod pointwise_method;
/* These copy the taps of a block of pixels into rows of a matrix. Between them they take every node. */
extern const ConvolutionMethod unfolded_method, unfolded_weight_gradient_method;

/* Room for floats, rounded so that what follows is aligned too. */
static inline int64_t float_room(int64_t count) { return round_up(count * (int64_t)sizeof(float), MEMORY_ALIGNMENT); }
