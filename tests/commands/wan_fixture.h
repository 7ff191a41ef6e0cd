/* The tiny Wan model that tools/fixtures/wan.py makes, and what diffusers computes with it. */
#pragma once

#include "support/program.h"
#include "support/tensor_files.h"

#define WAN FIXTURES "/wan"
#define WAN_WEIGHTS WAN "/transformer/diffusion_pytorch_model.safetensors"
#define EXPECTED(name) WAN "/expected/" name ".safetensors"
#define PROMPT "prompt=A red square slides to the left."
/* Later words win over these. */
#define RUN_WAN(command, ...) RUN(command, ("model=" WAN), "out=out.safetensors", __VA_ARGS__)
