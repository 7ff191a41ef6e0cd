/* A denoiser with its optimizer: what takes a training step. `train`, `bench` and `plan` all go through it. */
#pragma once

#include "train/feeder.h"
#include "train/optimizer.h"

typedef struct Learner {
    const Job *job;
    Network *network;
    Optimizer optimizer;
    int64_t parameter_count; /* of the model, without a LoRA */
    Bundle results;
} Learner;

typedef struct StepReport {
    double loss, rate;
    GradientReport gradient;
    enum { STEP_TAKEN, STEP_OVERFLOWED, STEP_NOT_FINITE } outcome; /* only the first changes the weights */
    int64_t flops;
    double start, end, waited; /* on clock_seconds' scale; seconds spent waiting for data */
} StepReport;

/* Opens the weights and checks them against the model, but loads none. Call learner_close whatever it returns. */
bool learner_open(Learner *learner, const Batches *batches, Error *err);
void learner_close(Learner *learner);
/* Loads the weights, and takes all the memory that the largest pass needs. */
bool learner_prepare(Learner *learner, const Batches *batches, Error *err);
/* The largest pass as a program with no parameter loaded, for program_free. */
Program *learner_plan(const Learner *learner, const Batches *batches, Error *err);

/* A step is these two in turn. The first runs its passes, and changes nothing but the gradients. The second updates at
 * the report's rate; a loss or gradient that is not finite is reported, and leaves the weights and moments alone. */
bool learner_begin_step(Learner *learner, Feeder *feeder, int64_t passes, StepReport *report, Error *err);
bool learner_finish_step(Learner *learner, int64_t passes, int64_t step, StepReport *report, Error *err);

/* One pass: it adds its loss and FLOPs to the report, and its gradients to the optimizer's. */
bool learner_pass(Learner *learner, Bundle *feeds, StepReport *report, Error *err);
