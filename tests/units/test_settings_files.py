import pytest

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.settings_files import read_settings

SCHEMA = {"budget": float, "names": [str], "ops": {...: {"size": range(10), "results": [{"reads": bool}]}}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings"


def test_a_byte_order_mark_and_a_whole_number_for_a_fraction_are_accepted(path):
    path.write_text("version = 1\nbudget = 2\nops.any.size = 9", encoding="utf-8-sig")
    assert read_settings(path, "file", SCHEMA) == {"version": 1, "budget": 2, "ops": {"any": {"size": 9}}}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\xff", "cannot read the file: it is not TOML in UTF-8"),
        (b"", "has no version"),
        (b"version = 2\nnew = 1", "has version 2"),
        (b"version = true", "'version' must be a whole number"),
        (b"version = 1\nbudgte = 1", "unknown key 'budgte'; did you mean 'budget'?"),
        (b"version = 1\nops.a.x = 1", "unknown key 'x' in [ops.a]; the keys are size, results"),
        (b"version = 1\nbudget = true", "'budget' must be a number"),
        (b"version = 1\nnames = ['a', 1]", "'names[1]' must be a string, not 1"),
        (b"version = 1\nops.a = 1", "'a' in [ops] must be a table"),
        (b"version = 1\nops.a.size = 10", "'size' in [ops.a] must be a whole number from 0 to 9, not 10"),
        (b"version = 1\nops.a.results = [{ reads = 1 }]", "'reads' in [ops.a.results[0]] must be true or false"),
    ],
)
def test_a_mistake_is_named_with_its_file(path, contents, message):
    path.write_bytes(contents)
    with pytest.raises(BufferizeError) as caught:
        read_settings(path, "file", SCHEMA)
    assert message in caught.value.message and caught.value.location == str(path)


@pytest.mark.parametrize("text", ["[]", "{}", '{"format": "theirs", "version": 1}'])
def test_json_of_another_format_is_refused(path, text):
    path.write_text(text)
    with pytest.raises(BufferizeError, match="not a plan"):
        read_settings(path, "plan", {...: object}, "ours")
