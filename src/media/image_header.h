/* What FFmpeg does not tell of an image file. Other files, and damaged headers, give the plain answer. */
#pragma once

#include "storage/files.h"

/* The EXIF orientation, 1 to 8, of a PNG, WebP or TIFF file; 1 is upright. */
int image_orientation(Mapping file);
bool image_is_animated_webp(Mapping file);
