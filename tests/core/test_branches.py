"""Branches, and buffers whose owner depends on the path."""

import pytest
from support import ROW, checked, main

# Each picks a new tensor or the argument %a, on %flag or %n.
CHOICES = {
    "if": "%pick = scf.if %flag -> !v { %new = arith.negf %a : !v\n scf.yield %new : !v } else { scf.yield %a : !v }",
    "select": "%new = arith.negf %a : !v\n %pick = arith.select %flag, %new, %a : !v",
    "index_switch": """%pick = scf.index_switch %n -> !v
        case 1 { %new = arith.negf %a : !v\n scf.yield %new : !v }
        case 7 { %other = math.absf %a : !v\n scf.yield %other : !v }
        default { scf.yield %a : !v }""",
    "affine.if": """%pick = affine.if affine_set<()[n] : (n - 1 >= 0)>()[%n] -> !v {
          %new = arith.negf %a : !v\n affine.yield %new : !v
        } else { affine.yield %a : !v }""",
    "execute_region": """%pick = scf.execute_region -> !v {
          cf.cond_br %flag, ^compute, ^keep
        ^compute:
          %new = arith.negf %a : !v\n scf.yield %new : !v
        ^keep:
          scf.yield %a : !v
        }""",
    "cf": """cf.cond_br %flag, ^compute, ^join(%a : !v)
        ^compute:
          %new = arith.negf %a : !v\n cf.br ^join(%new : !v)
        ^join(%pick: !v):""",
    "cf.switch": """%case = arith.index_cast %n : index to i32
          cf.switch %case : i32, [default: ^join(%a : !v), 1: ^compute]
        ^compute:
          %new = arith.negf %a : !v\n cf.br ^join(%new : !v)
        ^join(%pick: !v):""",
}
ENDINGS = {
    "read": ("f32", "%x = tensor.extract %pick[%c4] : !v\n return %x : f32"),
    "returned": ("!v", "return %pick : !v"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("choice", CHOICES)
def test_buffer_that_only_one_path_allocates_is_freed_on_that_path(choice, ending):
    kind, end = ENDINGS[ending]
    source = main(f"(%flag: i1, %n: index, %a: !v READ_ONLY) -> {kind}", f"{CHOICES[choice]}\n{end}")
    for path in "01":
        ran = checked(source, {0: path, 1: path})
        assert ran.copied == 0
        assert ran.allocations <= 1


def test_pick_is_read_before_one_of_its_candidates_is_overwritten():
    source = main("""(%flag: i1, %a: !v, %b: !v WRITABLE) -> (f32, !v)
        %pick = arith.select %flag, %a, %b : !v
        %cleared = linalg.fill ins(%f0 : f32) outs(%b : !v) -> !v
        %x = tensor.extract %pick[%c11] : !v
        return %x, %cleared : f32, !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_update_of_a_new_or_a_read_only_tensor_needs_one_buffer():
    source = main("""(%flag: i1, %a: !v READ_ONLY, %b: !v) -> !v
        %pick = scf.if %flag -> !v {
          scf.yield %a : !v
        } else {
          %new = arith.subf %b, %a : !v
          scf.yield %new : !v
        }
        %r = linalg.mul ins(%pick, %b : !v, !v) outs(%pick : !v) -> !v
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_branches_that_exclude_each_other_do_not_conflict():
    source = main("""(%flag: i1, %a: !v WRITABLE) -> !v
        %r = scf.if %flag -> !v {
          %p = tensor.insert %f1 into %a[%c0] : !v
          scf.yield %p : !v
        } else {
          %x = tensor.extract %a[%c0] : !v
          %q = tensor.insert %x into %a[%c1] : !v
          scf.yield %q : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_branches_may_yield_different_layouts():
    source = main("""(%flag: i1, %a: !m, %b: !v) -> f32
        %pick = scf.if %flag -> !v {
          %column = tensor.extract_slice %a[0, 3] [16, 1] [1, 1] : !m to !v
          scf.yield %column : !v
        } else {
          scf.yield %b : !v
        }
        %x = tensor.extract %pick[%c6] : !v
        return %x : f32""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_function_with_two_returns_frees_what_each_leaves_behind():
    source = main("""(%flag: i1, %a: !v) -> !v
        %p = arith.negf %a : !v
        %q = arith.mulf %p, %a : !v
        cf.cond_br %flag, ^first, ^second
      ^first:
        return %p : !v
      ^second:
        return %q : !v""")
    ran = checked(source)
    assert ran.copied == 0


def test_assuming_region_hands_on_its_buffer():
    source = main("""(%a: !v WRITABLE) -> !v
        %witness = shape.const_witness true
        %r = shape.assuming %witness -> !v {
          %p = tensor.insert %f1 into %a[%c0] : !v
          shape.assuming_yield %p : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)
