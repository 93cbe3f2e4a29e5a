"""Rules that match and build ops: the three experiments in many spellings, and what becomes of wrong rules."""

import re

import numpy as np
import pytest
from op_programs import Program, attention, backward, chain
from support import EXAMPLES, ROOT, checked

from bufferize import BufferizeError, CheckError, Options, bufferize
from bufferize.testing import evaluate
from ir_bridge.execute import monitor

CHAIN, MASK, ONLINE = (
    EXAMPLES / "experiments" / f"{name}.egg" for name in ("matmul-chain", "relu-mask", "online-softmax")
)


def rule(premises, actions, name="mine"):
    return f'(rule ({premises}) ({actions}) :ruleset rewrites :name "{name}")'


RIGHT_FIRST = rule("(= t (Matmul (Matmul a b) c))", "(becomes t (Matmul a (Matmul b c)))")


def of_manual(name):
    page = (ROOT / "docs" / "rewrites.md").read_text(encoding="utf-8")
    return next(text for text in re.findall(r"```lisp\n(.*?)```", page, re.DOTALL) if f'"{name}"' in text)


def test_rules_of_the_manual_lower_the_peak():
    p = Program("i32")
    x = p.argument(2, 200)
    squares, zeros = p.add(f"arith.muli {x}, {x} : TYPE", (2, 200)), p.filled((2,))
    sums = p.text(
        p.add(f"linalg.reduce {{ arith.addi }} ins({p.typed(squares)}) outs({p.typed(zeros)}) dimensions = [1]", (2,))
    )
    options = {"rules": [*map(of_manual, ["my-right-first", "my-mask", "my-blocks"])], "trust": ["my-blocks"]}
    for source, peak in ((chain((16, 2, 16, 1)), 72), (backward(32, 3, "select"), 704), (sums, 640)):
        assert checked(source, **options).peak <= peak


def test_each_experiment_is_short():
    assert max(len(path.read_text().splitlines()) for path in (CHAIN, MASK, ONLINE)) <= 25


@pytest.mark.parametrize(
    ("sizes", "spelling", "elements"),
    [
        ((16, 2, 16, 1), "named", 18),
        ((16, 2, 16, None), "dense", 18),
        ((16, 1, 16, 2), "generic", 34),
        ((16, 3, 16, 3, 16, 1), "named", 19),
        ((16, 2, 16, 1), "batch", 36),
        ((16, 2, 16, 1), "narrow", 18),
        ((16, 2, 16, 1), "biased", 18),
        ((8, 8, 8, 8, None), "same", 16),
    ],
)
def test_chain_of_integer_matrices_is_multiplied_from_the_right(sizes, spelling, elements):
    assert checked(chain(sizes, spelling), rules=[CHAIN]).peak <= 4 * elements + 64 * (len(sizes) > 4)


def test_chain_of_dynamic_sizes_is_regrouped():
    source, inputs = chain(("?", "?", "?", 1), "dynamic"), {0: "8x2", 1: "2x8", 2: "8x1"}
    assert checked(source, inputs, rules=[CHAIN]).peak == 4 * 10


def test_row_times_a_product_goes_from_the_left():
    p = Program("i64")
    square = p.named("matmul", [p.argument(16, 2), p.argument(2, 16)], (16, 16))
    assert checked(p.text(p.named("vecmat", [p.argument(16), square], (16,))), rules=[CHAIN]).peak == 8 * 18


@pytest.mark.parametrize("sizes", [(16, 2, 16, 1), (4, 4, 4, 4)])
def test_regrouping_floats_is_refuted_and_needs_trust(sizes):
    source = chain(sizes, element="f32")
    assert bufferize(source, Options(rules=[CHAIN])).output == bufferize(source).output
    with pytest.raises(CheckError, match=r"rejects the plan.*your rule 'mine'"):
        bufferize(source, Options(rules=[RIGHT_FIRST]))
    bufferize(source, Options(rules=[RIGHT_FIRST], trust=["mine"]))


def test_ops_with_overflow_flags_are_no_ring():
    source = chain((16, 2, 16, 1), "generic", flags="overflow<nsw>")
    assert bufferize(source, Options(rules=[CHAIN])).output == bufferize(source).output
    flagged = '"arith.addi {overflowFlags = #arith.overflow<nsw>}"'
    adds = rule("(= t (Add (Add a b) c))", f"(becomes t (Apply2 {flagged} a (Apply2 {flagged} b c)))")
    with pytest.raises(CheckError, match="overflow<nsw>"):
        bufferize(elementwise("%s = arith.addi %a, %b; %r = arith.addi %s, %c"), Options(rules=[adds]))


def elementwise(body, rows=4):
    p = Program("i32")
    operands = [p.argument(rows, 8), p.argument(rows, 8), p.argument(8)]
    return p.text(p.generic("ij,ij,j->ij", operands, body, p.add("tensor.empty() : TYPE", (rows, 8))))


def offered(source, name, **options):
    with pytest.raises(BufferizeError, match="no rule offers") as refusal:
        bufferize(source, Options(**options, pin=[f"main/0/rewrite={name}"]))
    return re.findall(rf"main/\d+/rewrite={name}", refusal.value.hint)[:1]


def taken(source, text, name="mine"):
    """The outcome with the rule's offer, whatever that costs."""
    return checked(source, rules=[text], pin=offered(source, name, rules=[text]))


DISTRIBUTES = "%x = arith.muli %a, %c; %y = arith.muli %b, %c; %r = arith.addi %x, %y"
TRUE = [
    "(Mul (Add a b) c)",
    "(Mul c (Stored (Sub (Add (Mul a (Literal 2.0)) b) a)))",
    '(Mul (At (At (Add a b) "ji") "ji") c)',
]
FALSE = ["(Mul (Sub a b) c)", "(Add (Mul a c) b)", "(Mul (Add a b) (Add c (Literal 1.0)))"]
MISTAKES = {
    '(Apply2 "arith.adi" a b)': '"arith.adi" is no op',
    '(Apply2 "arith.addf" a b)': r"arith.addf of \(i32, i32\) is not valid",
    '(Apply1 "arith.addi" a)': "is not valid",
    '(Apply1 "arith.constant" a)': "is not valid",
    '(Apply2 "arith.addi {" a b)': "no dictionary",
    '(Add a (Cast "arith.extsi" b "i64"))': "i32 is combined with i64",
    '(Cast "arith.extsi" a "int")': '"int" is no type',
    '(Compare "ogt" a b)': "i1 where i32 belongs",
    '(Where (Compare "ogt" a b) a b)': '"ogt" does not compare i32',
    "(Where a a b)": "i32 where i1 belongs",
    '(Add a (At b "ji"))': ".*x8 and 8x.* do not agree",
    '(At a "a,b")': "no subscripts",
    '(At a "i")': "too few subscripts",
    '(Sum (At a "i(j+k)"))': "nothing gives the size",
    "(Matmul a b)": ".*x8 cannot be multiplied by .*x8",
    "(Sum a)": "shape .*, and is to replace .*x8",
    "(Reduce 3 a b)": "cannot be reduced",
    "(Add a (Running))": "outside the body",
    "(Add a (Literal 0.5))": "is no i32",
    '(Add a (Constant "one"))': "no constant",
    "(Block (Blocks a 0 4) a 0)": "outside its loop",
    '(Final (State (Blocks a 2 4) "s" a))': "no axis 2",
    '(Final (State (Blocks a 0 0) "s" a))': "cannot have 0 elements",
    '(Final (State b "s" a))': "where a loop",
    "(Blocks a 0 4)": "no tensor",
}
ROWS = {new: rows for rows, new in enumerate([*TRUE, *FALSE, *MISTAKES], 9)}
# One file, since compiling each takes long. A program's number of rows picks its rule.
FACTORED = "\n".join(
    rule(
        f"(= t (Add (Mul a c) (Mul b c))) (rank c 2) (= c (At x i)) (shape t s) (= {rows} (Extent s 0))",
        f"(becomes t {new})",
        f"r{rows}",
    )
    for new, rows in ROWS.items()
)


@pytest.mark.parametrize("new", TRUE)
def test_ring_identity_is_proved(new):
    output = taken(elementwise(DISTRIBUTES, ROWS[new]), FACTORED, f"r{ROWS[new]}").output
    assert output.index("arith.addi") < output.rindex("arith.muli")


@pytest.mark.parametrize("new", FALSE)
def test_false_identity_is_refuted(new):
    with pytest.raises(CheckError, match=f"rejects the plan.*your rule 'r{ROWS[new]}'"):
        bufferize(elementwise(DISTRIBUTES, ROWS[new]), Options(rules=[FACTORED]))


@pytest.mark.parametrize("new", MISTAKES)
def test_mistake_is_an_error_that_names_the_rule(new):
    message = f"<rules 1>:{ROWS[new] - 8}:1: error: rule 'r{ROWS[new]}' builds a wrong term: .*({MISTAKES[new]})"
    with pytest.raises(BufferizeError, match=message):
        bufferize(elementwise(DISTRIBUTES, ROWS[new]), Options(rules=[FACTORED]))


@pytest.mark.parametrize("new", ["(Matmul a (Matmul c b))", '(Matmul a (Matmul (At b "ji") c))'])
def test_wrong_order_of_square_matrices_is_refuted(new):
    with pytest.raises(CheckError, match="rule 'mine'"):
        bufferize(chain((4, 4, 4, 4)), Options(rules=[rule("(= t (Matmul (Matmul a b) c))", f"(becomes t {new})")]))


def test_op_is_matched_by_name_and_built_from_subscripts():
    premises = '(op-name t "linalg.matmul") (operand t 0 a) (operand t 1 b)'
    by_hand = rule(premises, '(becomes t (At (Sum (Mul (At a "jk") (At b "ki"))) "ji"))')
    assert "linalg.matmul" not in taken(chain((4, 3, 2), element="f32"), by_hand).output


def test_convolution_is_matched_and_built():
    p = Program()
    source = p.text(p.named("conv_1d", [p.argument(10), p.argument(3)], (8,)))
    premises = '(= t (Reduce 1 (Add (Running) (Mul (At x "(i+j)") w)) start))'
    text = rule(premises, '(becomes t (Reduce 1 (Add (Mul w (At x "(j + i)")) (Running)) start))')
    assert "conv_1d" not in taken(source, text).output


def test_file_may_declare_a_name_of_the_vocabulary_for_itself():
    own = "(constructor Sum (Term) Term) (relation rank (i64))" + rule("(= t (Sum x)) (rank 1)", "(becomes t x)")
    assert checked(elementwise(DISTRIBUTES), rules=[own]).peak == 128


@pytest.mark.parametrize("spelling", ["select", "torch", "product", "tensors", "before"])
def test_backward_pass_keeps_masks(spelling):
    activation, source = 2 * 32 * 4, backward(32, 3, spelling)
    assert checked(source, rules=[MASK]).peak <= 2 * activation + 3 * activation // 4


@pytest.mark.parametrize(
    ("lead", "keys", "spelling"),
    [
        ((1,), 512, "fused"),
        ((2,), 509, "masked"),
        ((1,), 512, "kept"),
        ((2, 2), 512, "broadcast"),
        ((2,), 512, "named"),
        ((2,), 512, "late"),
        ((2,), 512, "scaled"),
        ((2,), 512, "reciprocal"),
        ((2, 2, 1), 512, "reshaped"),
        ((), 512, "apart"),
        ((1,), "?", "fused"),
    ],
)
def test_online_softmax_holds_no_row_of_scores(lead, keys, spelling):
    source, random = attention(lead, keys, spelling), np.random.default_rng(0)
    shapes = re.findall(r"tensor<(.*?)xf32> \{", source.splitlines()[0].replace("?", "500").rpartition("->")[0])
    arguments = [random.normal(size=[*map(int, shape.split("x"))]).astype(np.float32) for shape in shapes]
    options = {"rules": [ONLINE], "trust": ["online-softmax"], "budget": 1}
    pin = offered(source, "online-softmax", **options) if keys == "?" else []  # A row of the usual size is one block.
    result = bufferize(source, Options(**options, pin=pin))
    report = monitor(result.output, arguments)
    assert not report.faults
    assert report.peak_bytes <= 512 * np.prod(lead)
    np.testing.assert_allclose(report.results[0], evaluate(source, arguments)[0], atol=1e-5)


def test_online_softmax_runs_only_under_trust():
    with pytest.raises(CheckError, match=r"rejects the plan.*your rule 'online-softmax'"):
        bufferize(attention((1,), 128), Options(rules=[ONLINE]))
