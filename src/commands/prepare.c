/* reel prepare: fills the cache, so that training needs no encoder, and may write TFRecords. */
#include "commands/commands.h"
#include "data/records_write.h"

bool command_prepare(const Config *config, const Observer *observer, Error *err) {
    Job job;
    Data data = {0};
    /* Training encodes these for its samples. */
    Strings prompts = {0};
    bool writes = !text_is_empty(config->tfrecords_dir);
    bool ok = job_open_encoders(&job, config, observer, err) && (!writes || records_check_output(&job, err)) &&
              (text_is_empty(config->prompt) ||
               (strings_push(&prompts, config->prompt, err) && strings_push(&prompts, config->negative_prompt, err))) &&
              data_prepare(&data, &job, &prompts, err);
    if (ok) data_describe(&data, observer, REEL_RESULT);
    ok = ok && (!writes || records_write(&data, &job, "", err));
    data_free(&data);
    strings_free(&prompts);
    job_close(&job);
    return ok;
}
