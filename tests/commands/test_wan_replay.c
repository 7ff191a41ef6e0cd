/* The prediction, the loss and every gradient, against diffusers and PEFT. */
#include "commands/wan_fixture.h"

TEST(full_training_matches_diffusers) {
    expect_output(RUN_WAN("replay", ("batch=" EXPECTED("batch"))), EXPECTED("replay_full"), 1e-4);
}

TEST(lora_training_matches_peft) {
    expect_output(RUN_WAN("replay", ("batch=" EXPECTED("batch")), ("lora=" WAN "/lora")), EXPECTED("replay_lora"),
                  1e-4);
}

TEST(an_unusual_config_with_empty_and_full_captions_matches_diffusers) {
    expect_output(RUN_WAN("replay", ("model=" WAN "/unusual"), ("batch=" EXPECTED("batch_unusual"))),
                  EXPECTED("replay_unusual"), 1e-4);
}

TEST(a_bad_batch_is_refused_by_its_tensor) {
    const struct {
        const char *tensor;
        const Array *value;
    } cases[] = {{"noise", NULL},
                 {"timesteps", NULL},
                 {"latents", test_zeros(SHAPE(2, 5, 3, 4, 6))},
                 {"noise", test_zeros(SHAPE(2, 4, 3, 4, 4))},
                 {"sigmas", test_zeros(SHAPE(3))},
                 {"loss_weights", test_zeros(SHAPE(1))},
                 {"encoder_hidden_states", test_zeros(SHAPE(2, 40, 25))},
                 {"encoder_hidden_states", test_zeros(SHAPE(2, 0, 24))}};
    for (int i = 0; i < COUNT(cases); i++) {
        tensor_file_with("bad.safetensors", EXPECTED("batch"), cases[i].tensor, cases[i].value);
        EXITS(RUN_WAN("replay", "batch=bad.safetensors"), 2, cases[i].tensor);
    }
}

TEST(a_lora_given_as_weights_is_pointed_to_its_key) {
    EXITS(RUN_WAN("replay", ("batch=" EXPECTED("batch")), ("weights=" WAN "/lora")), 2, "give it as lora=");
}
