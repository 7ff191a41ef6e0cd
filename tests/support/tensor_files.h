/* Comparing and altering the tensor files that commands read and write. */
#pragma once

#include "support/program.h"

/* Each tensor of the expected file is in the actual one, within `tolerance`. */
void expect_tensors(const char *actual_path, const char *expected_path, double tolerance);
/* The same for out.safetensors in the test's folder, after a run that succeeded. */
void expect_output(Outcome outcome, const char *expected_path, double tolerance);
/* Writes `name` in the test's folder: a copy of `source` whose `tensor` is replaced, or left out if `value` is NULL. */
const char *tensor_file_with(const char *name, const char *source, const char *tensor, const Array *value);
/* The shape of one tensor in a file. */
Shape stored_shape(const char *path, const char *tensor);
/* Float32 zeros that live until the test ends. */
Array *test_zeros(Shape shape);
