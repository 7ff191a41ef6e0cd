/* A learner's trained tensors, in and out of files that other tools load. */
#pragma once

#include "train/learner.h"

/* weights.safetensors, or pytorch_lora_weights.safetensors. */
const char *weights_file_name(const Learner *learner);
/* Fails if lora_metadata could not be written. */
bool weights_check_metadata(const Config *config, Error *err);

/* The LoRA; or the whole model under upstream's names, with what its file held besides. `average` takes the moving
 * average, if there is one. The values are valid until the next update. */
bool weights_collect(const Learner *learner, bool average, Bundle *tensors, Error *err);
/* safetensors_write, which leaves no paged tensor in memory. */
bool weights_write_tensors(const Learner *learner, const Bundle *tensors, const json_t *metadata, const char *path,
                           Error *err);
/* Writes what was collected. Unless the state is paged, both may run on any thread. */
bool weights_write(const Learner *learner, const Bundle *tensors, const char *path, Error *err);
bool weights_restore(const Learner *learner, bool average, const char *path, Error *err);

/* Puts a parameter's values in the bundle under its name. They are valid until it next changes. */
bool weights_add_param(const Learner *learner, const Param *param, Bundle *tensors, Error *err);
/* Sets a parameter from the file's tensor of its name. */
bool weights_restore_param(const Learner *learner, Param *param, const TensorFile *file, Error *err);

/* Fills an empty folder with the finished result. Where there is a moving average, that is the result. */
bool weights_export(const Learner *learner, const char *folder, const char *file_name, int64_t steps, Error *err);
/* Whether that result is one file, of the family's own form. `file_name` may then name it. */
bool weights_export_is_a_file(const Learner *learner);
