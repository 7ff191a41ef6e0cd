#include "models/wan/wan.h"

const Family *const families[] = {&wan_family, NULL};
