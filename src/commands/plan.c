/* reel plan: what a run would cost. It needs config files alone, and heeds the dtypes of any weights that are there. */
#include "commands/commands.h"
#include "train/stages.h"

static void tell_json(const Learner *learner, const Budget *b) {
    tell(learner->job->observer, REEL_RESULT,
         "{\"parameters\": %" PRId64 ", \"trainable_parameters\": %" PRId64 ", \"flops_per_step\": %" PRId64
         ", \"peak_bytes\": %" PRId64 ", \"fits\": %s}",
         learner->parameter_count, optimizer_parameter_count(&learner->optimizer), b->flops_per_step, b->peak_bytes,
         b->peak_bytes <= b->limit_bytes ? "true" : "false");
}

static void tell_table(const Learner *learner, const Stage *stage, const Budget *b) {
    const Observer *observer = learner->job->observer;
    const Batches *batches = &stage->batches;
    if (*stage->name.s) tell(observer, REEL_RESULT, "%-20s%s", "largest", stage->name.s);
    const struct {
        const char *name;
        ShortText value;
    } rows[] = {
        {"parameters", count_text(learner->parameter_count)},
        {"trainable", count_text(optimizer_parameter_count(&learner->optimizer))},
        {"batch", short_text("%" PRId64 " x %" PRId64 " frames of %" PRId64 " x %" PRId64, batches->batch_size,
                             batches->size.frames, batches->size.height, batches->size.width)},
        {"work per step", short_text("%.4g TFLOP", (double)b->flops_per_step * 1e-12)},
        {"peak memory", bytes_text((double)b->peak_bytes)},
        {"  frozen weights", bytes_text((double)b->frozen_bytes)},
        {"  trained weights", bytes_text((double)b->trainable_bytes)},
        {"  optimizer", bytes_text((double)b->optimizer_bytes)},
        {"  activations", bytes_text((double)b->arena_bytes)},
        {"  read from disk", bytes_text((double)b->paged_bytes)},
        {"  batches, program", bytes_text((double)b->host_bytes)},
    };
    for (int i = 0; i < COUNT(rows); i++) tell(observer, REEL_RESULT, "%-20s%s", rows[i].name, rows[i].value.s);
    if (*budget_choices(b).s) tell(observer, REEL_RESULT, "%-20s%s", "to fit", budget_choices(b).s);
    Error why;
    if (budget_check(b, learner->job->config, &why))
        tell(observer, REEL_RESULT, "it fits in %s", bytes_text((double)b->limit_bytes).s);
    else
        tell(observer, REEL_RESULT, "it does not fit in %s: %s", bytes_text((double)b->limit_bytes).s, why.remedy);
}

/* A remote model's weights are left alone, even if some are cached. */
static bool heeds_weights(const Job *job) {
    const char *folder = job->model->transformer_folder;
    return model_has_weights(job->model) && !(folder && remotes_holds(job->remotes, folder));
}

bool command_plan(const Config *config, const Observer *observer, Error *err) {
    Job job;
    Stages stages = {0};
    const Stage *largest = NULL;
    Learner learner = {0};
    Budget budget;
    bool ok = job_open(&job, config, observer, err);
    if (ok) job.model->options.from_scratch |= !heeds_weights(&job);
    ok = ok && stages_open(&stages, &job, err) && stages_open_batches(&stages, err) &&
         learner_open(&learner, &stages.items->batches, err) &&
         stages_budget(&stages, &learner, &budget, &largest, err);
    if (ok && config->json) tell_json(&learner, &budget);
    if (ok && !config->json) tell_table(&learner, largest, &budget);
    learner_close(&learner);
    stages_close(&stages);
    job_close(&job);
    return ok;
}
