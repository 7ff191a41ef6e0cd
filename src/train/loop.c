/* The one training loop, for every family. */
#include "base/clock.h"
#include "train/run.h"
#include "train/samples.h"
#include "train/weights.h"

typedef struct Loop {
    Run *run;
    Feeder *feeder;
    Profile *profile;
    double saved_at;
} Loop;

static bool is_due(int64_t steps_done, int64_t every) { return every > 0 && steps_done % every == 0; }

static bool save(Loop *loop, bool rolling, Error *err) {
    Run *run = loop->run;
    if (run->saved_step == run->position.step) return true;
    if (!metrics_flush(run->metrics, err) ||
        !checkpoint_save(run->checkpoint_folder, &run->learner, run->position, rolling, err))
        return false;
    if (!rolling) run->saved_step = run->position.step;
    loop->saved_at = clock_seconds();
    return true;
}

static bool evaluate(Run *run, const char *name, Error *err) {
    Scalar scalar = {name};
    if (!run->data.held_out) return true;
    if (!run_held_out_loss(run, &scalar.value, err)) return false;
    tell(run->job.observer, REEL_INFO, "held-out loss after %s steps: %.5f", count_text(run->position.step).s,
         scalar.value);
    return metrics_log(run->metrics, MAX(run->position.step - 1, 0), &scalar, 1, err);
}

/* What is due after the steps so far. It sees the moving average, if there is one. */
static bool review(Run *run, Error *err) {
    const Config *config = run->job.config;
    int64_t done = run->position.step;
    bool at_edge = done == 0 || done == run->steps, evaluates = is_due(done, config->eval_every);
    bool samples = is_due(done, config->sample_every) || (evaluates && config->enable_generate_video_for_eval);
    if (!at_edge && !evaluates && !samples) return true;
    optimizer_swap_average(&run->learner.optimizer);
    bool ok =
        (!(at_edge || evaluates) || evaluate(run, done ? "learning/eval_loss" : "learning/initial_eval_loss", err)) &&
        (!(at_edge || samples) || samples_take(run, err));
    optimizer_swap_average(&run->learner.optimizer);
    return ok;
}

static bool record(Run *run, const StepReport *report, Error *err) {
    double seconds = report->end - report->start, tflops = (double)report->flops * 1e-12;
    const Config *config = run->job.config;
    const Scalar scalars[] = {{"learning/loss", report->loss},
                              {"learning/current_learning_rate", report->rate},
                              {"learning/max_grad_norm", report->gradient.norm},
                              {"learning/max_abs_grad", report->gradient.largest},
                              {"perf/step_time_seconds", seconds},
                              {"perf/data_wait_seconds", report->waited},
                              {"perf/per_device_tflops", tflops},
                              {"perf/per_device_tflops_per_sec", tflops / seconds},
                              {"learning/loss_scale", run->learner.optimizer.loss_scale}};
    int64_t done = run->position.step;
    if (is_due(done, config->logging_steps) || done == run->steps)
        tell_progress(run->job.observer, "step", done, run->steps,
                      short_text("loss %.4f, %.3g s, %.3g TFLOP/s", report->loss, seconds, tflops / seconds).s);
    return metrics_log(run->metrics, done - 1, scalars, COUNT(scalars) - (config->loss_scale > 0 ? 0 : 1), err);
}

static int64_t last_profiled_step(const Run *run) {
    const Config *config = run->job.config;
    return MIN(config->skip_first_n_steps_for_profiler + MAX(config->profiler_steps, 1), run->steps) - 1;
}

static bool start_profile(Loop *loop, Error *err) {
    Run *run = loop->run;
    const Config *config = run->job.config;
    int64_t step = run->position.step;
    if (config->enable_profiler && !loop->profile && step >= config->skip_first_n_steps_for_profiler &&
        step <= last_profiled_step(run) && !(loop->profile = profile_new(PROFILE_SPAN_LIMIT, err)))
        return false;
    profile_attach(loop->profile, run->job.device);
    return true;
}

static bool finish_profile(Loop *loop, const StepReport *report, Error *err) {
    Run *run = loop->run;
    int64_t step = run->position.step - 1;
    profile_step(loop->profile, step, report->start, report->end);
    if (!loop->profile || step < last_profiled_step(run)) return true;
    Buffer table = {0};
    const char *path = pool_format(&run->paths, err, "%s/trace.json", run->tensorboard_folder);
    bool ok = path && profile_write(loop->profile, path, err) && profile_table(loop->profile, &table, err);
    if (ok) tell(run->job.observer, REEL_INFO, "%sthe trace, for Perfetto, is %s", table.items, path);
    memory_free(table.items);
    profile_free(loop->profile);
    loop->profile = NULL;
    return ok;
}

static bool accept_outcome(Loop *loop, const StepReport *report, Error *err) {
    Run *run = loop->run;
    if (report->outcome != STEP_NOT_FINITE) {
        run->position.skipped = 0;
        return true;
    }
    if (run->position.skipped >= run->job.config->skip_nonfinite_steps)
        return save(loop, false, err) && run_explain_failure(run, err);
    run->position.skipped++;
    tell(run->job.observer, REEL_WARNING, "step %" PRId64 " is skipped: its loss or gradient is not finite",
         run->position.step);
    return true;
}

static bool take_step(Loop *loop, Error *err) {
    Run *run = loop->run;
    const Config *config = run->job.config;
    int64_t step = run->position.step;
    StepReport report;
    bool ok = may_go_on(run->job.observer, err) && start_profile(loop, err) &&
              learner_step(&run->learner, loop->feeder, run->batches.passes_per_step, step, rate_at(&run->rate, step),
                           &report, err);
    profile_detach(loop->profile);
    if (!ok || !accept_outcome(loop, &report, err)) return false;
    run->position.step++;
    if (!record(run, &report, err) || !finish_profile(loop, &report, err)) return false;
    /* The last review waits until the result is safe on disk. */
    if (run->position.step == run->steps) return true;
    if (!review(run, err)) return false;
    if (is_due(run->position.step, config->checkpoint_every)) return save(loop, false, err);
    bool overdue = config->checkpoint_minutes > 0 && clock_seconds() - loop->saved_at > 60 * config->checkpoint_minutes;
    return !overdue || save(loop, true, err);
}

static bool write_final(Run *run, Error *err) {
    const char *staged = pool_format(&run->paths, err, "%s/.unfinished", run->folder);
    return staged && path_remove(staged, err) && weights_export(&run->learner, staged, run->steps, err) &&
           folder_commit(staged, run->final_folder, err);
}

/* Gradients are no part of a checkpoint, so one can be taken wherever a step broke off. */
static void rescue(Loop *loop) {
    Run *run = loop->run;
    Error err;
    if (run->position.step == 0 || run->saved_step == run->position.step) return;
    (void)metrics_flush(run->metrics, &err);
    if (checkpoint_save(run->checkpoint_folder, &run->learner, run->position, false, &err))
        tell(run->job.observer, REEL_INFO, "saved %s/%" PRId64 "; the same command goes on from there",
             run->checkpoint_folder, run->position.step);
    else
        tell(run->job.observer, REEL_WARNING, "no checkpoint could be saved: %s", err.cause);
}

bool run_train(Run *run, Error *err) {
    int64_t passes = run->batches.passes_per_step;
    Loop loop = {run, feeder_new(&run->batches, run->position.step * passes, run->steps * passes, err)};
    bool ok = loop.feeder && (run->position.step > 0 || review(run, err));
    loop.saved_at = clock_seconds();
    while (ok && run->position.step < run->steps) ok = take_step(&loop, err);
    feeder_free(loop.feeder);
    profile_free(loop.profile);
    ok = ok && save(&loop, false, err) && write_final(run, err) && review(run, err) && metrics_flush(run->metrics, err);
    if (!ok) rescue(&loop);
    return ok;
}
