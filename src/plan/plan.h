/* Which nodes of a graph run, and where every value lies while they do. It needs no device. */
#pragma once

#include "graph/op.h"

/* Storage that one value holds, with its views and the values that take it over. */
typedef struct Slot {
    int64_t bytes;
    int64_t first, last; /* the ids of the nodes between which it is needed */
    Tensor param;        /* whose storage it is, or NULL for a part of the arena */
    int64_t offset;      /* in the arena */
} Slot;

typedef struct Step {
    const Node *node;
    int64_t scratch_bytes, scratch_offset;
} Step;

typedef struct Plan {
    const Graph *graph;
    LIST(Step) steps;
    LIST(Slot) slots;
    int64_t *slot_of; /* by value id; -1 for a value that is not needed */
    int64_t arena_bytes, flops;
} Plan;

/* Lists the nodes that the outputs and updates need. The graph must outlive the plan. */
Plan *plan_new(const Graph *graph, Error *err);
/* Gives every value its slot, once the caller has set each step's scratch_bytes. */
bool plan_place(Plan *plan, bool in_place, Error *err);
void plan_free(Plan *plan);

/* Sets the offsets of the slots in the arena, so that those needed at the same time do not overlap. */
bool arena_pack(Slot *slots, int64_t count, int64_t *arena_bytes, Error *err);
