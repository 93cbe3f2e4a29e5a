"""The conversions that LLVM calls where the processor has no instruction for `f16` or `bf16`.

They belong to the compiler's runtime library, which the JIT does not have.
"""

HELPERS = """
func.func @__truncsfbf2(%x: f32) -> bf16 {
  %r = arith.truncf %x : f32 to bf16  // Which `arith-expand` spells out.
  return %r : bf16
}
func.func @__truncdfbf2(%x: f64) -> bf16 {
  %odd = func.call @__rounded_to_odd(%x) : (f64) -> f32
  %r = arith.truncf %odd : f32 to bf16
  return %r : bf16
}
func.func @__truncdfhf2(%x: f64) -> f16 {
  %odd = func.call @__rounded_to_odd(%x) : (f64) -> f32
  %r = func.call @__truncsfhf2(%odd) : (f32) -> f16
  return %r : f16
}
// An inexact result gets an odd last bit, so that rounding it further is as good as rounding once.
func.func private @__rounded_to_odd(%x: f64) -> f32 {
  %near = arith.truncf %x : f64 to f32
  %back = arith.extf %near : f32 to f64
  %size = math.absf %x : f64
  %near_size = math.absf %back : f64
  %is_above = arith.cmpf ogt, %near_size, %size : f64
  %is_inexact = arith.cmpf one, %near_size, %size : f64
  %above = arith.extui %is_above : i1 to i32
  %inexact = arith.extui %is_inexact : i1 to i32
  %bits = arith.bitcast %near : f32 to i32
  %chopped = arith.subi %bits, %above : i32
  %odd = arith.ori %chopped, %inexact : i32
  %r = arith.bitcast %odd : i32 to f32
  return %r : f32
}
func.func @__truncsfhf2(%x: f32) -> f16 {
  %c1 = arith.constant 1 : i32
  %c13 = arith.constant 13 : i32
  %c16 = arith.constant 16 : i32
  %size = math.absf %x : f32
  %bits = arith.bitcast %size : f32 to i32
  // A normal number: change the exponent's bias, and round to the nearest or even.
  %shifted = arith.shrui %bits, %c13 : i32
  %last = arith.andi %shifted, %c1 : i32
  %rebias_and_half = arith.constant 0xC8000FFF : i32
  %biased = arith.addi %bits, %rebias_and_half : i32
  %rounded = arith.addi %biased, %last : i32
  %unbounded = arith.shrui %rounded, %c13 : i32
  %infinity = arith.constant 0x7C00 : i32
  %normal = arith.minui %unbounded, %infinity : i32
  // A subnormal one: the last bit of 0.5 is worth 2^-24, so adding that rounds it.
  %half = arith.constant 0.5 : f32
  %sum = arith.addf %size, %half : f32
  %subnormal = arith.bitcast %sum : f32 to i32
  %least_normal = arith.constant 0x38800000 : f32
  %is_subnormal = arith.cmpf olt, %size, %least_normal : f32
  %number = arith.select %is_subnormal, %subnormal, %normal : i32
  %is_nan = arith.cmpf uno, %x, %x : f32
  %nan = arith.constant 0x7E00 : i32
  %unsigned = arith.select %is_nan, %nan, %number : i32
  %all = arith.bitcast %x : f32 to i32
  %top = arith.xori %all, %bits : i32
  %sign = arith.shrui %top, %c16 : i32
  %signed = arith.ori %unsigned, %sign : i32
  %low = arith.trunci %signed : i32 to i16
  %r = arith.bitcast %low : i16 to f16
  return %r : f16
}
func.func @__extendhfsf2(%x: f16) -> f32 {
  %c13 = arith.constant 13 : i32
  %low = arith.bitcast %x : f16 to i16
  %wide = arith.extsi %low : i16 to i32
  %shifted = arith.shli %wide, %c13 : i32
  %mask = arith.constant 0x8FFFE000 : i32
  %bits = arith.andi %shifted, %mask : i32
  %unscaled = arith.bitcast %bits : i32 to f32
  %two_to_112 = arith.constant 0x77800000 : f32
  %finite = arith.mulf %unscaled, %two_to_112 : f32
  %top_exponent = arith.constant 0x0F800000 : i32
  %exponent = arith.andi %bits, %top_exponent : i32
  %is_special = arith.cmpi eq, %exponent, %top_exponent : i32
  %infinity = arith.constant 0x7F800000 : i32
  %special_bits = arith.ori %bits, %infinity : i32
  %special = arith.bitcast %special_bits : i32 to f32
  %r = arith.select %is_special, %special, %finite : f32
  return %r : f32
}
"""
