/* Progress output, on a clock that the test sets. */
#include "cli/progress.h"
#include "support/test.h"

#include <string.h>

enum { OUTPUT_BYTES = 4096 };
static char *output;

static Progress open_progress(int columns) {
    output = test_memory(OUTPUT_BYTES);
    FILE *out = fmemopen(output, OUTPUT_BYTES - 1, "w");
    OK(out);
    return (Progress){out, columns};
}

static void assert_printed(Progress *progress, const char *expected) {
    fclose(progress->out);
    assert_string_equal(output, expected);
}

TEST(plain_lines_come_at_the_start_every_ten_seconds_and_at_the_end) {
    Progress progress = open_progress(0);
    for (int step = 0; step <= 25; step++)
        progress_update(&progress, 500 + step, "train", step, 25, step ? "loss 1" : "");
    assert_printed(&progress, "train: 0/25\n"
                              "train: 10/25, 0:15 left  loss 1\n"
                              "train: 20/25, 0:05 left  loss 1\n"
                              "train: 25/25 in 0:25  loss 1\n");
}

TEST(a_resumed_task_is_timed_from_where_it_resumed) {
    Progress progress = open_progress(0);
    progress_update(&progress, 0, "train", 900, 2000, "");
    progress_update(&progress, 40, "train", 910, 2000, "");
    assert_printed(&progress, "train: 900/2000\ntrain: 910/2000, 1:12:40 left\n");
}

TEST(a_short_task_that_repeats_neither_floods_nor_upsets_the_long_one) {
    Progress progress = open_progress(0);
    progress_update(&progress, 0, "encode", 0, 200, "");
    for (int i = 0; i < 300; i++) progress_update(&progress, i * 0.01, "chunks", i % 3, 2, "");
    progress_update(&progress, 10, "encode", 100, 200, "a\nb.mp4");
    assert_printed(&progress, "encode: 0/200\nchunks: 0/2\nchunks: 2/2 in 0:00\nencode: 100/200, 0:10 left  a b.mp4\n");
}

TEST(an_unknown_total_shows_the_count_alone) {
    Progress progress = open_progress(80);
    progress_update(&progress, 0, "scan", 7, 0, "");
    assert_printed(&progress, "\rscan: 7\033[K");
}

TEST(a_terminal_gets_one_bar_that_steps_aside_for_messages) {
    Progress progress = open_progress(80);
    progress_update(&progress, 0, "train", 0, 4, "");
    progress_update(&progress, 0.05, "train", 0, 4, "");
    progress_update(&progress, 30, "train", 1, 4, "loss 2");
    progress_hide(&progress);
    fputs("note\n", progress.out);
    progress_show(&progress);
    progress_update(&progress, 120, "train", 4, 4, "");
    progress_show(&progress);
    assert_printed(&progress, "\rtrain [--------------------] 0/4\033[K"
                              "\rtrain [#####---------------] 1/4, 1:30 left  loss 2\033[K"
                              "\r\033[Knote\n"
                              "\rtrain [#####---------------] 1/4, 1:30 left  loss 2\033[K"
                              "\r\033[Ktrain [####################] 4/4 in 2:00\n");
}

TEST(a_bar_is_cut_to_the_terminal_between_characters) {
    Progress progress = open_progress(25);
    progress_update(&progress, 0, "t", 1, 2, "猫猫猫猫");
    assert_printed(&progress, "\rt [####----] 1/2  猫猫\033[K");
}
