#include <math.h>

#include "model.h"

static _Alignas(MODEL_WORKSPACE_ALIGNMENT) char workspace[MODEL_WORKSPACE_SIZE];
static int8_t input[MODEL_ARG0_ELEMENTS], output[MODEL_OUT0_ELEMENTS];

/* The likeliest class, and its probability. */
int classify(const float *features, float *probability) {
  for (int i = 0; i < MODEL_ARG0_ELEMENTS; i++) {
    long step = lroundf(features[i] / MODEL_ARG0_SCALE) + MODEL_ARG0_ZERO_POINT;
    input[i] = (int8_t)(step < -128 ? -128 : step > 127 ? 127 : step);
  }
  if (model_run(input, output, workspace) != 0) return -1;
  int best = 0;
  for (int i = 1; i < MODEL_OUT0_ELEMENTS; i++)
    if (output[i] > output[best]) best = i;
  *probability = (float)(output[best] - MODEL_OUT0_ZERO_POINT) * MODEL_OUT0_SCALE;
  return best;
}
