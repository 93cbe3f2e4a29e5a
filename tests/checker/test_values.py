"""The checker shows each equality that a plan relies on, and names the rule behind one that is wrong."""

import pytest
from support import checked, function, main

from bufferize import CheckError, Options, bufferize
from bufferize.cli import main as command

CUBE = "tensor<2x2x2xf32>"
STAND_IN = "((replaceable v) (named u) (tensor v k) (tensor u k) (< u v)) ((union (Form v) (Use (Same v u))))"
CANCEL = "((remaps t x p) (remaps u t q) (tensor x k) (tensor u k)) ((union (Tensor u) (Tensor x)))"
UNDEFINED = "((may-move h) (holds h o) (written h)) ((set (is-undefined h) true))"
ANY_FILL = "((may-move h) (holds h o) (filled c scalar)) ((filled (Tensor o) scalar))"
TO_INIT = "((carries loop a init) (views v a w) (replaceable v)) ((union (Form v) (Use (ViewOf v init w))) (impossible (Computed v)))"
SOUND = "((writes op h v)) ((union (Destination h) (Use (NewBuffer h))))"
UPDATE = main(
    "(%x: !v READ_ONLY) -> (!v, !v)",
    "%f = tensor.splat %f1 : !v\n%r = tensor.insert %f2 into %x[%c0] : !v\nreturn %f, %r : !v, !v",
)


def transposes(first, second, kind=CUBE):
    return main(
        f"(%x: {kind}, %e: {kind} READ_ONLY) -> {kind}",
        f"%t = linalg.transpose ins(%x : {kind}) outs(%e : {kind}) permutation = {first}",
        f"%u = linalg.transpose ins(%t : {kind}) outs(%e : {kind}) permutation = {second}",
        f"return %u : {kind}",
    )


@pytest.fixture
def rules(tmp_path):
    def write(**bodies):
        text = "".join(f'(rule {body} :ruleset contents :name "{name}")\n' for name, body in bodies.items())
        (path := tmp_path / "own.egg").write_text(text)
        return [path]

    return write


@pytest.mark.parametrize(
    ("rule", "source", "difference"),
    [
        (
            STAND_IN,
            main("(%x: !v) -> !v", "%r = arith.negf %x : !v\nreturn %r : !v"),
            r"element \[0\] of argument 0, not",
        ),
        (STAND_IN, main("(%x: !d) -> !d", "%r = arith.negf %x : !d\nreturn %r : !d"), r"element \[0\] would be"),
        (CANCEL, transposes([1, 2, 0], [1, 2, 0]), r"element \[0, 0, 1\] would be element \[0, 0, 1\] of argument 0"),
        (UNDEFINED, UPDATE, "never copied"),
        (ANY_FILL, UPDATE, r"would be the constant 1\.0"),
        (
            STAND_IN,
            main("(%x: !v) -> tensor<4x4xf32>", "%r = tensor.splat %f1 : tensor<4x4xf32>\nreturn %r : tensor<4x4xf32>"),
            "in place of a tensor<4x4xf32>",
        ),
        (
            TO_INIT,
            main(
                "(%x: !v READ_ONLY) -> (!v, !h)",
                "%old = tensor.extract_slice %x[0] [8] [1] : !v to !h",
                "%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %x) -> !v {",
                "%s = tensor.extract_slice %t[0] [8] [1] : !v to !h\n%n = arith.addf %s, %s : !h",
                "%u = tensor.insert_slice %n into %t[0] [8] [1] : !h into !v\nscf.yield %u : !v\n}",
                "return %r, %old : !v, !h",
            ),
            r"not element \[0\] of the value of 'arith.addf'",
        ),
    ],
)
def test_wrong_rule_is_stopped_and_it_alone_is_named(rules, rule, source, difference):
    options = Options(rules=rules(innocent=SOUND, guilty=rule))
    with pytest.raises(CheckError, match=difference) as raised:
        bufferize(source, options)
    assert raised.value.message.endswith("(it depends on your rule 'guilty')")
    assert raised.value.location.line > 1


def test_two_rules_that_are_wrong_alike_are_both_named(rules):
    with pytest.raises(CheckError, match="your rule 'one', 'other'"):
        bufferize(UPDATE, Options(rules=rules(one=UNDEFINED, innocent=SOUND, other=UNDEFINED)))


@pytest.mark.parametrize("kind", [CUBE, "tensor<64x64x64xf32>"])
def test_true_equality_of_a_user_is_proved(rules, kind):
    source = transposes([1, 2, 0], [2, 0, 1], kind)
    result = bufferize(source, Options(rules=rules(cancel=CANCEL), strict=True, without=["remap-as-view"]))
    assert result.statistics.copied_bytes == 0 and "linalg.transpose" not in result.output


@pytest.mark.parametrize("offset", [5000, 4999])
def test_a_piece_is_found_under_later_insertions_that_miss_it(rules, offset):
    rule = """((inserts a p h w) (inserted a r) (inserts b q g other) (holds g r) (inserted b s) (views v s w) (replaceable v))
        ((union (Tensor v) (Tensor p)))"""
    source = main(
        "(%x: !whole, %p: !half, %q: !half) -> !half",
        "%r = tensor.insert_slice %p into %x[0] [5000] [1] : !half into !whole",
        f"%s = tensor.insert_slice %q into %r[{offset}] [5000] [1] : !half into !whole",
        "%v = tensor.extract_slice %s[0] [5000] [1] : !whole to !half",
        "return %v : !half",
    )
    source = f"!whole = tensor<10000xf32>\n!half = tensor<5000xf32>\n{source}"
    options = Options(rules=rules(under=rule), rewrite="none")
    if offset == 5000:
        assert bufferize(source, options).statistics.copied_bytes == 0
    else:
        with pytest.raises(CheckError, match="'under'"):
            bufferize(source, options)


PAST_INSERTION = "((inserts op p h w) (inserted op r) (holds h d) (views v r other) (!= w other)) ((union (Tensor v) (Viewed (Tensor d) other)))"


def beside_an_insertion(offset):
    return main(
        "(%x: !v READ_ONLY, %p: tensor<2xf32>, %i: index) -> (!h, !h)",
        "%old = tensor.extract_slice %x[8] [8] [1] : !v to !h",
        f"%u = tensor.insert_slice %p into %x[{offset}] [2] [1] : tensor<2xf32> into !v",
        "%new = tensor.extract_slice %u[8] [8] [1] : !v to !h",
        "%a = arith.addf %old, %new : !h\nreturn %a, %a : !h, !h",
    )


def test_equality_of_static_tensors_is_decided_element_by_element(rules):
    assert checked(beside_an_insertion(0), rules=rules(past=PAST_INSERTION), strict=True).copied == 0
    with pytest.raises(CheckError, match=r"element \[1\] would be element \[9\] of argument 0"):
        bufferize(beside_an_insertion(9), Options(rules=rules(past=PAST_INSERTION)))


def test_undecided_equality_is_an_error_unless_its_rule_is_trusted(rules, tmp_path, capsys):
    source, (path,) = beside_an_insertion("%i"), rules(past=PAST_INSERTION)
    (file := tmp_path / "in.mlir").write_text(source)
    assert command([str(file), "--rules", str(path)]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith(f"{file}:4:8: error: 'tensor.extract_slice' gets") and "--trust past" in printed.err
    assert not printed.out
    assert bufferize(source, Options(rules=[path], trust=["past"], strict=True)).warnings == ()


def test_callee_whose_argument_a_rule_takes_as_unread_is_stopped(rules):
    callee = function("private @f(%x: !v) -> !v", "%r = tensor.insert %f2 into %x[%c0] : !v\nreturn %r : !v")
    source = callee + main("(%x: !v READ_ONLY) -> !v", "%r = call @f(%x) : (!v) -> !v\nreturn %r : !v")
    forget = (
        "((writable-argument v) (= true (is-read v))) ((delete (is-read v)) (delete (writable-argument v)) (lost v))"
    )
    (path,) = rules(forget=forget, unread="((lost v)) ((set (is-read v) false))")
    path.write_text("(relation lost (i64))\n" + path.read_text().replace(":ruleset contents", ":ruleset conflicts"))
    with pytest.raises(CheckError, match=r"never copied.*'unread'"):
        bufferize(source, Options(rules=[path]))


def test_tile_of_the_init_of_nested_loops_needs_no_warning():
    source = main(
        "(%x: !m WRITABLE) -> !m",
        "%r = scf.for %i = %c0 to %c16 step %c8 iter_args(%t = %x) -> !m {",
        "%q = scf.for %j = %c0 to %c16 step %c8 iter_args(%u = %t) -> !m {",
        "%s = tensor.extract_slice %x[%i, %j] [8, 8] [1, 1] : !m to tensor<8x8xf32>",
        "%n = arith.addf %s, %s : tensor<8x8xf32>",
        "%w = tensor.insert_slice %n into %u[%i, %j] [8, 8] [1, 1] : tensor<8x8xf32> into !m",
        "scf.yield %w : !m\n}\nscf.yield %q : !m\n}\nreturn %r : !m",
    )
    assert checked(source, strict=True).allocations == 0


def test_constant_that_stands_in_wrongly_is_named(rules):
    source = main("() -> !v", "%k = arith.constant dense<7.0> : !v\n%r = arith.negf %k : !v\nreturn %r : !v")
    with pytest.raises(CheckError, match=r"would be the constant 7\.0"):
        bufferize(source, Options(rules=rules(guilty=STAND_IN)))
