#include "media/tone_map.h"

#include <math.h>

static const float reference_white = 203, hlg_peak = 1000, pq_peak = 10000, knee = 0.7F;

static float pq_light(float signal) {
    float power = powf(signal, 1 / 78.84375F);
    return pq_peak * powf(fmaxf(power - 0.8359375F, 0) / (18.8515625F - 18.6875F * power), 1 / 0.1593017578125F);
}

static float hlg_scene_light(float signal) {
    return signal <= 0.5F ? signal * signal / 3 : (expf((signal - 0.55991073F) / 0.17883277F) + 0.28466892F) / 12;
}

static float dot(const float a[3], const float b[3]) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

void tone_map(HdrCurve curve, float rgb[3]) {
    static const float luminance[3] = {0.2627F, 0.6780F, 0.0593F};
    static const float to_bt709[3][3] = {
        {1.6605F, -0.5876F, -0.0728F}, {-0.1246F, 1.1329F, -0.0083F}, {-0.0182F, -0.1006F, 1.1187F}};
    float light[3], brightest = 0;
    for (int c = 0; c < 3; c++) light[c] = curve == HDR_PQ ? pq_light(rgb[c]) : hlg_scene_light(rgb[c]);
    float gain = (curve == HDR_PQ ? 1 : hlg_peak * powf(dot(luminance, light), 0.2F)) / reference_white;
    for (int c = 0; c < 3; c++) {
        rgb[c] = fmaxf(gain * dot(to_bt709[c], light), 0);
        brightest = fmaxf(brightest, rgb[c]);
    }
    /* One factor for all three keeps the hue. */
    float excess = brightest - knee, room = 1 - knee;
    float factor = excess > 0 ? (knee + room * excess / (room + excess)) / brightest : 1;
    for (int c = 0; c < 3; c++) rgb[c] = powf(rgb[c] * factor, 1 / 2.4F);
}
