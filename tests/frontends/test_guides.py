"""The snippets of the guides, where their frameworks are installed."""

import re

import pytest
from support import ROOT


def snippet(page):
    return re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("framework", ["jax", "onnx"])
def test_a_guide_prints_what_it_says(framework, tmp_path, monkeypatch, capsys):
    pytest.importorskip(framework)
    monkeypatch.chdir(tmp_path)
    exec(code := snippet(f"{framework}.md"), {})
    assert capsys.readouterr().out == code.rpartition("  # ")[2]


def test_the_pytorch_guide_exports_a_model_with_a_non_persistent_buffer():
    torch = pytest.importorskip("torch")

    class Shifted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", torch.arange(4.0), persistent=False)

        def forward(self, x):
            return (x + self.shift).cumsum(1)

    exec(snippet("pytorch.md").replace("torch.nn.Linear(4, 2)", "Shifted()"), names := {"Shifted": Shifted})
    torch.testing.assert_close(torch.from_numpy(names["y"]), names["model"](names["x"]))
