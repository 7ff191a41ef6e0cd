#include "formats/plain_text.h"
#include "support/listener.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const char *text_of(const char *bytes, int64_t size, const Observer *observer) {
    Buffer text = {0};
    const char *result = NULL;
    if (plain_text_read(test_file("a.txt", bytes, size), 64, &text, observer, &test_error)) {
        plain_text_trim(&text);
        result = test_format("%s", text.items);
    }
    memory_free(text.items);
    return result;
}

TEST(every_encoding_and_line_end_gives_the_same_text) {
    static const struct {
        const char *bytes;
        int64_t size, warnings;
    } cases[] = {
        {BYTES("é €\nz")},
        {BYTES("\xEF\xBB\xBFé €\r\nz\r\n")},
        {BYTES("\xEF\xBB\xBF\xEF\xBB\xBF é €\rz\r\x1A")},
        {BYTES("\n\t\u00A0é €\nz\u3000\u200B\n\n\0\0")},
        {BYTES("\xFF\xFE\xE9\0 \0\xAC\x20\r\0\n\0z\0")},
        {BYTES("\xFE\xFF\0\xE9\0 \x20\xAC\0\n\0z")},
        {BYTES("\xE9\0 \0\xAC\x20\n\0z\0")},
        {BYTES("\0\xE9\0 \x20\xAC\0\n\0z")},
        {BYTES("\xFF\xFE\0\0\xE9\0\0\0 \0\0\0\xAC\x20\0\0\n\0\0\0z\0\0\0")},
        {BYTES("\xE9 \x80\r\nz"), 1},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        Listener *listener = listener_new();
        const char *text = text_of(cases[i].bytes, cases[i].size, &listener->observer);
        OK(text);
        assert_string_equal(test_format("%d: %s", i, text), test_format("%d: é €\nz", i));
        assert_int_equal(listener->warnings, cases[i].warnings);
    }
}

TEST(surrogate_pairs_are_joined_and_blank_files_are_empty) {
    assert_string_equal(text_of(BYTES("\xFF\xFE\x3D\xD8\x00\xDE"), NULL), "\U0001F600");
    assert_string_equal(text_of(BYTES(""), NULL), "");
    assert_string_equal(text_of(BYTES("\xEF\xBB\xBF \r\n"), NULL), "");
}

TEST(what_is_not_text_is_refused_with_its_line) {
    REFUSED(text_of(BYTES("one\ntwo\0three and more"), NULL), REEL_BAD_INPUT, "line 2 holds a zero byte");
    REFUSED(text_of(BYTES("\xFF\xFEz\0\x3D\xD8"), NULL), REEL_BAD_INPUT, "half a character");
    REFUSED(text_of(BYTES("\xFF\xFEz\0z"), NULL), REEL_BAD_INPUT, "half a character");
    REFUSED(text_of(test_format("%65s", ""), 65, NULL), REEL_BAD_INPUT, "larger than the limit");
}
