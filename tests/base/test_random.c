#include "support/test.h"

#include "base/random.h"

TEST(philox_gives_the_published_known_answers) {
    uint32_t zeros[4] = {0}, digits_of_pi[4] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    philox(zeros, 0);
    philox(digits_of_pi, UINT64_C(0x299f31d0a4093822));
    assert_memory_equal(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 16);
    assert_memory_equal(digits_of_pi, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 16);
}

TEST(normal_numbers_have_the_moments_of_a_normal) {
    enum { N = 200001 };
    float *values = test_memory(N * sizeof(float));
    random_fill_normal(random_key(3), values, N, 2);
    double mean = 0, variance = 0, fourth = 0;
    for (int i = 0; i < N; i++) {
        double x = values[i];
        mean += x / N, variance += x * x / N, fourth += x * x * x * x / N;
    }
    assert_float_equal(mean, 0, 0.02);
    assert_float_equal(variance, 4, 0.05);
    assert_float_equal(fourth, 48, 1.5);
}

TEST(a_shuffle_visits_every_index_once) {
    for (int64_t count = 1; count < 300; count += 7) {
        bool *seen = test_memory(count);
        for (int64_t i = 0; i < count; i++) seen[random_shuffled(random_key(count), i, count)] = true;
        for (int64_t i = 0; i < count; i++) assert_true(seen[i]);
    }
}
