import pytest
from support import HALF, main
from tiny_programs import TRADE

from bufferize import BufferizeError, Options, UsageError, Weights, bufferize, cli
from bufferize.research import load_weights


@pytest.fixture
def cost_file(tmp_path):
    def write(text):
        (path := tmp_path / "cost.toml").write_bytes(text.encode())
        return path

    return write


def test_a_space_inherits_the_general_weights(cost_file):
    text = "version = 1\n[weights]\ncopied = 7\n[spaces.3]\nallocated = 9\n"
    expected = Weights(copied=7, spaces={"3": Weights(copied=7, allocated=9)})
    assert load_weights(cost_file(text)) == expected
    assert load_weights(cost_file("\ufeff" + text.replace("\n", "\r\n"))) == expected


def test_the_weights_change_the_plan(cost_file, tmp_path, capsys):
    (source := tmp_path / "in.mlir").write_text(TRADE)
    assert cli.main([str(source), "--cost", str(cost_file("version = 1\n[weights]\ncopied = 1\npeak = 1000"))]) == 0
    assert "memref.copy" in capsys.readouterr().out
    assert "memref.copy" not in bufferize(TRADE).output


def test_a_space_has_its_own_price(cost_file):
    body = """
      %e = bufferization.alloc_tensor() {memory_space = 3 : i64} : !h
      %0 = linalg.exp ins(%a : !h) outs(%e : !h) -> !h
      %x = tensor.extract %0[%i] : !h
      return %x : f32
    """
    source = main("(%a: !h, %i: index) -> f32", body)

    def cost(space):
        weights = load_weights(cost_file(f"version = 1\n[spaces.{space}]\nallocated = {Weights().allocated + 100}"))
        return bufferize(source, Options(cost=weights)).statistics.cost

    assert cost(3) - cost(1) == 100 * HALF


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[weights]\ncopied = 1", "must start with 'version = 1'"),
        ("version = 2", "version 2"),
        ("version = 1\n[weights]\ncopyed = 1", "did you mean 'copied'?"),
        ("version = 1\n[weigths]", "did you mean 'weights'?"),
        ("version = 1\nweights = 3", "must be a table"),
        ("version = 1\n[weights]\ncopied = -1", "whole number"),
        ("version = 1\n[weights]\ncopied = 0.5", "whole number"),
        ("version = 1\n[weights]\ncopied = true", "whole number"),
        ("version = 1\n[spaces.1]\npeak = 1", "unknown key 'peak' in [spaces.1]"),
        ("version = 1\n[weights", "not TOML"),
    ],
)
def test_a_mistake_is_named(cost_file, text, message):
    with pytest.raises(BufferizeError) as caught:
        load_weights(cost_file(text))
    assert message in str(caught.value)
    assert "cost.toml: error" in str(caught.value)


def test_a_missing_cost_file_is_one_line(tmp_path, capsys):
    assert cli.main(["in.mlir", "--cost", str(tmp_path / "absent.toml")]) == 1
    assert "cannot read the cost file" in capsys.readouterr().err


@pytest.mark.parametrize("price", [-1, 0.5, None])
def test_a_cost_function_must_return_a_whole_number(price):
    with pytest.raises(UsageError, match="cost function must return"):
        bufferize(TRADE, Options(cost=lambda work: price))


def test_a_cost_function_replaces_the_weights():
    assert bufferize(TRADE, Options(cost=lambda work: 1000 * work.peak)).statistics.copied_bytes > 0
