/* Which nodes of a graph run, and where every value lies while they do. It needs no device. */
#pragma once

#include "graph/op.h"
#include "plan/policy.h"

/* Storage that one value holds, with its views and the values that take it over. */
typedef struct Slot {
    int64_t bytes;
    int64_t first, last; /* the ids of the nodes between which it is needed */
    Tensor param;        /* whose storage it is, or NULL for a part of the arena */
    int64_t offset;      /* in its arena */
    bool paged;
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
    int64_t arena_bytes, paged_arena_bytes;
    int64_t most_paged_bytes; /* that one step uses */
    int64_t flops, repeated_flops;
} Plan;

/* Lists the nodes that the outputs and updates need. The graph must outlive the plan. */
Plan *plan_new(const Graph *graph, Error *err);
/* Gives every value its slot, once the caller has set each step's scratch_bytes. */
bool plan_place(Plan *plan, bool in_place, const MemoryPolicy *policy, Error *err);
void plan_free(Plan *plan);
/* The paged slots that a step uses, each once. Returns their count. */
int plan_paged_slots(const Plan *plan, int64_t step, int64_t slots[MAX_INPUTS + MAX_OUTPUTS]);

/* Sets the offsets of the slots in the arena, or of those in the paged one, so that those needed at the same time do
 * not overlap. */
bool arena_pack(Slot *slots, int64_t count, bool paged, int64_t *arena_bytes, Error *err);
