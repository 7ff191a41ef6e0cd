#include "commands/commands.h"
#include "train/run.h"

bool command_train(const Config *config, const Observer *observer, Error *err) {
    Run run;
    bool ok = run_open(&run, config, observer, err) && run_train(&run, err);
    if (ok) tell(observer, REEL_RESULT, "%s", mirror_final(run.mirror, run.final_folder));
    run_close(&run);
    return ok;
}
