/* reel prepare: fills the cache, so that training needs no encoder, and may write TFRecords. */
#include "commands/commands.h"
#include "config/sample_list.h"
#include "data/records_write.h"

bool command_prepare(const Config *config, const Observer *observer, Error *err) {
    Job job;
    Data data = {0};
    /* Training encodes these for its samples. */
    SampleList samples = {0};
    Strings prompts = {0};
    bool writes = !text_is_empty(config->tfrecords_dir);
    bool ok = job_open_encoders(&job, config, observer, err) && (!writes || records_check_output(&job, err)) &&
              sample_list_read(&job, &samples, err) && sample_list_texts(&samples, &prompts, err) &&
              data_prepare(&data, &job, &prompts, err);
    if (ok) data_describe(&data, observer, REEL_RESULT);
    ok = ok && (!writes || records_write(&data, &job, "", err));
    data_free(&data);
    strings_free(&prompts);
    sample_list_free(&samples);
    job_close(&job);
    return ok;
}
