/* Scenes of a ball that flies over a field, in colour and as depth. Near is bright. */
#pragma once

#include "base/bundle.h"

enum { SCENE_FRAMES = 6, SCENE_SIDE = 16 };

/* Puts one frame of a scene in `out`, as the images `colour` and `depth`. */
bool scene_draw(int64_t scene, int64_t frame, Bundle *out, Error *err);
/* Of the pixels where either clip shows the ball, the share where both do. The clips are of one shape. */
double scene_overlap(const Array *depth, const Array *colour);
