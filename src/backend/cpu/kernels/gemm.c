/* One thread's block of a matrix product.
 *
 * A slab of B, DEPTH by BLOCK_COLUMNS, is packed to stay in the L2 cache, and A passes over it a few rows at a time,
 * from L1. Packing also widens 16-bit factors, so weights are never held in float32. Each element's sum runs in an
 * order that depends on k alone, whichever way the result is split over threads. */
#include "backend/cpu/kernels/vector.h"

#if LANES == 16
enum { TILE_ROWS = 12, DEPTH = 256, BLOCK_COLUMNS = 512 };
#else
enum { TILE_ROWS = 6, DEPTH = 192, BLOCK_COLUMNS = 384 };
#endif
enum {
    TILE_COLUMNS = 2 * LANES,
    LINE = 16,            /* floats in a cache line */
    PITCH = DEPTH + LINE, /* between packed rows of A; not a power of two, so that they fall in different cache sets */
    STRIP_ROWS = 48,      /* of a transposed A, packed together because they share cache lines */
    AHEAD = 12,           /* rows of a panel that are on their way from L2 */
    SLAB_FLOATS = DEPTH * BLOCK_COLUMNS
};

GemmSizes KERNEL(gemm_sizes)(void) {
    return (GemmSizes){TILE_ROWS, TILE_COLUMNS, BLOCK_COLUMNS, (SLAB_FLOATS + STRIP_ROWS * PITCH) * sizeof(float),
                       LANES < 16};
}

typedef uint16_t Halves __attribute__((vector_size(LANES * 2)));

INLINE Vec widen_float16(Halves halves) {
#if LANES == 16
    return _mm512_cvtph_ps((__m256i)halves);
#elif LANES == 8
    return _mm256_cvtph_ps((__m128i)halves);
#else
    Vec wide;
    dtype_convert(DTYPE_F32, &wide, DTYPE_F16, &halves, LANES);
    return wide;
#endif
}

/* Up to a vector of a matrix's storage, as floats. Lanes from `count` on are zero. */
INLINE Vec fetch(DType dtype, const void *data, int64_t index, int64_t count) {
    if (count <= 0) return (Vec){0};
    if (dtype == DTYPE_F32) return load_some((const float *)data + index, count);
    Halves halves = {0};
    if (count >= LANES)
        memcpy(&halves, (const uint16_t *)data + index, sizeof halves);
    else
        memcpy(&halves, (const uint16_t *)data + index, (size_t)count * sizeof(uint16_t));
    return dtype == DTYPE_F16 ? widen_float16(halves) : (Vec)(__builtin_convertvector(halves, Bits) << 16);
}

INLINE void transpose(Vec square[LANES]) {
    UNROLLED for (int width = LANES; width > 1; width /= 2) {
        Vec next[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = zip_low(square[i], square[i + LANES / 2]);
            next[2 * i + 1] = zip_high(square[i], square[i + LANES / 2]);
        }
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = next[i];
    }
}

/* A rectangle of a matrix's storage. */
typedef struct Patch {
    const char *data;
    DType dtype;
    int64_t stride, lines, length;
    float sign;
    int64_t partner;
} Patch;

static Patch patch_of(Matrix m, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    int64_t start = m.transposed ? column * m.stride + row : row * m.stride + column;
    return (Patch){(const char *)m.data + start * (m.dtype == DTYPE_F32 ? 4 : 2),
                   m.dtype,
                   m.stride,
                   m.transposed ? columns : rows,
                   m.transposed ? rows : columns,
                   m.sign,
                   m.partner};
}

static __attribute__((noinline)) Vec fetch_from(const Patch *p, int64_t line, int64_t start) {
    int64_t index = line * p->stride + start, count = line < p->lines ? p->length - start : 0;
    Vec own = fetch(p->dtype, p->data, index, count);
    return p->sign != 0 ? own + p->sign * fetch(p->dtype, p->data, index + p->partner, count) : own;
}

/* The same for a whole vector. */
INLINE Vec load_from(const Patch *p, DType dtype, int64_t line, int64_t start) {
    int64_t index = line * p->stride + start;
    Vec own = fetch(dtype, p->data, index, LANES);
    return p->sign != 0 ? own + p->sign * fetch(dtype, p->data, index + p->partner, LANES) : own;
}

/* Starts fetching lines first .. last - 1 into the L2 cache. */
INLINE void prefetch_lines(const Patch *p, int64_t first, int64_t last) {
    int64_t size = p->dtype == DTYPE_F32 ? 4 : 2;
    for (int64_t line = first; line < MIN(last, p->lines); line++) {
        const char *start = p->data + line * p->stride * size;
        for (int64_t i = 0; i < p->length * size; i += 64) {
            __builtin_prefetch(start + i, 0, 2);
            if (p->sign != 0) __builtin_prefetch(start + p->partner * size + i, 0, 2);
        }
    }
}

/* Reads the square of LANES lines from `line`, LANES long from `start`, transposed. */
INLINE void fetch_square(const Patch *p, int64_t line, int64_t start, Vec square[LANES]) {
    bool whole = line + LANES <= p->lines && start + LANES <= p->length;
    if (whole && p->dtype == DTYPE_BF16) {
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = load_from(p, DTYPE_BF16, line + i, start);
    } else if (whole && p->dtype == DTYPE_F32) {
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = load_from(p, DTYPE_F32, line + i, start);
    } else {
        UNROLLED for (int i = 0; i < LANES; i++) square[i] = fetch_from(p, line + i, start);
    }
    transpose(square);
}

/* Copies one line, a tile's width at a time, to places `step` apart. */
INLINE void copy_line(const Patch *p, int64_t line, float *to, int64_t step) {
    int64_t start = 0, whole = p->dtype == DTYPE_F32 && line < p->lines ? p->length - TILE_COLUMNS : -1;
    for (; start <= whole; start += TILE_COLUMNS, to += step) {
        store(to, load_from(p, DTYPE_F32, line, start));
        store(to + LANES, load_from(p, DTYPE_F32, line, start + LANES));
    }
    for (; start < p->length; start += TILE_COLUMNS, to += step) {
        store(to, fetch_from(p, line, start));
        store(to + LANES, fetch_from(p, line, start + LANES));
    }
}

/* The slab is a run of panels, each [depth][TILE_COLUMNS] and padded with zeros. */
static void pack_b(Patch p, float *slab) {
    for (int64_t k = 0; k < p.lines; k++) {
        prefetch_lines(&p, k + 4, k + 5);
        copy_line(&p, k, slab + k * TILE_COLUMNS, TILE_COLUMNS * p.lines);
    }
}

static void pack_transposed_b(Patch p, float *slab) {
    for (int64_t j = 0; j < round_up(p.lines, TILE_COLUMNS); j += LANES) {
        float *half_panel = slab + j / TILE_COLUMNS * TILE_COLUMNS * p.length + j % TILE_COLUMNS;
        for (int64_t k = 0; k < p.length; k += LANES) {
            Vec square[LANES];
            prefetch_lines(&p, j + LANES + k * LANES / p.length, j + LANES + (k + LANES) * LANES / p.length);
            fetch_square(&p, j, k, square);
            UNROLLED for (int i = 0; i < LANES; i++) if (k + i < p.length)
                store(half_panel + (k + i) * TILE_COLUMNS, square[i]);
        }
    }
}

/* A is packed as rows PITCH apart, padded with zeros to whole tiles. */
static void pack_a(Patch p, float *rows) {
    for (int64_t i = 0; i < TILE_ROWS; i++) copy_line(&p, i, rows + i * PITCH, TILE_COLUMNS);
}

static void pack_transposed_a(Patch p, float *rows) {
    for (int64_t k = 0; k < p.lines; k += LANES)
        for (int64_t row = 0; row < round_up(p.length, TILE_ROWS); row += LANES) {
            Vec square[LANES];
            fetch_square(&p, k, row, square);
            UNROLLED for (int i = 0; i < LANES; i++) store(rows + (row + i) * PITCH + k, square[i]);
        }
}

typedef struct Tile {
    int64_t depth, rows, columns, stride;
    int64_t column, place; /* in the targets' bias, and in their rows */
    const float *a, *b;
    int target_count;
    GemmTarget targets[2];
} Tile;

INLINE void finish_tile(const Tile *t, GemmTarget target, Vec sums[TILE_ROWS][2], int64_t rows, int64_t columns) {
    int64_t stride = t->stride, place = t->place;
    UNROLLED for (int half = 0; half < 2; half++) {
        int64_t start = half * LANES, count = columns - start;
        if (count <= 0) break;
        Vec bias = target.bias ? load_some(target.bias + t->column + start, count) : (Vec){0};
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
            if (i >= rows) break;
            Vec value = sums[i][half] * target.scale + bias;
            if (target.addend) value += load_some(target.addend + place + i * stride + start, count);
            store_some(target.c + place + i * stride + start, value, count);
        }
    }
}

static __attribute__((noinline)) void multiply_tile(const Tile *t) {
    for (int n = 0; n < t->target_count; n++)
        for (int64_t i = 0; i < t->rows; i++) {
            __builtin_prefetch(t->targets[n].c + t->place + i * t->stride, 1, 3);
            __builtin_prefetch(t->targets[n].c + t->place + i * t->stride + TILE_COLUMNS - 1, 1, 3);
        }
    Vec sums[TILE_ROWS][2];
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) sums[i][0] = sums[i][1] = (Vec){0};
    const float *a = t->a, *b = t->b, *end = a + t->depth;
#pragma GCC unroll 4
    for (; a < end; a++, b += TILE_COLUMNS) {
        UNROLLED for (int j = 0; j < TILE_COLUMNS; j += LINE) __builtin_prefetch(b + AHEAD * TILE_COLUMNS + j, 0, 3);
        Vec left = load(b), right = load(b + LANES);
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
            Vec factor = splat(a[i * PITCH]);
            sums[i][0] += factor * left;
            sums[i][1] += factor * right;
        }
    }
    for (int n = 0; n < t->target_count; n++)
        if (t->rows == TILE_ROWS && t->columns == TILE_COLUMNS)
            finish_tile(t, t->targets[n], sums, TILE_ROWS, TILE_COLUMNS);
        else
            finish_tile(t, t->targets[n], sums, t->rows, t->columns);
}

/* Multiplies the packed rows of A by the slab, while the rows that come `next` are fetched a few lines a tile. */
static void multiply_strip(Tile *tile, GemmBlock strip, const float *rows, const float *slab, const Patch *next) {
    int64_t tiles = ceil_div(strip.rows, TILE_ROWS) * ceil_div(strip.columns, TILE_COLUMNS);
    int64_t lines_per_tile = ceil_div(next->lines, tiles), fetched = 0;
    for (int64_t i = 0; i < strip.rows; i += TILE_ROWS)
        for (int64_t j = 0; j < strip.columns; j += TILE_COLUMNS, fetched += lines_per_tile) {
            prefetch_lines(next, fetched, fetched + lines_per_tile);
            tile->rows = MIN(TILE_ROWS, strip.rows - i);
            tile->columns = MIN(TILE_COLUMNS, strip.columns - j);
            tile->column = strip.column + j;
            tile->place = (strip.row + i) * tile->stride + tile->column;
            tile->a = rows + i * PITCH;
            tile->b = slab + j * tile->depth;
            multiply_tile(tile);
        }
}

void KERNEL(gemm_block)(const Gemm *gemm, GemmBlock block, float *scratch) {
    float *slab = scratch, *rows = scratch + SLAB_FLOATS;
    int64_t step = round_up(ceil_div(gemm->k, ceil_div(gemm->k, DEPTH)), LINE);
    int64_t height = gemm->a.transposed ? STRIP_ROWS : TILE_ROWS, end = block.row + block.rows;
    Tile tile = {.stride = gemm->c_stride,
                 .target_count = gemm->also.c ? 2 : 1,
                 .targets = {{gemm->scale, gemm->bias, gemm->addend, gemm->c}, gemm->also}};
    for (int64_t k = 0; k < gemm->k; k += step) {
        tile.depth = MIN(step, gemm->k - k);
        Patch b = patch_of(gemm->b, k, tile.depth, block.column, block.columns);
        (gemm->b.transposed ? pack_transposed_b : pack_b)(b, slab);
        for (int64_t row = block.row; row < end; row += height) {
            GemmBlock strip = {row, MIN(height, end - row), block.column, block.columns};
            (gemm->a.transposed ? pack_transposed_a : pack_a)(patch_of(gemm->a, row, strip.rows, k, tile.depth), rows);
            Patch next = {0};
            if (row + height < end)
                next = patch_of(gemm->a, row + height, MIN(height, end - row - height), k, tile.depth);
            multiply_strip(&tile, strip, rows, slab, &next);
        }
        for (int n = 0; n < 2; n++)
            tile.targets[n] = (GemmTarget){tile.targets[n].scale, NULL, tile.targets[n].c, tile.targets[n].c};
    }
}
