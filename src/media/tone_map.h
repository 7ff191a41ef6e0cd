/* High dynamic range to ordinary video. */
#pragma once

typedef enum HdrCurve { HDR_PQ, HDR_HLG } HdrCurve;

/* Turns a BT.2100 signal in [0, 1] into a BT.709 one, in place. HDR's reference white of 203 cd/m2 (BT.2408) counts as
 * white. Light up to 70% of it is kept as it is, and everything brighter is eased into what is left. */
void tone_map(HdrCurve curve, float rgb[3]);
