/* What convert does with `out=`, and GD-VDM's files. */
#include "convert/rig.h"

#include "commands/commands.h"
#include "support/faults.h"
#include "support/listener.h"
#include "support/settings.h"

#include <unistd.h>

static void expect_files(int64_t count) {
    Strings names = {0};
    OK(folder_list(test_path("place"), &names, &test_error));
    assert_int_equal(names.count, count);
    strings_free(&names);
}

TEST(nothing_is_overwritten) {
    file_with("place/mine.safetensors", "mine");
    EXITS(RUN("convert", ("in=" WAN), "out=place/mine.safetensors"), 2, "exists already");
    EXITS(RUN("convert", ("in=" WAN), "out=place"), 2, "exists already");
    assert_string_equal(text_of(test_path("place/mine.safetensors")), "mine");
    expect_files(1);
    OK(folder_create(test_path("empty"), &test_error));
    CONVERT(("in=" WAN), "out=empty/");
    expect_same_tensors("empty/transformer", WAN_WEIGHTS);
}

TEST(bad_usage_is_explained) {
    EXITS(RUN("convert", "out=a"), 2, "set in=");
    EXITS(RUN("convert", ("in=" WAN)), 2, "out=converted");
    EXITS(RUN("convert", "in=absent.safetensors", "out=a"), 2, "absent.safetensors");
    EXITS(RUN("convert", ("in=" WAN), "to=comfyui", "out=a"), 2, ".safetensors file");
    EXITS(RUN("convert", ("in=" WAN), "to=torch", "out=a.pt"), 2, "GD-VDM");
    EXITS(RUN("convert", ("in=" EXPECTED("batch")), "out=a"), 2, "reel inspect");
}

TEST(a_stopped_conversion_leaves_nothing) {
    OK(folder_create(test_path("place"), &test_error));
    Config *config = settings_new(WORDS(("in=" WAN), test_format("out=%s", test_path("place/model"))));
    Listener *listener = listener_new();
    listener->stop_after = 5;
    REFUSED(command_convert(config, &listener->observer, &test_error), REEL_STOPPED, "stopped");
    expect_files(0);
    config_free(config);
}

static bool attempt_conversion(const void *config) {
    unlink(((const Config *)config)->out);
    return command_convert(config, NULL, &test_error);
}

/* The last sync comes after the file has appeared. */
static void expect_whole_or_nothing(const void *config) {
    const char *out = ((const Config *)config)->out;
    if (path_exists(out)) tensor_file_free(opened(out));
    OK(path_remove(out, &test_error));
    expect_files(0);
}

TEST(each_failed_allocation_or_write_leaves_the_whole_file_or_nothing) {
    OK(folder_create(test_path("place"), &test_error));
    Config *config = settings_new(WORDS(("in=" WAN "/lora/pytorch_lora_weights.safetensors"), "to=comfyui",
                                        test_format("out=%s", test_path("place/a.safetensors"))));
    sweep_faults((Sweep){attempt_conversion, config, expect_whole_or_nothing});
    expect_whole_or_nothing(config);
    config_free(config);
}

TEST(gd_vdm_goes_to_safetensors_and_back_with_both_sets_of_weights) {
    static const char *const families[] = {"vdm", "vid2vid"};
    for (int i = 0; i < COUNT(families); i++) {
        TensorFile *file = opened(test_format(FIXTURES "/vdm/%s/model-1.pt", families[i]));
        const char *bias = "ema/denoise_fn.init_conv.bias";
        OK(bundle_borrow(&file->tensors, bias, *test_zeros(bundle_find(&file->tensors, bias)->shape), &test_error));
        json_t *values = json_pack("{si}", "step", 77);
        OK(torch_file_write(test_path("start.pt"), &file->tensors, values, &test_error));
        CONVERT("in=start.pt", test_format("out=%s", families[i]));
        CONVERT(test_format("in=%s", families[i]), "to=torch", test_format("out=%s.pt", families[i]));
        TensorFile *back = opened(test_format("%s.pt", families[i]));
        assert_int_equal(back->tensors.entries.count, file->tensors.entries.count);
        for (int64_t k = 0; k < file->tensors.entries.count; k++) {
            const BundleEntry *entry = file->tensors.entries.items[k];
            /* The schedule's tables and the rotations' frequencies are computed anew. */
            bool is_weight = strstr(entry->name, "_fn.") && !text_ends_with(entry->name, "freqs");
            CLOSE(bundle_find(&back->tensors, entry->name), &entry->array, is_weight ? 0 : 1e-6, entry->name);
        }
        assert_string_equal(json_string_value(json_object_get(back->metadata, "step")), "77");
        json_decref(values);
        tensor_file_free(back);
        tensor_file_free(file);
    }
    CONVERT("in=start.pt", "out=average.safetensors");
    expect_same_tensors("average.safetensors", test_path("vid2vid/average.safetensors"));
}
