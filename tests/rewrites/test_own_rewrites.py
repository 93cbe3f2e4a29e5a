"""Rewrites that users write: the manual's experiments, and what becomes of wrong ones."""

import re

import pytest
from support import MATRIX, ROOT, ROW, checked, main

from bufferize import BufferizeError, CheckError, Options, bufferize
from bufferize.cli import main as command
from bufferize.research import explain

MANUAL = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("rules.md", "rewrites.md"))
RULES = {re.search(r':name "(.*)"', text)[1]: text for text in re.findall(r"```lisp\n(.*?)```", MANUAL, re.DOTALL)}
INPUTS = "(writes op h r) (reads op v) (tensor v k) (tensor h k) (named v) (computed v)"
CUBE = "tensor<2x2x2xf32>"
TEMPORARY = main("""(%w: !m, %x: !v) -> !v
    %zeros = tensor.splat %f0 : !v
    %y = linalg.matvec ins(%w, %x : !m, !v) outs(%zeros : !v) -> !v
    %z = linalg.matvec ins(%w, %y : !m, !v) outs(%zeros : !v) -> !v
    return %z : !v""")
SLICED = main("""(%x: !m) -> !v
    %a = arith.negf %x : !m
    %r = tensor.extract_slice %a[3, 0] [1, 16] [1, 1] : !m to !v
    return %r : !v""")


def transposes(first, second):
    return main(f"""(%x: {CUBE}) -> {CUBE}
        %e = tensor.empty() : {CUBE}
        %t = linalg.transpose ins(%x : {CUBE}) outs(%e : {CUBE}) permutation = {first}
        %u = linalg.transpose ins(%t : {CUBE}) outs(%e : {CUBE}) permutation = {second}
        return %u : {CUBE}""")


def rule(premises, actions, ruleset="rewrites"):
    return f'(rule ({premises}) ({actions}) :ruleset {ruleset} :name "mine")'


def test_each_rule_of_the_manual_is_short():
    assert max(len(text.splitlines()) for text in RULES.values()) <= 15


def test_recomputing_at_the_late_use_lowers_the_peak():
    source = main("""(%x: !m READ_ONLY, %w: !m READ_ONLY) -> !m
        %zeros = tensor.splat %f0 : !m
        %a = arith.negf %x : !m
        %b = linalg.matmul ins(%a, %w : !m, !m) outs(%zeros : !m) -> !m
        %c = linalg.matmul ins(%b, %w : !m, !m) outs(%zeros : !m) -> !m
        %d = arith.addf %a, %c : !m
        return %d : !m""")
    assert (checked(source).peak, checked(source, rules=[RULES["my-recompute"]], strict=True).peak) == (
        3 * MATRIX,
        2 * MATRIX,
    )


def test_narrowing_works_without_the_shipped_rule():
    assert checked(SLICED, without=["narrow"]).peak >= MATRIX
    assert checked(SLICED, without=["narrow"], rules=[RULES["my-narrow"]], strict=True).peak == ROW


def test_only_inverse_transposes_cancel():
    options = {"without": ["rearrange", "remap"], "rules": [RULES["my-cancel"]], "strict": True}
    assert checked(transposes([1, 2, 0], [2, 0, 1]), **options).peak == 0
    assert checked(transposes([1, 2, 0], [1, 2, 0]), **options).peak > 0


def test_small_buffers_go_on_the_stack():
    for options in ({"rules": [RULES["my-stack"]]}, {"stack_limit": ROW}):
        ran = checked(TEMPORARY, **options)
        assert (ran.output.count("memref.alloca"), ran.output.count("memref.alloc()")) == (1, 1)
        assert "memref.dealloc" not in ran.output
        assert ran.statistics.peak_bytes == ran.peak
    assert "alloca" not in checked(TEMPORARY, stack_limit=ROW - 1).output


def test_stack_limit_holds_for_all_buffers_together():
    steps = (f"%y{n + 1} = linalg.matvec ins(%w, %y{n} : !m, !v) outs(%zeros : !v) -> !v" for n in range(4))
    source = main("(%w: !m, %y0: !v) -> !v\n%zeros = tensor.splat %f0 : !v", *steps, "return %y4 : !v")
    for limit in (ROW, 2 * ROW):
        sizes = re.findall(r"memref.alloca\(\).*memref<(\d+)xi8>", checked(source, stack_limit=limit).output)
        assert sum(map(int, sizes)) == limit


@pytest.mark.parametrize(
    ("storage", "expected"),
    [("InSpace h 3", "memref<64xi8, 3>"), ("InArena h", "memref<64xi8>"), ("OnHeap h", "memref.dealloc %alloc :")],
)
def test_rule_chooses_the_storage(storage, expected):
    assert expected in checked(TEMPORARY, rules=[rule("(may-move h)", f"(permit ({storage}))", "placement")]).output


@pytest.mark.parametrize(
    "text",
    [
        "(constructor InCache (i64) Option)\n"
        + rule("(may-move h)", "(union (Destination h) (Use (InCache h)))", "placement"),
        "(constructor InCache (i64) Permission)\n" + rule("(may-move h)", "(permit (InCache h))", "placement"),
        "(constructor InCache (Term) Term)\n" + rule("(named v)", "(becomes (Value v) (InCache (Value v)))"),
    ],
)
def test_constructor_that_the_emitter_does_not_know_is_an_error_at_the_rule_file(text, tmp_path):
    (path := tmp_path / "cache.egg").write_text(text)
    with pytest.raises(BufferizeError, match=r"cache.egg:\d+:\d+: error: the emitter does not know InCache"):
        bufferize(TEMPORARY, Options(rules=[path]))


def test_one_file_holds_rewrites_and_placements():
    both = {"without": ["narrow"], "rules": [RULES["my-narrow"] + RULES["my-stack"]]}
    assert checked(SLICED, **both).peak == ROW
    assert "alloca" in checked(TEMPORARY, **both).output


@pytest.mark.parametrize(
    ("source", "premises", "action", "difference"),
    [
        (transposes([1, 2, 0], [1, 2, 0]), "(= t (View (View x p) q))", "(becomes t x)", r"element \[0, 0, 1\]"),
        (
            SLICED,
            "(= t (View c w)) (operand c 0 x) (named v) (= t (Value v))",
            "(becomes t (View x w))",
            "not 'arith.negf'",
        ),
        (SLICED, "(= t (View c w)) (shape t s)", "(becomes t (Empty s))", "undefined contents"),
    ],
)
def test_wrong_rewrite_is_refuted_and_named(source, premises, action, difference):
    with pytest.raises(CheckError, match=f"{difference}.*your rule 'mine'"):
        bufferize(source, Options(rules=[rule(premises, action)]))


def test_rewrite_that_cannot_be_decided_needs_trust():
    source = main("""(%x: !d, %y: !d) -> !d
        %r = arith.addf %x, %y : !d
        return %r : !d""")
    options = {"rules": [rule("(operand t 0 x)", "(becomes t x)")]}
    with pytest.raises(CheckError, match=r"(?s)cannot decide.*'mine'.*--trust mine"):
        bufferize(source, Options(**options))
    assert "addf" not in bufferize(source, Options(**options, trust=["mine"])).output


SLIPS = {
    "(becomes t (Value 9999))": "builds a wrong term: .*9999 is the number of no value",
    "(becomes t (Insert t (Empty -4) w))": "builds a wrong term: .*-4 is the number of no shape or window",
    "(becomes t (Again x))": "builds a wrong term: it has a tensor<16xf32> where a tensor<4xf32> belongs",
    "(becomes t (Fill x s))": "builds a wrong term: it has a tensor<16xf32> where a scalar f32 belongs",
    "(becomes t (Empty (/ s 0)))": r"fails in \(/ s 0\)",
    '(panic "never")': ": never",
}


@pytest.mark.parametrize("number", range(len(SLIPS)))
def test_slip_in_a_term_is_an_error_that_names_the_rule(number):
    """One file, since compiling each takes long. The slice's offset picks the rule."""
    premises = "(= t (View x w)) (shape t s) (= {} (Offset w 0))"
    text = "\n".join(rule(premises.format(n), action).replace("mine", f"r{n}") for n, action in enumerate(SLIPS, 1))
    source = main(f"""(%a: !v) -> tensor<4xf32>
        %b = arith.negf %a : !v
        %s = tensor.extract_slice %b[{number + 1}] [4] [1] : !v to tensor<4xf32>
        return %s : tensor<4xf32>""")
    message = f"^<rules 1>:{number + 1}:\\d+: error: rule 'r{number + 1}' ?{[*SLIPS.values()][number]}"
    with pytest.raises(BufferizeError, match=message):
        bufferize(source, Options(rules=[text]))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (rule("(= t (Matmull a b))", "(becomes t a)"), "did you mean 'Matmul'"),
        (rule("(= t (Matmul a b))", "", "placement"), "known to rules with :ruleset rewrites"),
    ],
)
def test_unknown_name_gets_a_hint(text, hint):
    with pytest.raises(BufferizeError, match=hint):
        bufferize(TEMPORARY, Options(rules=[text]))


def test_rewrite_that_never_saturates_is_stopped():
    with pytest.raises(BufferizeError, match="'mine' does not saturate"):
        bufferize(SLICED, Options(rules=[rule("(shape t s)", "(shape (Again t) s)")]))


def test_explain_says_what_each_rewrite_saves(tmp_path, capsys):
    (used,) = explain(SLICED).rewrites
    plain = checked(SLICED, rewrite="none")
    assert (used.rule, used.op, used.saved_peak_bytes) == (
        "narrow-computation",
        "tensor.extract_slice",
        plain.peak - ROW,
    )
    (path := tmp_path / "in.mlir").write_text(SLICED)
    assert command(["explain", str(path)]) == 0
    assert f"{used.identifier}=narrow-computation" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (rule("(operand t 1 x) (= x (Compute v s))", "(becomes t (With t 1 (Again x)))"), "saves nothing"),
        (rule(INPUTS, "(union (Destination h) (Use (Into h v)))", "placement"), "is ruled out"),
        ("(relation seen (i64))" + rule("(hold h)", "(seen h)", "placement"), "only derives facts"),
    ],
)
def test_explain_says_why_a_rule_that_fires_is_never_chosen(text, reason):
    (idle,) = explain(TEMPORARY, Options(rules=[text])).idle_rules
    assert idle.rule == "mine"
    assert reason in idle.reason


def test_own_file_with_a_shipped_name_is_not_dropped_with_it(tmp_path):
    (path := tmp_path / "narrow.egg").write_text(RULES["my-narrow"])
    assert "my-narrow" in checked(SLICED, rules=[path], without=["narrow"]).statistics.rules_chosen
