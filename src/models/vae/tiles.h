/* Equal, overlapping tiles along one side of a picture, and the weights that blend them. */
#pragma once

#include "base/common.h"

typedef struct Tiles {
    int64_t extent, size, count;
} Tiles;

/* The fewest tiles of at most `largest` that overlap by at least `overlap`, each as small as can be.
 * `largest` is 0 for one tile, or else more than `overlap`. */
Tiles tiles_cover(int64_t extent, int64_t largest, int64_t overlap);
int64_t tile_start(Tiles tiles, int64_t index);
/* Fills size * scale weights, for a result with `scale` values to each unit. At every place the tiles' weights sum
 * to 1, and a tile's weight fades to 0 towards an edge that lies inside another. */
void tile_weights(Tiles tiles, int64_t index, int64_t scale, float *weights);
