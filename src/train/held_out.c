#include "train/loss.h"
#include "train/run.h"

bool run_held_out_loss(Run *run, double *loss, Error *err) {
    const Config *config = run->job.config;
    const Ints *timesteps = &config->timesteps_list;
    int64_t held = dataset_count(run->data.held_out), used = MIN(held, config->eval_max_number_of_samples_in_bucket);
    int64_t total = used * timesteps->count;
    Pass pass = {0};
    Bundle *results = &run->learner.results;
    bool ok = true;
    *loss = 0;
    for (int64_t i = 0; ok && i < total; i++) {
        /* Samples are in the order of their buckets, so a part of them is spread over all. */
        int64_t sample = i / timesteps->count * held / used;
        ok = may_go_on(run->job.observer, err) &&
             batches_make_held_out(&run->batches, run->data.held_out, sample, timesteps->items[i % timesteps->count],
                                   &pass, err) &&
             network_run(run->learner.network, loss_recipe(run->job.model), &pass.feeds, results, err);
        if (ok) *loss += *(const float *)bundle_find(results, "loss")->data / (double)total;
        if (ok) tell_progress(run->job.observer, "held-out loss", i + 1, total, "");
    }
    pass_free(&pass);
    return ok;
}
