"""Calls of private, recursive, nested and external functions."""

import re
from dataclasses import replace

import pytest
from support import ROW, bufferized, checked, executed, function, main, spelled_out

ACCUMULATE = function("""private @accumulate(%w: !m, %x: !v, %sum: !v) -> !v
    %r = linalg.matvec ins(%w, %x : !m, !v) outs(%sum : !v) -> !v
    return %r : !v""")
CALL_THRICE = main("""(%w: !m, %x: !v, %start: !v WRITABLE) -> (!v, !v, !v)
    %p = call @accumulate(%w, %x, %start) : (!m, !v, !v) -> !v
    %q = call @accumulate(%w, %p, %start) : (!m, !v, !v) -> !v
    %r = call @accumulate(%w, %q, %start) : (!m, !v, !v) -> !v
    return %p, %q, %r : !v, !v, !v""")


def test_last_call_that_writes_a_tensor_needs_no_copy():
    ran = checked(ACCUMULATE + CALL_THRICE)
    assert (ran.copied, ran.peak) == (2 * ROW, 2 * ROW)


def test_one_tensor_as_two_arguments_of_a_callee_that_writes_one():
    caller = main("""(%w: !m, %x: !v WRITABLE) -> !v
        %r = call @accumulate(%w, %x, %x) : (!m, !v, !v) -> !v
        return %r : !v""")
    assert checked(ACCUMULATE + caller).copied == ROW


def test_aliasing_results_are_read_before_they_are_updated():
    callee = function("""private @twice(%a: !v) -> (!v, f32, !v)
        %r = arith.mulf %a, %a : !v
        return %r, %f1, %r : !v, f32, !v""")
    source = callee + main("""(%a: !v) -> (!v, f32)
        %p, %one, %q = call @twice(%a) : (!v) -> (!v, f32, !v)
        %updated = tensor.insert %one into %q[%c2] : !v
        %x = tensor.extract %p[%c2] : !v
        return %updated, %x : !v, f32""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_constant_that_a_callee_returns_is_copied_once_to_be_updated():
    callee = function("""private @primes() -> tensor<4xi32>
        %table = arith.constant dense<[2, 3, 5, 7]> : tensor<4xi32>
        return %table : tensor<4xi32>""")
    source = callee + main("""(%x: i32) -> (tensor<4xi32>, tensor<4xi32>)
        %p = call @primes() : () -> tensor<4xi32>
        %updated = tensor.insert %x into %p[%c3] : tensor<4xi32>
        %q = call @primes() : () -> tensor<4xi32>
        return %updated, %q : tensor<4xi32>, tensor<4xi32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (16, 16)


def test_mutual_recursion_works_in_the_callers_buffer():
    def level(name, other, op):
        return function(f"""private @{name}(%n: index, %t: !v, %table: !v) -> !v
            %done = arith.cmpi eq, %n, %c0 : index
            %r = scf.if %done -> !v {{
              scf.yield %t : !v
            }} else {{
              %m = arith.subi %n, %c1 : index
              %down = linalg.{op} ins(%t, %table : !v, !v) outs(%t : !v) -> !v
              %deep = func.call @{other}(%m, %down, %table) : (index, !v, !v) -> !v
              %up = linalg.max ins(%deep, %table : !v, !v) outs(%deep : !v) -> !v
              scf.yield %up : !v
            }}
            return %r : !v""")

    caller = main("""(%a: !v WRITABLE, %table: !v READ_ONLY) -> !v
        %r = call @even(%c5, %a, %table) : (index, !v, !v) -> !v
        return %r : !v""")
    ran = checked(level("even", "odd", "add") + level("odd", "even", "mul") + caller)
    assert (ran.copied, ran.peak) == (0, 0)


def test_private_function_takes_a_strided_view():
    callee = function("private @corner(%x: !v) -> f32", "%r = tensor.extract %x[%c15] : !v\n return %r : f32")
    source = callee + main("""(%a: !m) -> f32
        %column = tensor.extract_slice %a[0, 15] [16, 1] [1, 1] : !m to !v
        %r = call @corner(%column) : (!v) -> f32
        return %r : f32""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_private_function_that_nothing_calls_is_bufferized():
    result = bufferized(ACCUMULATE)
    assert "func.func private @accumulate" in result.output
    made_public = replace(result, output=result.output.replace("private ", ""))
    assert executed(ACCUMULATE.replace("private ", ""), made_public).copied == 0


def test_nested_modules_have_symbols_of_their_own():
    reader = function("private @accumulate(%w: !m, %x: !v, %sum: !v) -> !v", "return %sum : !v")
    sources = {"writes": ACCUMULATE + CALL_THRICE, "reads": reader + CALL_THRICE}
    result = bufferized("".join(f"module @{name} {{\n{source}}}\n" for name, source in sources.items()))
    inner = dict(re.findall(r"^  module @(\w+) {\n(.*?)^  }", result.output, re.S | re.M))
    copied = {name: executed(source, replace(result, output=inner[name])).copied for name, source in sources.items()}
    assert copied == {"writes": 2 * ROW, "reads": 0}


def with_external(caller, access, does_write):
    """Run a caller of `@external`, which returns its argument's first element and may then overwrite it."""
    mark = f' {{bufferization.access = "{access}"}}' if access else ""
    result = bufferized(spelled_out(f"func.func private @external(!v{mark}) -> f32\n") + caller)
    store = "memref.store %f99, %a[%c0] : memref<16xf32>" if does_write else ""
    on_buffers = function(f"""private @external(%a: memref<16xf32>) -> f32
        %x = memref.load %a[%c0] : memref<16xf32>
        {store}
        return %x : f32""")
    on_tensors = function("private @external(%a: !v) -> f32", "%x = tensor.extract %a[%c0] : !v\n return %x : f32")
    linked, count = re.subn(r"func.func private @external\(memref<16xf32>.*\n", on_buffers, result.output)
    assert count == 1
    return executed(on_tensors + caller, replace(result, output=linked), donated="unmarked")


@pytest.mark.parametrize(("access", "does_write"), [(None, True), ("read-write", True), ("read", False)])
def test_tensor_survives_an_external_function_that_may_write_it(access, does_write):
    caller = main("""(%a: !v WRITABLE) -> (f32, f32)
        %x = call @external(%a) : (!v) -> f32
        %y = call @external(%a) : (!v) -> f32
        return %x, %y : f32, f32""")
    assert with_external(caller, access, does_write).copied == ROW * does_write


@pytest.mark.parametrize("operand", ["%a", "%table", "%column"])
def test_external_function_gets_a_copy_of_what_it_may_not_write_or_cannot_address(operand):
    caller = main(f"""(%a: !v READ_ONLY, %m: !m WRITABLE) -> f32
        %table = arith.constant dense<{[float(n) for n in range(16)]}> : !v
        %column = tensor.extract_slice %m[0, 1] [16, 1] [1, 1] : !m to !v
        %x = call @external({operand}) : (!v) -> f32
        return %x : f32""")
    assert with_external(caller, None, does_write=True).copied == ROW


def test_external_calls_keep_their_order():
    source = spelled_out(
        'func.func private @first(!v)\nfunc.func private @second(!v {bufferization.access = "read"})\n'
    )
    source += main("(%a: !v WRITABLE)", "call @first(%a) : (!v) -> ()\n call @second(%a) : (!v) -> ()\n return")
    assert re.findall(r"memref.copy|call @\w+", bufferized(source).output) == [
        "memref.copy",
        "call @first",
        "call @second",
    ]
