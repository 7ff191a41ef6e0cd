/* Giving each clip the condition clip of the same name. */
#pragma once

#include "data/listing.h"

/* Lists `path`, and sets the `condition` of each source that has none. Sources that find no partner are named in a
 * warning and leave the listing; so are conditions that find none. */
bool pairs_match(Listing *listing, const char *path, const ListingOptions *options, Error *err);
