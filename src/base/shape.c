#include "base/shape.h"

bool shape_equal(Shape a, Shape b) {
    if (a.rank != b.rank) return false;
    for (int i = 0; i < a.rank; i++)
        if (a.dim[i] != b.dim[i]) return false;
    return true;
}

bool shape_is_valid(Shape shape) {
    if (shape.rank < 0 || shape.rank > MAX_RANK) return false;
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++)
        if (shape.dim[i] < 0 || __builtin_mul_overflow(count, MAX(shape.dim[i], 1), &count)) return false;
    return count < INT64_C(1) << 56;
}

ShortText shape_text(Shape shape) {
    ShortText list = {""};
    for (int i = 0; i < shape.rank; i++) list = short_text("%s%s%" PRId64, list.s, i ? ", " : "", shape.dim[i]);
    return short_text("[%s]", list.s);
}
