#include "support/test.h"

#include <math.h>

static uint16_t bits_of(DType dtype, double value) {
    uint16_t bits = 0;
    dtype_store(dtype, &bits, 0, value);
    return bits;
}

static double value_of(DType dtype, int bits) { return dtype_load(dtype, &(uint16_t){(uint16_t)bits}, 0); }

/* IEEE 754's definition of a positive finite number. */
static double defined_value(int bits, int fraction_bits) {
    int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits),
        bias = (1 << (14 - fraction_bits)) - 1;
    return ldexp(fraction + (exponent ? 1 << fraction_bits : 0), MAX(exponent, 1) - bias - fraction_bits);
}

static void check_every_number(DType dtype, int fraction_bits, int infinity) {
    for (int bits = 0; bits < infinity; bits++) {
        double value = defined_value(bits, fraction_bits);
        float tie = (float)((value + defined_value(bits + 1, fraction_bits)) / 2);
        assert_true(value_of(dtype, bits) == value && value_of(dtype, bits | 0x8000) == -value);
        assert_int_equal(bits_of(dtype, -value), bits | 0x8000);
        assert_int_equal(bits_of(dtype, nextafterf(tie, 0)), bits);
        assert_int_equal(bits_of(dtype, tie), bits + bits % 2);
        assert_int_equal(bits_of(dtype, nextafterf(tie, INFINITY)), bits + 1);
    }
    assert_true(value_of(dtype, infinity) == INFINITY);
    assert_int_equal(bits_of(dtype, -INFINITY), infinity | 0x8000);
    assert_true(isnan(value_of(dtype, bits_of(dtype, NAN))));
}

TEST(every_float16_is_exact_and_rounds_to_nearest_even) { check_every_number(DTYPE_F16, 10, 0x7C00); }
TEST(every_bfloat16_is_exact_and_rounds_to_nearest_even) { check_every_number(DTYPE_BF16, 7, 0x7F80); }

TEST(integers_round_and_saturate) {
    const float from[] = {-1e20F, -1.5F, 2.5F, 300, 1e20F, NAN};
    uint8_t bytes[6];
    int32_t words[6];
    int64_t longs[6];
    dtype_convert(DTYPE_U8, bytes, DTYPE_F32, from, 6);
    dtype_convert(DTYPE_I32, words, DTYPE_F32, from, 6);
    dtype_convert(DTYPE_I64, longs, DTYPE_F32, from, 6);
    assert_memory_equal(bytes, ((uint8_t[]){0, 0, 2, 255, 255, 0}), sizeof bytes);
    assert_memory_equal(words, ((int32_t[]){INT32_MIN, -2, 2, 300, INT32_MAX, 0}), sizeof words);
    assert_true(longs[0] == INT64_MIN && longs[4] > INT64_MAX - 2048 && longs[5] == 0);
}

TEST(every_dtype_has_a_name_and_works_unaligned) {
    for (DType dtype = 0, found = 0; dtype < DTYPE_COUNT; dtype++) {
        assert_true(dtype_from_name(dtype_name(dtype), &found) && found == dtype);
        char *odd = (char *)test_memory(32) + 1;
        dtype_store(dtype, odd, 1, 96);
        assert_true(dtype_load(dtype, odd, 0) == 0 && dtype_load(dtype, odd, 1) == 96 &&
                    dtype_load(dtype, odd, 2) == 0);
    }
    assert_false(dtype_from_name("float", &(DType){0}));
}
