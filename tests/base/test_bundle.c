#include "support/faults.h"

#include "base/fault.h"

#include <string.h>

TEST(sizes_that_overflow_are_refused) {
    int64_t huge = INT64_C(1) << 40;
    assert_true(shape_is_valid(SHAPE(0, huge)));
    assert_false(shape_is_valid(SHAPE(huge, huge)) || shape_is_valid(SHAPE(0, huge, huge)) ||
                 shape_is_valid(SHAPE(-1)));
    Bundle bundle = {0};
    REFUSED(bundle_new(&bundle, "x", DTYPE_F32, SHAPE(huge, huge), &test_error), REEL_BAD_INPUT, "x cannot have");
    LIST(int64_t) list = {0};
    REFUSED(LIST_RESERVE(&list, INT64_MAX / 2, &test_error), REEL_FAILED, "out of memory");
    REFUSED(memory_new(-1, 4, &test_error), REEL_FAILED, "out of memory");
}

TEST(pool_blocks_are_zeroed_aligned_and_apart) {
    static const int64_t sizes[] = {1, 17, 65000, 600, 200000, 3};
    Pool pool = {0};
    uint8_t *blocks[COUNT(sizes)];
    for (int i = 0; i < COUNT(sizes); i++) {
        blocks[i] = pool_new(&pool, sizes[i], &test_error);
        OK(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % 16, 0);
        assert_memory_equal(blocks[i], test_memory(sizes[i]), sizes[i]);
        memset(blocks[i], i + 1, sizes[i]);
    }
    for (int i = 0; i < COUNT(sizes); i++) assert_true(blocks[i][0] == i + 1 && blocks[i][sizes[i] - 1] == i + 1);
    pool_free(&pool);
}

TEST(a_name_index_finds_the_latest_position_of_each_name) {
    NameIndex index = {0};
    assert_int_equal(name_index_find(&index, ""), -1);
    for (int i = 0; i < 1500; i++) OK(name_index_put(&index, test_format("n%d", i % 1000), i, &test_error));
    assert_int_equal(index.count, 1000);
    for (int i = 500; i < 1500; i++) assert_int_equal(name_index_find(&index, test_format("n%d", i % 1000)), i);
    assert_int_equal(name_index_find(&index, "n1000"), -1);
    name_index_free(&index);
}

TEST(refilling_a_bundle_allocates_nothing_and_keeps_its_order) {
    Bundle bundle = {0};
    void *first = bundle_new(&bundle, "z", DTYPE_F32, SHAPE(3, 5), &test_error);
    OK(first && bundle_new(&bundle, "a", DTYPE_U8, SHAPE(1), &test_error));
    assert_int_equal((uintptr_t)first % MEMORY_ALIGNMENT, 0);
    fault_arm(FAULT_ALLOCATION, 1);
    assert_ptr_equal(bundle_new(&bundle, "z", DTYPE_I64, SHAPE(7), &test_error), first);
    REFUSED(bundle_new(&bundle, "z", DTYPE_I64, SHAPE(8), &test_error), REEL_FAILED, "out of memory");
    OK(bundle_new(&bundle, "z", DTYPE_I64, SHAPE(8), &test_error));
    assert_int_equal(bundle.entries.count, 2);
    assert_string_equal(bundle.entries.items[0]->name, "z");
    bundle_free(&bundle);
}

TEST(a_required_tensor_is_described_when_it_does_not_fit) {
    Bundle bundle = {0};
    OK(bundle_borrow(&bundle, "x", (Array){DTYPE_F32, SHAPE(2, 3)}, &test_error));
    OK(bundle_require(&bundle, "x", DTYPE_F32, SHAPE(-1, 3), &test_error));
    REFUSED(bundle_require(&bundle, "x", DTYPE_F32, SHAPE(-1, 4), &test_error), REEL_BAD_INPUT, "float32 [any, 4]");
    REFUSED(bundle_require(&bundle, "x", DTYPE_F32, SHAPE(2, 3, -1), &test_error), REEL_BAD_INPUT, "is float32 [2, 3]");
    REFUSED(bundle_require(&bundle, "x", DTYPE_I64, SHAPE(2, 3), &test_error), REEL_BAD_INPUT, "as int64");
    REFUSED(bundle_require(&bundle, "y", DTYPE_F32, SHAPE(1), &test_error), REEL_BAD_INPUT, "\"y\" is missing");
    bundle_free(&bundle);
}

static bool fill_containers(const void *array) {
    Bundle bundle = {0};
    Strings names = {0};
    bool ok = true;
    for (int i = 0; ok && i < 20; i++)
        ok = strings_push(&names, short_text("n%d", i).s, &test_error) &&
             bundle_copy(&bundle, names.items[i], array, DTYPE_I64, &test_error);
    if (ok) assert_memory_equal(bundle_find(&bundle, "n19")->data, ((int64_t[]){4, -9}), 16);
    bundle_free(&bundle);
    strings_free(&names);
    return ok;
}

TEST(containers_survive_each_failed_allocation) {
    sweep_faults((Sweep){fill_containers, &(Array){DTYPE_F32, SHAPE(2), (float[]){4, -9}}});
}
