#include "commands/demo/scenes.h"

#include "base/random.h"

#include <math.h>

static const double SKY[3] = {-0.6, 0.2, 0.9}, GRASS[3] = {-0.7, 0.3, -0.7};

static double between(double from, double to, double share) { return from + (to - from) * share; }

/* Lengths are shares of the picture's side. The ball alone has depth, and red, above 0. */
bool scene_draw(int64_t scene, int64_t frame, Bundle *out, Error *err) {
    enum { AREA = SCENE_SIDE * SCENE_SIDE };
    Shape shape = SHAPE(1, 3, 1, SCENE_SIDE, SCENE_SIDE);
    float *colour = bundle_new(out, "colour", DTYPE_F32, shape, err);
    float *depth = colour ? bundle_new(out, "depth", DTYPE_F32, shape, err) : NULL;
    if (!depth) return false;
    RandomKey key = random_at(random_key(0), scene);
    double nearness = random_uniform(key, 0), radius = between(0.17, 0.27, nearness), centre[2];
    for (int axis = 0; axis < 2; axis++)
        centre[axis] = between(
            0.2, 0.8,
            between(random_uniform(key, 1 + axis), random_uniform(key, 3 + axis), (double)frame / (SCENE_FRAMES - 1)));
    const double ball[3] = {1, between(0.8, -0.8, nearness), -0.8};
    for (int row = 0; row < SCENE_SIDE; row++)
        for (int column = 0; column < SCENE_SIDE; column++) {
            double x = (column + 0.5) / SCENE_SIDE, y = (row + 0.5) / SCENE_SIDE;
            double covered = fmin(fmax((radius - hypot(x - centre[0], y - centre[1])) * SCENE_SIDE + 0.5, 0), 1);
            for (int c = 0, pixel = row * SCENE_SIDE + column; c < 3; c++, pixel += AREA) {
                depth[pixel] = (float)between(fmax(y - 1.4, -0.9), between(0.5, 0.9, nearness), covered);
                colour[pixel] = (float)between(y < 0.5 ? SKY[c] : GRASS[c], ball[c], covered);
            }
        }
    return true;
}

double scene_overlap(const Array *depth, const Array *colour) {
    const float *near = depth->data, *red = colour->data;
    int64_t both = 0, either = 0;
    for (int64_t i = 0; i < elements(depth->shape) / 3; i++) {
        both += near[i] > 0 && red[i] > 0;
        either += near[i] > 0 || red[i] > 0;
    }
    return either ? (double)both / (double)either : 0;
}
