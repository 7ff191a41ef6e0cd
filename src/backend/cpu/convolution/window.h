/* A convolution and its input's gradient, both seen as a window that slides over a source. */
#pragma once

#include "backend/cpu/convolution/methods.h"

/* Along each axis, tap k of place o reads source o * stride + k - before, and the sum goes to the result at
 * first + o * step. */
typedef struct Window {
    int64_t batch, source_channels, result_channels;
    int64_t source[CLIP_AXES], result[CLIP_AXES], places[CLIP_AXES];
    int64_t kernel[CLIP_AXES], stride[CLIP_AXES], before[CLIP_AXES], first[CLIP_AXES], step[CLIP_AXES];
    /* An element's index in the stored weight is `weight_first` plus its coordinates times these. */
    int64_t weight_first, tap_pitch[CLIP_AXES], source_pitch, result_pitch;
} Window;

/* The gradient of a strided convolution has a window for each remainder of the stride, with only the taps that
 * reach it; a window may so have no taps or no places. Every other node has one. */
int64_t window_count(const Node *node);
Window window_of(const Node *node, int64_t index);

static inline int64_t window_places(const Window *w) { return w->batch * volume(w->places); }
/* Places and pixels are numbered through the whole batch. */
int64_t window_result_pixel(const Window *w, int64_t place);
/* Where a tap lies in the stored weight, for the first channel of both sides. */
int64_t window_weight_index(const Window *w, int64_t tap);

typedef struct Span {
    int64_t first, count;
} Span;
/* Fills `rows`, [places, taps, source channels], with what each tap reads. */
void window_unfold(const Window *w, const float *source, Span places, Span taps, float *rows);
/* Fills `matrix`, [taps, source channels, result channels], from the stored weight. */
void window_arrange_weight(const Window *w, DType dtype, const void *weight, float *matrix, int threads);
