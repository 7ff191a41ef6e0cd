/* A learner's trained tensors, in and out of files that other tools load. */
#pragma once

#include "train/learner.h"

/* weights.safetensors, or pytorch_lora_weights.safetensors. */
const char *weights_file_name(const Learner *learner);
/* Fails if lora_metadata could not be written. */
bool weights_check_metadata(const Config *config, Error *err);

/* The LoRA; or the whole model under upstream's names, with what its file held besides. */
bool weights_write(const Learner *learner, const char *path, Error *err);
bool weights_restore(const Learner *learner, const char *path, Error *err);

/* Puts a parameter's values in the bundle under its name. They are valid until it next changes. */
bool weights_add_param(const Learner *learner, const Param *param, Bundle *tensors, Error *err);
/* Sets a parameter from the file's tensor of its name. */
bool weights_restore_param(const Learner *learner, Param *param, const TensorFile *file, Error *err);

/* Fills an empty folder with the finished result. Where there is a moving average, that is the result. */
bool weights_export(const Learner *learner, const char *folder, int64_t steps, Error *err);
