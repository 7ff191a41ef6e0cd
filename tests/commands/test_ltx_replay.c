/* LTX-Video's prediction, loss and every gradient, against diffusers and PEFT. Captions have unequal lengths. */
#include "commands/ltx_fixture.h"
#include "support/program.h"

#define REPLAY(name, ...) RUN_LTX("replay", ("batch=" EXPECTED("batch_" name)), __VA_ARGS__)
#define LORA ("lora=" LTX "/lora")

TEST(full_training_with_one_first_frame_at_its_own_timestep_matches_diffusers) {
    expect_output(REPLAY("full", "seed=0"), EXPECTED("replay_full"), 1e-4);
}

TEST(a_lora_whose_alpha_is_not_its_rank_matches_peft_from_both_tools_files) {
    expect_output(REPLAY("lora", LORA), EXPECTED("replay_lora"), 1e-4);
    expect_output(REPLAY("lora", ("lora=" LTX "/finetrainers_lora.safetensors")), EXPECTED("replay_lora"), 1e-4);
}

TEST(each_clip_is_placed_in_time_by_its_own_rate) {
    expect_output(REPLAY("rates", LORA, "fps=60"), EXPECTED("replay_rates"), 1e-4);
}

TEST(the_fps_key_gives_the_rate_of_a_batch_that_has_none) {
    Array rates = {DTYPE_F32, SHAPE(2), (float[]){12, 12}};
    tensor_file_with("twelve.safetensors", EXPECTED("batch_lora"), "fps", &rates);
    EXITS(REPLAY("lora", LORA, "batch=twelve.safetensors", "out=expected.safetensors"), 0, "");
    expect_output(REPLAY("lora", LORA, "fps=12"), test_path("expected.safetensors"), 0);
}

TEST(patches_in_time_and_space_match_diffusers) {
    expect_output(REPLAY("patched", ("model=" LTX "/patched")), EXPECTED("replay_patched"), 1e-4);
}

TEST(a_bad_batch_is_refused_by_its_tensor) {
    const struct {
        const char *tensor;
        const Array *value;
    } cases[] = {{"sigmas", NULL},
                 {"encoder_attention_mask", NULL},
                 {"encoder_attention_mask", test_zeros(SHAPE(2, 39))},
                 {"encoder_attention_mask", test_zeros(SHAPE(2, 40))},
                 {"encoder_hidden_states", test_zeros(SHAPE(2, 40, 25))},
                 {"latents", test_zeros(SHAPE(2, 30, 4))},
                 {"first_frame_sigmas", test_zeros(SHAPE(1))},
                 {"first_frame_sigmas", &(Array){DTYPE_F32, SHAPE(2), (float[]){0, 250}}},
                 {"fps", test_zeros(SHAPE(2))}};
    for (int i = 0; i < COUNT(cases); i++) {
        tensor_file_with("bad.safetensors", EXPECTED("batch_full"), cases[i].tensor, cases[i].value);
        EXITS(RUN_LTX("replay", "batch=bad.safetensors"), 2, cases[i].tensor);
    }
}
