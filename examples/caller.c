// Calls examples/two_layers.mlir, bufferized with --results-to-out-params --workspace-arg. Nothing is allocated.
// WORKSPACE_SIZE is the function's attribute bufferize.workspace_size.
#include <stdint.h>
#include <stdio.h>

typedef struct { float *allocated, *aligned; intptr_t offset, sizes[2], strides[2]; } Matrix;
typedef struct { char *allocated, *aligned; intptr_t offset, size, stride; } Bytes;

void _mlir_ciface_two_layers(Matrix *input, Matrix *first, Matrix *second, Matrix *result, Bytes *workspace);

static Matrix matrix(float *elements, intptr_t rows, intptr_t columns) {
  return (Matrix){elements, elements, 0, {rows, columns}, {columns, 1}};
}

int main(void) {
  static _Alignas(64) char scratch[WORKSPACE_SIZE];
  float x[2 * 4], v[4 * 8], w[8 * 3], y[2 * 3];
  for (int i = 0; i < 2 * 4; i++) x[i] = i - 3;
  for (int i = 0; i < 4 * 8; i++) v[i] = i % 5 - 2;
  for (int i = 0; i < 8 * 3; i++) w[i] = i % 4;

  Matrix input = matrix(x, 2, 4), first = matrix(v, 4, 8), second = matrix(w, 8, 3), result = matrix(y, 2, 3);
  Bytes workspace = {scratch, scratch, 0, WORKSPACE_SIZE, 1};
  _mlir_ciface_two_layers(&input, &first, &second, &result, &workspace);

  for (int i = 0; i < 2 * 3; i++) printf("%g ", y[i]);
  printf("\n");
}
