/* Attention in tiles of queries by keys that stay in the L2 cache, with a running softmax across the keys. */
#include "backend/cpu/kernels.h"

#include <math.h>
#include <omp.h>

enum { MOST_QUERIES = 192, MOST_KEYS = 256, KEY_PITCH = MOST_KEYS + 16, TILE_FLOATS = MOST_QUERIES * KEY_PITCH };

/* Some queries and some keys of one head, and one thread's room to work on them. */
typedef struct Tile {
    const Cpu *cpu;
    const AttentionAttrs *a;
    const Operands *at;
    int64_t head; /* counted over all samples */
    int64_t query, queries, key, keys;
    float *logits, *slopes, *gemm_scratch;
} Tile;

static int64_t query_step(const AttentionAttrs *a) {
    return round_up(ceil_div(a->queries, ceil_div(a->queries, MOST_QUERIES)), 12);
}

static int64_t key_step(const AttentionAttrs *a) {
    return round_up(ceil_div(a->keys, ceil_div(a->keys, MOST_KEYS)), 32);
}

static int64_t thread_bytes(const Cpu *cpu) {
    return 2 * TILE_FLOATS * (int64_t)sizeof(float) + cpu->kernels->gemm_sizes().scratch_bytes;
}

static int threads_for(const Cpu *cpu, const Node *node) { return cpu_threads_for(cpu, node->op->flops(node) / 256); }

static int64_t attention_scratch(const Cpu *cpu, const Node *node) {
    return threads_for(cpu, node) * thread_bytes(cpu);
}

static Tile tile_for_thread(const Cpu *cpu, const Node *node, const Operands *at, int64_t head) {
    float *room = (float *)((char *)at->scratch + omp_get_thread_num() * thread_bytes(cpu));
    return (Tile){cpu, node->attrs, at, head, .logits = room, room + TILE_FLOATS, room + 2 * TILE_FLOATS};
}

static void move_to(Tile *t, int64_t query, int64_t key) {
    t->query = query;
    t->queries = MIN(query_step(t->a), t->a->queries - query);
    t->key = key;
    t->keys = MIN(key_step(t->a), t->a->keys - key);
}

static int64_t pitch(const Tile *t) { return t->a->heads * t->a->size; }

/* Where the tile's rows begin in a tensor that is laid out as q, or as k. */
static int64_t head_start(const Tile *t, int64_t length, int64_t row) {
    return (t->head / t->a->heads * length + row) * pitch(t) + t->head % t->a->heads * t->a->size;
}
static int64_t query_start(const Tile *t) { return head_start(t, t->a->queries, t->query); }
static int64_t key_start(const Tile *t) { return head_start(t, t->a->keys, t->key); }

static const float *bias_row(const Tile *t, int64_t row) {
    const float *bias = t->at->in[ATTENTION_BIAS];
    const int64_t *stride = t->a->bias_stride;
    if (!bias) return NULL;
    return bias + t->head / t->a->heads * stride[0] + t->head % t->a->heads * stride[1] + (t->query + row) * stride[2] +
           t->key;
}

static Matrix rows_from(const Tile *t, int input, int64_t start, bool transposed) {
    return (Matrix){(const float *)t->at->in[input] + start, DTYPE_F32, pitch(t), transposed};
}

/* scores[query][key] = scale * by_query[query] . by_key[key] */
static void score(const Tile *t, float *scores, int by_query, int by_key, float scale) {
    Gemm gemm = {t->queries,
                 t->keys,
                 t->a->size,
                 rows_from(t, by_query, query_start(t), false),
                 rows_from(t, by_key, key_start(t), true),
                 scale,
                 .c = scores,
                 .c_stride = KEY_PITCH};
    gemm_run(t->cpu, &gemm, 1, t->gemm_scratch);
}

/* Adds scale * scores * the input's rows to the output's rows of this tile; the first tile on them sets them. */
static void gather(const Tile *t, int output, const float *scores, bool for_keys, int input, float scale) {
    float *c = (float *)t->at->out[output] + (for_keys ? key_start(t) : query_start(t));
    Gemm gemm = {.m = for_keys ? t->keys : t->queries,
                 .n = t->a->size,
                 .k = for_keys ? t->queries : t->keys,
                 .a = {scores, DTYPE_F32, KEY_PITCH, for_keys},
                 .b = rows_from(t, input, for_keys ? query_start(t) : key_start(t), false),
                 .scale = scale,
                 .addend = (for_keys ? t->query : t->key) ? c : NULL,
                 .c = c,
                 .c_stride = pitch(t)};
    gemm_run(t->cpu, &gemm, 1, t->gemm_scratch);
}

static void attend(Tile t, int64_t query) {
    const Kernels *kernels = t.cpu->kernels;
    RunningSoftmax running[MOST_QUERIES];
    for (int i = 0; i < MOST_QUERIES; i++) running[i] = (RunningSoftmax){-INFINITY, 0};
    move_to(&t, query, 0);
    float *y = (float *)t.at->out[0] + query_start(&t);
    for (int64_t key = 0; key < t.a->keys; key += t.keys) {
        move_to(&t, query, key);
        score(&t, t.logits, ATTENTION_Q, ATTENTION_K, t.a->scale);
        for (int64_t i = 0; i < t.queries; i++) {
            float factor = kernels->softmax_block(t.logits + i * KEY_PITCH, bias_row(&t, i), t.keys, &running[i]);
            if (key && factor != 1) kernels->affine(y + i * pitch(&t), y + i * pitch(&t), factor, 0, t.a->size);
        }
        gather(&t, 0, t.logits, false, ATTENTION_V, 1);
    }
    float *log_sums = (float *)t.at->out[1] + t.head * t.a->queries + query;
    for (int64_t i = 0; i < t.queries; i++) {
        kernels->affine(y + i * pitch(&t), y + i * pitch(&t), 1 / running[i].total, 0, t.a->size);
        log_sums[i] = running[i].largest + logf(running[i].total);
    }
}

static void attention_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const AttentionAttrs *a = node->attrs;
    int64_t step = query_step(a), blocks = ceil_div(a->queries, step);
#pragma omp parallel for schedule(dynamic) num_threads(threads_for(cpu, node))
    for (int64_t task = 0; task < a->batch * a->heads * blocks; task++)
        attend(tile_for_thread(cpu, node, at, task / blocks), task % blocks * step);
}

enum { FOR_QUERIES = 1, FOR_KEYS = 2 };

/* Each query's dy . y, which is the mean of its dp under the softmax. It follows the threads' rooms in the scratch. */
static float *means_in(const Cpu *cpu, const Node *node, const Operands *at) {
    return (float *)((char *)at->scratch + attention_scratch(cpu, node));
}

static int64_t attention_gradient_scratch(const Cpu *cpu, const Node *node) {
    return attention_scratch(cpu, node) + bytes_of(node->in[ATTENTION_LOG_SUM]);
}

static void find_means(const Cpu *cpu, const AttentionAttrs *a, const Operands *at, float *means) {
    const float *y = at->in[ATTENTION_Y], *dy = at->in[ATTENTION_DY];
    PARALLEL_FOR (cpu, row, a->batch * a->queries, a->batch * a->queries * a->heads * a->size)
        for (int64_t head = 0; head < a->heads; head++) {
            int64_t start = (row * a->heads + head) * a->size;
            means[(row / a->queries * a->heads + head) * a->queries + row % a->queries] =
                (float)cpu->kernels->dot(y + start, dy + start, a->size);
        }
}

static void send_back(Tile t, int64_t query, int64_t key, const float *means, int sides) {
    move_to(&t, query, key);
    score(&t, t.logits, ATTENTION_Q, ATTENTION_K, t.a->scale);
    score(&t, t.slopes, ATTENTION_DY, ATTENTION_V, 1);
    const float *log_sums = t.at->in[ATTENTION_LOG_SUM];
    for (int64_t i = 0, first = t.head * t.a->queries + query; i < t.queries; i++)
        t.cpu->kernels->softmax_gradient(t.logits + i * KEY_PITCH, t.slopes + i * KEY_PITCH, bias_row(&t, i), t.keys,
                                         log_sums[first + i], means[first + i]);
    if (sides & FOR_QUERIES) gather(&t, ATTENTION_Q, t.slopes, false, ATTENTION_K, t.a->scale);
    if (sides & FOR_KEYS) {
        gather(&t, ATTENTION_K, t.slopes, true, ATTENTION_Q, t.a->scale);
        gather(&t, ATTENTION_V, t.logits, true, ATTENTION_DY, 1);
    }
}

/* A task is a whole head. With too few heads for the threads, it is one side of one block of rows, at the cost of
 * making the tiles twice. Every sum runs in the same order either way. */
static void attention_gradient_run(const Cpu *cpu, const Node *node, const Operands *at) {
    const AttentionAttrs *a = node->attrs;
    int threads = threads_for(cpu, node);
    float *means = means_in(cpu, node, at);
    find_means(cpu, a, at, means);
    int64_t heads = a->batch * a->heads, down = ceil_div(a->queries, query_step(a)),
            across = ceil_div(a->keys, key_step(a));
    bool whole = 5 * ceil_div(heads, threads) * threads <= 7 * heads;
    int64_t parts = whole ? 1 : down + across;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int64_t task = 0; task < heads * parts; task++) {
        Tile tile = tile_for_thread(cpu, node, at, task / parts);
        int64_t part = task % parts;
        for (int64_t i = 0; i < down; i++)
            for (int64_t j = 0; j < across; j++) {
                int sides = (whole || part == i ? FOR_QUERIES : 0) | (whole || part == down + j ? FOR_KEYS : 0);
                if (sides) send_back(tile, i * query_step(a), j * key_step(a), means, sides);
            }
    }
}

const CpuOp cpu_attention_ops[] = {{&op_attention, attention_run, attention_scratch},
                                   {&op_attention_gradient, attention_gradient_run, attention_gradient_scratch},
                                   {0}};
