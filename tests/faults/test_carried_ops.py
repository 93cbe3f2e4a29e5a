"""Whatever is not bufferized comes out as it went in."""

import re

import pytest

from bufferize import Options, bufferize
from ir_bridge.mlir.bindings import ir, new_context, walk
from ir_bridge.mlir.parse import parse

ARGUMENTS = """%i: i32, %n: index, %f: f32, %z: complex<f32>, %c: i1, %p: !llvm.ptr, %q: !ptr.ptr<#ptr.generic_space>,
    %qs: vector<4x!ptr.ptr<#ptr.generic_space>>, %m: memref<8xf32>, %v: vector<4xf32>, %k: vector<4xi1>,
    %w: vector<16xf32>, %b: vector<16xi8>, %a: vector<4xi32>, %sb: vector<[16]xi8>, %sa: vector<[4]xi32>,
    %g: memref<8xf32, 1>, %s: memref<8xf32, 3>, %h: !transform.any_op, %o: !pdl.operation, %sv: !smt.bv<8>"""
PTR = "!ptr.ptr<#ptr.generic_space>"
CARRIED = {
    "acc": '%0 = acc.copyin varPtr(%m : memref<8xf32>) -> memref<8xf32> {implicit = true, name = "m"}',
    "affine": """%0 = affine.linearize_index disjoint [%n, %n] by (4, 8) : index
        %1 = affine.linearize_index [%n, %n] by (4, 8) : index
        %2 = affine.load %m[symbol(%n)] {alignment = 8 : i64} : memref<8xf32>""",
    "amdgpu": "%0 = amdgpu.raw_buffer_load {boundsCheck = false, indexOffset = 1 : i32} %m[%i] : memref<8xf32>, i32 -> f32",
    "arith": """%0 = arith.addi %n, %n overflow<nsw, nuw> : index
        %1 = arith.mulf %f, %f fastmath<nnan> : f32
        %2 = arith.truncf %f toward_zero : f32 to f16
        %3 = arith.divsi %i, %i exact : i32""",
    "arm_neon": "%0 = arm_neon.intr.sdot %a, %b, %b : vector<16xi8>, vector<16xi8> to vector<4xi32>",
    "arm_sme": "%0 = arm_sme.streaming_vl <word>",
    "arm_sve": "%0 = arm_sve.sdot %sa, %sb, %sb : vector<[16]xi8> to vector<[4]xi32>",
    "async": "%0 = async.execute { async.yield }\n async.await %0 : !async.token",
    "bufferization": "%0 = bufferization.clone %m : memref<8xf32> to memref<8xf32>",
    "builtin": "%0 = builtin.unrealized_conversion_cast %i : i32 to ui32 {note}",
    "cf": 'cf.assert %c, "it holds"',
    "complex": "%0 = complex.mul %z, %z fastmath<contract> : complex<f32>",
    "dlti": "%0 = arith.addi %i, %i {spec = #dlti.dl_spec<index = 32 : i64>} : i32",
    "emitc": '%0 = emitc.call_opaque "f"(%i) {args = [0 : index, 7 : i32]} : (i32) -> i32',
    "func": "%0 = func.call @outside(%i) {no_inline} : (i32) -> i32",
    "gpu": "%0 = gpu.thread_id x upper_bound 32",
    "index": "%0 = index.cmp ult(%n, %n)",
    "irdl": "builtin.module { irdl.dialect @own { irdl.type @number } }",
    "linalg": "linalg.fill {note} ins(%f : f32) outs(%m : memref<8xf32>)",
    "llvm": """%0 = llvm.add %i, %i overflow<nsw> : i32
        %1 = llvm.add %i, %i : i32
        %2 = llvm.sub %i, %0 overflow<nuw> : i32
        %3 = llvm.mul %i, %1 overflow<nsw, nuw> : i32
        %4 = llvm.shl %i, %i overflow<nuw> : i32
        %5 = llvm.trunc %i overflow<nsw> : i32 to i8
        %6 = llvm.getelementptr inbounds %p[%0] : (!llvm.ptr, i32) -> !llvm.ptr, i32
        %7 = llvm.load volatile %6 atomic acquire {alignment = 4 : i64} : !llvm.ptr -> i32
        %8 = llvm.or disjoint %i, %7 : i32""",
    "math": "%0 = math.exp %f fastmath<afn> : f32",
    "memref": """%0 = memref.load %m[%n] {alignment = 16 : i64, nontemporal = true} : memref<8xf32>
        %1 = memref.atomic_rmw addf %f, %m[%n] : (f32, memref<8xf32>) -> f32""",
    "ml_program": "%0 = ml_program.token",
    "mpi": "%0 = mpi.init : !mpi.retval",
    "nvgpu": "%0 = nvgpu.device_async_copy %g[%n], %s[%n], 4 {bypassL1} : memref<8xf32, 1> to memref<8xf32, 3>",
    "nvvm": "%0 = nvvm.read.ptx.sreg.tid.x range <i32, 0, 32> : i32",
    "omp": "omp.parallel proc_bind(close) { %0 = llvm.add %i, %i overflow<nsw> : i32\n omp.terminator }",
    "pdl": 'pdl.pattern : benefit(3) { %0 = pdl.operation\n pdl.rewrite %0 with "name" }',
    "pdl_interp": '%0 = pdl_interp.get_attribute "name" of %o',
    "ptr": f"""%0 = ptr.load volatile %q : {PTR} -> f32
        %1 = ptr.load %q atomic syncscope("agent") acquire alignment = 4 : {PTR} -> f32
        %2 = ptr.load %q invariant nontemporal : {PTR} -> f32
        ptr.store volatile %0, %q atomic release alignment = 8 : f32, {PTR}
        %3 = ptr.ptr_add inbounds %q, %n : {PTR}, index
        %4 = ptr.ptr_diff nsw %q, %3 : {PTR} -> i64
        %5 = ptr.gather %qs, %k, %v alignment = 8 : vector<4x{PTR}> -> vector<4xf32>
        ptr.scatter %v, %qs, %k alignment = 8 : vector<4xf32>, vector<4x{PTR}>
        %6 = ptr.masked_load %q, %k, %v alignment = 16 : {PTR} -> vector<4xf32>
        ptr.masked_store %v, %q, %k alignment = 16 : vector<4xf32>, {PTR}""",
    "quant": "%0 = quant.qcast %f : f32 to !quant.uniform<i8:f32, 0.5:3>",
    "rocdl": "%0 = rocdl.workitem.id.x range <i32, 0, 64> : i32",
    "scf": "scf.for unsigned %j = %i to %i step %i : i32 { llvm.store volatile %j, %p : i32, !llvm.ptr } {note}",
    "shape": "%0 = shape.const_size 3",
    "shard": "%0 = shard.process_linear_index on @grid : index",
    "smt": "%0 = smt.bv.cmp slt %sv, %sv : !smt.bv<8>",
    "sparse_tensor": "%0 = sparse_tensor.has_runtime_library",
    "spirv": "%0 = spirv.IAdd %i, %i {no_signed_wrap} : i32",
    "transform": "%0 = transform.get_parent_op %h {deduplicate} : (!transform.any_op) -> !transform.any_op",
    "ub": "%0 = ub.poison : f32",
    "vcix": '%0 = "vcix.v.iv"(%sa) <{imm = 5 : i32, opcode = 3 : i32}> : (vector<[4]xi32>) -> vector<[4]xi32>',
    "vector": """%0 = vector.load %m[%n] {alignment = 16 : i64, nontemporal = true} : memref<8xf32>, vector<4xf32>
        %1 = vector.reduction <add>, %0 fastmath<reassoc> : vector<4xf32> into f32""",
    "wasmssa": "%0 = wasmssa.add %i %i : i32",
    "x86": '%0 = "x86.avx512.mask.rndscale"(%w, %i, %w, %lanes, %i) : (vector<16xf32>, i32, vector<16xf32>, i16, i32) -> vector<16xf32>',
    "xegpu": "xegpu.alloc_nbarrier 8",
    "xevm": "%0 = xevm.local_id.x range <i32, 0, 32> : i32",
}
AROUND = {
    "function": "{}\n %r = tensor.insert %f into %t[%n] : tensor<8xf32>",
    "loop": """%r = scf.for %at = %n to %n step %n iter_args(%u = %t) -> tensor<8xf32> {{
        {}\n %x = tensor.insert %f into %u[%at] : tensor<8xf32>\n scf.yield %x : tensor<8xf32> }}""",
}


def program(ops, around):
    return f"""module {{
    shard.grid @grid(shape = 2)
    func.func private @outside(i32) -> i32
    func.func @main(%t: tensor<8xf32>, %lanes: i16, {ARGUMENTS}) -> tensor<8xf32> {{
        {around.format(ops)}
        return %r : tensor<8xf32>
    }} }}"""


def generic_forms(text):
    lines = parse(text, "program").operation.get_asm(print_generic_op_form=True).splitlines()
    return [re.sub(r"%\w+", "%", line).strip() for line in lines]


def test_every_bundled_dialect_has_a_sample():
    with pytest.raises(ir.MLIRError) as error:
        ir.Module.parse("none.such", new_context())
    bundled = re.search(r"Available dialects: (.*?) ;", str(error.value))[1].split(", ")
    assert set(bundled) - set(CARRIED) == {"tensor", "tosa"}  # Those two are always lowered.


def with_all_results_used(source):
    module = parse(source, "program")
    for op in walk(module):
        if len(op.results) and "tensor<" not in str(op.results[0].type) and not op.name.startswith("pdl."):
            ir.Operation.create("test.use", [], list(op.results), loc=op.location, ip=ir.InsertionPoint.after(op))
    return str(module)


@pytest.mark.parametrize("around", AROUND)
def test_ops_without_tensors_come_out_as_they_went_in(around):
    ops = "\n".join(re.sub(r"%(\d)", rf"%{dialect}\1", text) for dialect, text in CARRIED.items())
    source = with_all_results_used(program(ops, AROUND[around]))
    others = {*generic_forms(program("", AROUND[around])), '"scf.yield"() : () -> ()'}
    carried = [line for line in generic_forms(source) if line not in others]
    assert len(carried) > len(CARRIED)
    assert [line for line in generic_forms(bufferize(source).output) if line in carried] == carried


def test_an_op_that_stays_on_tensors_keeps_its_properties():
    pointers = f"tensor<4x{PTR}>"
    source = f"""func.func @main(%p: {pointers}, %o: tensor<4xi32>) -> {pointers} {{
        %r = ptr.ptr_add inbounds %p, %o : {pointers}, tensor<4xi32>
        return %r : {pointers} }}"""
    assert "ptr.ptr_add inbounds" in bufferize(source, Options(allow_unknown_ops=True)).output


def test_a_module_whose_context_allows_no_unregistered_op():
    source = program(CARRIED["llvm"], AROUND["loop"])
    assert "overflow<nsw, nuw>" in str(bufferize(ir.Module.parse(source, new_context())).output)


def test_a_task_may_use_a_tensor_whose_op_stays_on_tensors():
    source = """func.func @main(%n: index) -> f32 {
      %t = arith.constant dense<1.0> : tensor<2xf32>
      %token, %value = async.execute -> !async.value<f32> {
        %x = tensor.extract %t[%n] : tensor<2xf32>
        async.yield %x : f32
      }
      %r = async.await %value : !async.value<f32>
      return %r : f32
    }"""
    output = bufferize(source, Options(dialects=["func", "tensor", "async"])).output
    assert output.index("to_buffer") < output.index("memref.load") < output.index("async.await")
