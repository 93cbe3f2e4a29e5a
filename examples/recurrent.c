// Calls examples/recurrent.mlir three times, with more rows each time. docs/c.md says how to build it.
#include <stdio.h>

#include "step.h"

static _Alignas(STEP_WORKSPACE_ALIGNMENT) char workspace[STEP_WORKSPACE_SIZE];
static float x[STEP_ARG0_MAX_ELEMENTS], w[STEP_ARG1_ELEMENTS], state[STEP_ARG2_ELEMENTS], y[STEP_OUT0_MAX_ELEMENTS];

int main(void) {
  for (int i = 0; i < STEP_ARG0_MAX_ELEMENTS; i++) x[i] = (i % 7 - 3) / 4.0f;
  for (int i = 0; i < STEP_ARG1_ELEMENTS; i++) w[i] = (i % 5 - 2) / 8.0f;

  for (int rows = 2; rows <= STEP_ARG0_DIM0_MAX; rows *= 4) {
    if (step_run(x, rows, w, state, y, workspace) != 0) return 1;
    printf("%g %g %g %g\n", state[0], state[1], state[2], state[3]);
  }
}
