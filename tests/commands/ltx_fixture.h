/* The tiny LTX-Video model that tools/fixtures/ltx.py makes, and what diffusers computes with it. */
#pragma once

#include "support/program.h"
#include "support/tensor_files.h"

#define LTX FIXTURES "/ltx"
#define EXPECTED(name) LTX "/expected/" name ".safetensors"
#define PROMPT "prompt=A red square slides to the left."
/* Later words win over these. */
#define RUN_LTX(command, ...) RUN(command, ("model=" LTX), "out=out.safetensors", __VA_ARGS__)
