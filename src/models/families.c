#include "models/ltx/ltx.h"
#include "models/vdm/vdm.h"
#include "models/wan/wan.h"

const Family *const families[] = {&wan_family, &ltx_family, &vdm_family, &vid2vid_family, NULL};
