// A recurrence over the last two states. The new state takes the oldest one's place, so the loop swaps.
// Written by benchmarks/write_examples.py.
func.func @main(%first: tensor<256xf32>, %second: tensor<256xf32>, %gain: tensor<256xf32>) -> tensor<256xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = arith.constant 10 : index
  %last:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%before = %first, %now = %second) -> (tensor<256xf32>, tensor<256xf32>) {
    %next = linalg.map ins(%now, %gain, %before : tensor<256xf32>, tensor<256xf32>, tensor<256xf32>) outs(%before : tensor<256xf32>)
      (%x: f32, %g: f32, %old: f32, %out: f32) {
        %0 = arith.mulf %x, %g : f32
        %1 = arith.subf %0, %old : f32
        linalg.yield %1 : f32
      }
    scf.yield %now, %next : tensor<256xf32>, tensor<256xf32>
  }
  return %last#1 : tensor<256xf32>
}
