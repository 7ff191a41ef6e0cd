/* What the names of columns and fields mean. Letter case, spaces and punctuation in them do not count. */
#pragma once

#include "data/listing.h"

typedef enum Role { ROLE_CLIP, ROLE_CAPTION, ROLE_CONDITION, ROLE_COUNT } Role;

/* 0 if the name does not suit the role; of those that do, the highest is taken. */
int column_rank(const ListingOptions *options, Role role, const char *name);
