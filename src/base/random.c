#include "base/random.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

/* Keeps apart the uses of one key. */
enum { USE_SCALAR, USE_FILL, USE_CHILD, USE_SHUFFLE };

void philox(uint32_t counter[4], uint64_t key) {
    uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
    uint32_t a = counter[0], b = counter[1], c = counter[2], d = counter[3];
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
        uint64_t first = (uint64_t)a * 0xD2511F53, second = (uint64_t)c * 0xCD9E8D57;
        a = (uint32_t)(second >> 32) ^ b ^ k0;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ k1;
        d = (uint32_t)first;
    }
    counter[0] = a, counter[1] = b, counter[2] = c, counter[3] = d;
}

typedef struct Block {
    uint32_t word[4];
} Block;

static Block block_at(RandomKey key, int64_t index, uint32_t use) {
    Block block = {{(uint32_t)index, (uint32_t)((uint64_t)index >> 32), use, 0}};
    philox(block.word, key.bits);
    return block;
}

static uint64_t wide(const uint32_t word[2]) { return (uint64_t)word[1] << 32 | word[0]; }
static double unit(const uint32_t word[2]) { return (double)(wide(word) >> 11) * 0x1p-53; }
static float unit_float(uint32_t word) { return (float)(word >> 8) * 0x1p-24F; }

RandomKey random_key(uint64_t seed) { return (RandomKey){seed}; }
RandomKey random_named(RandomKey key, const char *name) { return (RandomKey){XXH64(name, strlen(name), key.bits)}; }
RandomKey random_at(RandomKey key, int64_t number) { return (RandomKey){wide(block_at(key, number, USE_CHILD).word)}; }
double random_uniform(RandomKey key, int64_t index) { return unit(block_at(key, index, USE_SCALAR).word); }

int64_t random_below(RandomKey key, int64_t index, int64_t limit) {
    return (int64_t)(wide(block_at(key, index, USE_SCALAR).word) % (uint64_t)limit);
}

double random_normal(RandomKey key, int64_t index) {
    Block block = block_at(key, index, USE_SCALAR);
    return sqrt(-2 * log(1 - unit(block.word))) * cos(2 * M_PI * unit(block.word + 2));
}

void random_fill_uniform(RandomKey key, float *out, int64_t count, float low, float high) {
    for (int64_t i = 0; i < count; i += 4) {
        Block block = block_at(key, i / 4, USE_FILL);
        for (int j = 0; j < MIN(4, count - i); j++) out[i + j] = low + (high - low) * unit_float(block.word[j]);
    }
}

void random_fill_normal(RandomKey key, float *out, int64_t count, float deviation) {
    for (int64_t i = 0; i < count; i += 4) {
        Block block = block_at(key, i / 4, USE_FILL);
        for (int j = 0; j < MIN(4, count - i); j += 2) {
            float radius = deviation * sqrtf(-2 * logf(1 - unit_float(block.word[j])));
            float angle = (float)(2 * M_PI) * unit_float(block.word[j + 1]);
            float cosine = cosf(angle), sine = sinf(angle);
            out[i + j] = radius * cosine;
            if (i + j + 1 < count) out[i + j + 1] = radius * sine;
        }
    }
}

/* A Feistel network permutes the next power of four; it is applied again until it lands below `count`. */
int64_t random_shuffled(RandomKey key, int64_t index, int64_t count) {
    int half = 2;
    while (INT64_C(1) << 2 * half < count) half++;
    int64_t mask = (INT64_C(1) << half) - 1;
    do {
        for (int round = 0; round < 8; round++) {
            int64_t low = index & mask;
            index = low << half | ((index >> half ^ block_at(key, low * 8 + round, USE_SHUFFLE).word[0]) & mask);
        }
    } while (index >= count);
    return index;
}
