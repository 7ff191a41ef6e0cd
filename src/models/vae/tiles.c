#include "models/vae/tiles.h"

Tiles tiles_cover(int64_t extent, int64_t largest, int64_t overlap) {
    if (!largest || extent <= largest) return (Tiles){extent, extent, 1};
    int64_t count = ceil_div(extent - overlap, largest - overlap);
    return (Tiles){extent, ceil_div(extent - overlap, count) + overlap, count};
}

int64_t tile_start(Tiles tiles, int64_t index) {
    return index ? index * (tiles.extent - tiles.size) / (tiles.count - 1) : 0;
}

/* Values are worst next to a cut, where convolutions saw padding in place of the picture. So the fade starts flat. */
static double fade_in(double distance, int64_t overlap) {
    if (distance >= (double)overlap) return 1;
    double t = distance / (double)overlap;
    return t * t * t * (10 + t * (6 * t - 15));
}

static double raw_weight(Tiles tiles, int64_t index, double place) {
    int64_t start = tile_start(tiles, index), end = start + tiles.size;
    if (place < (double)start || place > (double)end) return 0;
    int64_t overlap_before = index ? tile_start(tiles, index - 1) + tiles.size - start : 0;
    int64_t overlap_after = index + 1 < tiles.count ? end - tile_start(tiles, index + 1) : 0;
    return fade_in(place - (double)start, overlap_before) * fade_in((double)end - place, overlap_after);
}

void tile_weights(Tiles tiles, int64_t index, int64_t scale, float *weights) {
    for (int64_t i = 0; i < tiles.size * scale; i++) {
        double place = (double)tile_start(tiles, index) + ((double)i + 0.5) / (double)scale, total = 0;
        for (int64_t other = 0; other < tiles.count; other++) total += raw_weight(tiles, other, place);
        weights[i] = (float)(raw_weight(tiles, index, place) / total);
    }
}
