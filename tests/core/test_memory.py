"""Arenas, objectives, limits, donation, remapped indices and windows."""

import re

import pytest
from support import HALF, MATRIX, ROW, bufferized, checked, example, executed, main

from bufferize import BufferizeError, Options, bufferize


def reversals(kind, size="%c16", empty="tensor.empty()", count=4, first="%a", prefix="r"):
    """A chain of tensors, each the one before reversed, so that two are live at a time. The last is `%PREFIX_last`."""
    element, lines = re.fullmatch(r"tensor<[\d?]+x(.*)>", kind)[1], []
    for n in range(count):
        previous, name = f"%{prefix}{n - 1}" if n else first, f"%{prefix}{n}" if n < count - 1 else f"%{prefix}_last"
        lines.append(f"""
            %{prefix}_empty{n} = {empty} : {kind}
            {name} = linalg.map outs(%{prefix}_empty{n} : {kind}) (%old: {element}) {{
              %i = linalg.index 0 : index
              %j = affine.apply affine_map<(i)[n] -> (n - 1 - i)>(%i)[{size}]
              %x = tensor.extract {previous}[%j] : {kind}
              linalg.yield %x : {element}
            }}""")
    return "".join(lines)


def chain(element="f32", **keywords):
    kind = f"tensor<16x{element}>"
    return main(f"""(%a: {kind}) -> {element}
        {reversals(kind, **keywords)}
        %y = tensor.extract %r_last[%c3] : {kind}
        return %y : {element}""")


def offsets(output):
    constants = dict(re.findall(r"(%\w+) = arith.constant (\d+) : index", output))
    return sorted({int(constants[name]) for name in re.findall(r"memref.view %\w+\[(%\w+)\]", output)})


def test_arena_holds_only_what_is_live_at_one_time():
    ran = checked(chain())
    assert (ran.allocations, ran.peak) == (1, 2 * ROW)
    assert ran.statistics.arena_bytes == ran.statistics.arena_live_bytes == 2 * ROW


def test_no_arena_keeps_allocations_separate():
    ran = checked(chain(), arena=False)
    assert ran.allocations > 1
    assert ran.peak == 2 * ROW
    assert "memref.view" not in ran.output


@pytest.mark.parametrize("alignment", [1, 32, 128])
def test_arena_and_its_views_are_aligned(alignment):
    output = checked(chain("i8"), alignment=alignment).output
    assert offsets(output) == [0, max(16, alignment)]
    assert f"alignment = {alignment} " in output


@pytest.mark.parametrize(("element", "size"), [("i1", 1), ("f16", 2), ("index", 8), ("complex<f32>", 8)])
def test_arena_knows_the_size_of_each_element(element, size):
    ran = checked(chain(element), alignment=1)
    assert (ran.allocations, ran.peak) == (1, 2 * 16 * size)


@pytest.mark.parametrize(
    ("element", "size"),
    [("i24", 4), ("f8E4M3FN", 1), ("bf16", 2), ("vector<4xf32>", 16), ("vector<3xf32>", 16)],
)
def test_arena_leaves_the_room_that_llvm_gives_to_elements_which_numpy_lacks(element, size):
    assert offsets(bufferized(chain(element), alignment=1).output) == [0, 16 * size]


def test_buffer_of_unknown_size_stays_outside_the_arena():
    assert "memref.view" not in bufferized(chain("vector<[4]xf32>")).output


def test_each_memory_space_has_an_arena():
    near = reversals(
        "tensor<16xf32>", empty="bufferization.alloc_tensor() {memory_space = 3 : i64}", first="%r_last", prefix="s"
    )
    source = main(f"""(%a: !v) -> f32
        {reversals("tensor<16xf32>")}{near}
        %y = tensor.extract %s_last[%c3] : !v
        return %y : f32""")
    ran = checked(source)
    assert sorted(re.findall(r"memref.alloc\(.*: (memref<.*)", ran.output)) == ["memref<128xi8, 3>", "memref<128xi8>"]


def test_arena_covers_a_loop_and_both_sides_of_a_branch():
    source = main(f"""(%w: !m, %flag: i1) -> f32
        %total = scf.for %row = %c0 to %c3 step %c1 iter_args(%sum = %f0) -> f32 {{
          %a = tensor.extract_slice %w[%row, 0] [1, 16] [1, 1] : !m to !v
          %y = scf.if %flag -> f32 {{{reversals("tensor<16xf32>")}
            %z = tensor.extract %r_last[%c3] : !v
            scf.yield %z : f32
          }} else {{{reversals("tensor<16xf32>", count=3)}
            %z = tensor.extract %r_last[%c3] : !v
            scf.yield %z : f32
          }}
          %next = arith.addf %sum, %y : f32
          scf.yield %next : f32
        }}
        return %total : f32""")
    ran = checked(source)
    assert (ran.allocations, ran.peak) == (1, 2 * ROW)


def test_dynamic_buffers_of_equal_size_are_reused():
    source = main(f"""(%a: !d) -> f32
        %n = tensor.dim %a, %c0 : !d {reversals("tensor<?xf32>", "%n", "tensor.empty(%n)", count=6)}
        %y = tensor.extract %r_last[%c3] : !d
        return %y : f32""")
    ran = checked(source, {0: "16"}, arena=False)
    assert (ran.allocations, ran.peak) == (2, 2 * ROW)


def test_dynamic_buffers_whose_sizes_may_differ_are_not_shared():
    first, second = (reversals("tensor<?xf32>", f"%n{x}", f"tensor.empty(%n{x})", 2, f"%{x}", x * 2) for x in "ab")
    source = main(f"""(%a: !d, %b: !d) -> (f32, f32)
        %na = tensor.dim %a, %c0 : !d
        %nb = tensor.dim %b, %c0 : !d {first}
        %y = tensor.extract %aa_last[%c3] : !d {second}
        %z = tensor.extract %bb_last[%c3] : !d
        return %y, %z : f32, f32""")
    assert checked(source, {0: "8", 1: "16"}).peak == 2 * ROW


@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_network_copies_at_most_its_input_and_its_arena_is_tight(name):
    figures = bufferize(example(name)).statistics
    assert figures.copied_bytes <= 3 * 16 * 16 * 4
    assert 0 < figures.arena_bytes <= 1.02 * figures.arena_live_bytes
    assert 0 < figures.peak_lower_bound <= figures.peak_bytes


# Computing the first piece in its window makes the whole result live beside the large temporary.
TRADE_OFF = main("""(%w: !m, %x: !v, %other: !m) -> tensor<17x16xf32>
    %square = arith.mulf %w, %w : !m
    %zeros = tensor.splat %f0 : !v
    %row = linalg.matvec ins(%square, %x : !m, !v) outs(%zeros : !v) -> !v
    %e = tensor.empty() : tensor<17x16xf32>
    %first = tensor.insert_slice %row into %e[0, 0] [1, 16] [1, 1] : !v into tensor<17x16xf32>
    %rest = arith.negf %other : !m
    %r = tensor.insert_slice %rest into %first[1, 0] [16, 16] [1, 1] : !m into tensor<17x16xf32>
    return %r : tensor<17x16xf32>""")


def test_objectives_trade_copies_against_the_peak():
    copies, balanced, peak = (checked(TRADE_OFF, objective=name) for name in ("copies", "balanced", "peak"))
    assert (copies.copied, copies.peak) == (0, 2 * MATRIX + ROW)
    assert (peak.copied, peak.peak) == (ROW, MATRIX + 2 * ROW)
    assert peak.peak <= balanced.peak <= copies.peak


@pytest.mark.parametrize(("limit", "copied"), [(2 * MATRIX + ROW, 0), (2 * MATRIX, ROW), (MATRIX + 2 * ROW, ROW)])
def test_memory_limit_gives_the_cheapest_plan_that_fits(limit, copied):
    ran = checked(TRADE_OFF, objective="copies", memory_limit=limit)
    assert ran.peak <= limit
    assert ran.copied == copied


def test_memory_limit_that_nothing_fits_gives_the_lowest_peak_and_a_bound():
    with pytest.raises(BufferizeError) as refusal:
        bufferize(TRADE_OFF, Options(memory_limit=MATRIX + ROW))
    limit, lowest, bound = (int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*\d", refusal.value.message))
    assert limit == MATRIX + ROW and MATRIX <= bound <= lowest == MATRIX + 2 * ROW


@pytest.mark.parametrize(
    ("mark", "donate", "allocations"),
    [
        ("", (), 2),
        ("", "all", 0),
        ("", [1], 1),
        ("", ["main:1"], 1),
        ("{tf.aliasing_output = 1 : i32}", (), 1),
        ("{jax.buffer_donor = true}", (), 1),
        ("{jax.buffer_donor = false}", (), 2),
        ("WRITABLE", (), 1),
    ],
)
def test_donated_argument_is_overwritten_and_no_other(mark, donate, allocations):
    source = main(f"""(%a: !v, %b: !h {mark}) -> (!v, !h)
        %p = arith.negf %a : !v
        %q = arith.negf %b : !h
        return %p, %q : !v, !h""")
    ran = executed(source, bufferized(source, donate=donate), donated=[1] if donate == ["main:1"] else donate)
    assert ran.allocations == allocations


def test_training_step_updates_donated_weights_and_momenta_in_place():
    kept, donated = checked(example("training_step")), checked(example("training_step"), donate="all")
    assert "memref.copy" not in donated.output and donated.copied <= 3 * 1024  # Each layer transposes its input.
    assert donated.peak <= 0.3 * kept.peak


@pytest.mark.parametrize(
    "remap",
    [
        "linalg.transpose ins(%w : !m) outs(%e : !m) permutation = [1, 0]",
        "linalg.broadcast ins(%x : !v) outs(%e : !m) dimensions = [0]",
        "linalg.broadcast ins(%x : !v) outs(%e : !m) dimensions = [1]",
    ],
)
def test_transpose_or_broadcast_that_feeds_a_structured_op_is_not_materialized(remap):
    source = main(f"""(%w: !m, %x: !v) -> !v
        %e = tensor.empty() : !m
        %remapped = {remap}
        %zeros = tensor.splat %f0 : !v
        %r = linalg.vecmat ins(%x, %remapped : !v, !m) outs(%zeros : !v) -> !v
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)
    assert not re.search(r"linalg\.(transpose|broadcast)", ran.output)


def test_growing_concats_share_a_prefix():
    source = main("""(%a: !h, %w: tensor<8x16xf32>, %u: tensor<8x24xf32>) -> tensor<32xf32>
        %zeros = tensor.splat %f0 : !h
        %p = arith.negf %a : !h
        %q = arith.mulf %p, %a : !h
        %two = tensor.concat dim(0) %p, %q : (!h, !h) -> !v
        %s = linalg.matvec ins(%w, %two : tensor<8x16xf32>, !v) outs(%zeros : !h) -> !h
        %three = tensor.concat dim(0) %p, %q, %s : (!h, !h, !h) -> tensor<24xf32>
        %t = linalg.matvec ins(%u, %three : tensor<8x24xf32>, tensor<24xf32>) outs(%zeros : !h) -> !h
        %four = tensor.concat dim(0) %p, %q, %s, %t : (!h, !h, !h, !h) -> tensor<32xf32>
        return %four : tensor<32xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 4 * HALF)


def test_pad_writes_its_border_once_and_never_copies_its_interior():
    source = main("""(%a: !m) -> tensor<20x19xf32>
        %p = arith.negf %a : !m
        %r = tensor.pad %p low[1, 0] high[3, 3] {
        ^bb0(%i: index, %j: index):
          tensor.yield %f5 : f32
        } : !m to tensor<20x19xf32>
        return %r : tensor<20x19xf32>""")
    ran = checked(source)
    filled = re.findall(r"linalg.fill .*outs\(.*memref<(\d+)x(\d+)x", ran.output)
    assert sum(int(rows) * int(columns) for rows, columns in filled) == 20 * 19 - 16 * 16
    assert (ran.copied, ran.allocations) == (0, 1)


@pytest.mark.parametrize("strategy", ["greedy", "optimal"])
def test_whole_chain_before_a_pad_runs_in_its_window(strategy):
    source = main("""(%a: !v) -> tensor<18xf32>
        %p = arith.negf %a : !v
        %q = math.absf %p : !v
        %s = arith.mulf %q, %q : !v
        %r = tensor.pad %s low[1] high[1] {
        ^bb0(%i: index):
          tensor.yield %f0 : f32
        } : !v to tensor<18xf32>
        return %r : tensor<18xf32>""")
    assert checked(source, strategy=strategy).peak == 18 * 4


@pytest.mark.parametrize("strategy", ["greedy", "optimal"])
def test_shared_fill_does_not_wait_for_its_last_update(strategy):
    steps = [f"%x{n + 1} = linalg.matvec ins(%w, %x{n} : !m, !v) outs(%zeros : !v) -> !v" for n in range(4)]
    fill = "%e = tensor.empty() : !v\n %zeros = linalg.fill ins(%f0 : f32) outs(%e : !v) -> !v"
    source = main("(%w: !m, %x0: !v) -> !v", fill, *steps, "return %x4 : !v")
    assert checked(source, strategy=strategy, arena=False).peak == 2 * ROW


@pytest.mark.parametrize("operands", ["%kept, %change", "%change, %kept"])
def test_result_stays_in_the_donated_argument_whichever_operand_that_is(operands):
    source = main(f"""(%a: !v WRITABLE, %b: !v) -> !v
        %change = arith.negf %b : !v
        %kept = math.absf %a : !v
        %r = arith.addf {operands} : !v
        return %r : !v""")
    assert "return %arg0 " in checked(source, strategy="greedy").output
