#include "train/budget.h"

#include "base/machine.h"

/* The program with its libraries, thread stacks and plans. */
static const int64_t PROCESS_BYTES = INT64_C(64) << 20;

static int64_t bundle_bytes(const Bundle *bundle) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < bundle->entries.count; i++) bytes += array_bytes(&bundle->entries.items[i]->array);
    return bytes;
}

static void count_program(const Program *program, Budget *budget) {
    budget->arena_bytes = program->plan->arena_bytes;
    for (int64_t i = 0; i < program->graph->params.count; i++) {
        Tensor param = program->graph->params.items[i].tensor;
        if (param_spec(param)->role == ROLE_STATE) continue;
        *(param_spec(param)->trainable ? &budget->trainable_bytes : &budget->frozen_bytes) += bytes_of(param);
    }
}

bool budget_of(const Learner *learner, const Batches *batches, Budget *budget, Error *err) {
    *budget = (Budget){.optimizer_bytes = optimizer_state_bytes(&learner->optimizer)};
    Pass pass = {0};
    Program *program = batches_make_largest(batches, &pass, err) ? learner_plan(learner, batches, err) : NULL;
    /* The feeder holds two passes. */
    budget->host_bytes = PROCESS_BYTES + 2 * (bundle_bytes(&pass.batch) + bundle_bytes(&pass.feeds));
    pass_free(&pass);
    if (!program) return false;
    count_program(program, budget);
    budget->flops_per_step = program->plan->flops * batches->passes_per_step;
    program_free(program);
    budget->peak_bytes = budget->frozen_bytes + budget->trainable_bytes + budget->optimizer_bytes +
                         budget->arena_bytes + budget->host_bytes;
    int64_t limit = learner->job->config->memory_limit;
    budget->limit_bytes = limit ? limit : machine_free_bytes() + PROCESS_BYTES;
    return true;
}

bool budget_check(const Budget *budget, const Config *config, Error *err) {
    if (budget->peak_bytes <= budget->limit_bytes) return true;
    fail(err, REEL_BAD_INPUT, "training needs %s (%s of it for activations), but %s %s",
         bytes_text((double)budget->peak_bytes).s, bytes_text((double)budget->arena_bytes).s,
         config->memory_limit ? "memory_limit is" : "the free memory is", bytes_text((double)budget->limit_bytes).s);
    if (budget->peak_bytes - budget->arena_bytes < budget->limit_bytes)
        return advise(err, "lower num_frames, height, width or batch_size; `reel plan` shows what each needs");
    if (!text_equal(config->training_type, "lora")) return advise(err, "use training_type=lora");
    return advise(err,
                  "the weights alone do not fit: use weights_dtype=bfloat16, a lower lora_rank or a smaller model");
}
