"""From pretrained distilgpt2 with a KV cache to a C program with no heap, checked against PyTorch's tokens."""

import argparse
import json
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch_mlir import fx
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel

MODEL = "distilbert/distilgpt2"
CAPACITY = 128  # Tokens that the cache holds.
NEW_TOKENS = 20
FIRST_CACHE = 3  # Among the arguments of `Step.forward`.
ALLOWED_IMPORTS = {"expf", "powf", "sqrtf", "tanhf", "memcpy", "memset"}


class RowCache(DynamicCache):
    """Each layer's keys and values are tensors of a fixed size, in which a step replaces one row."""

    def __init__(self, tensors: tuple[torch.Tensor, ...], position: torch.Tensor) -> None:
        super().__init__()
        self.tensors, self.position = list(tensors), position

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: object, **__: object) -> list:
        for index, row in enumerate((keys, values), start=2 * layer):
            self.tensors[index] = self.tensors[index].index_copy(2, self.position, row)
        return self.tensors[2 * layer : 2 * layer + 2]


class Step(torch.nn.Module):
    """One token through the stock model. The weights are one flat argument, which keeps them out of the IR."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.shapes = {name: weight.shape for name, weight in model.named_parameters()}
        self.call = lambda weights, **inputs: torch.func.functional_call(model, weights, kwargs=inputs)

    def forward(self, flat: torch.Tensor, token: torch.Tensor, position: torch.Tensor, *caches: torch.Tensor) -> tuple:
        pieces = flat.split([shape.numel() for shape in self.shapes.values()])
        weights = {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}
        mask = torch.where(torch.arange(CAPACITY) <= position, 0.0, torch.finfo(torch.float32).min).view(1, 1, 1, -1)
        cache = RowCache(caches, position)
        output = self.call(
            weights, input_ids=token[None], position_ids=position[None], attention_mask=mask, past_key_values=cache
        )
        return output.logits.flatten(), *cache.tensors


def export(model: PreTrainedModel, folder: Path) -> None:
    flat = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    flat.numpy().tofile(folder / "weights.bin")
    config = model.config
    shape = (1, config.n_head, CAPACITY, config.n_embd // config.n_head)
    caches = [torch.zeros(shape) for _ in range(2 * config.n_layer)]
    token, position = torch.tensor([0]), torch.tensor([0])
    module = fx.export_and_import(Step(model), flat, token, position, *caches, output_type="linalg-on-tensors")
    (folder / "exported.mlir").write_text(str(module))


def bufferize(layers: int, folder: Path) -> dict:
    """Returns the statistics."""
    caches = ",".join(str(FIRST_CACHE + index) for index in range(2 * layers))
    flags = f"--donate {caches} --state-in-place --entry-name step --emit-c step.c --emit-header step.h"
    command = Path(sysconfig.get_path("scripts"), "bufferize")
    return json.loads(run(folder, command, "exported.mlir", *flags.split(), "--stats=json").stderr)


def compile_program(folder: Path) -> None:
    run(folder, "cc", "-O2", "-c", "step.c")
    run(folder, "cc", "-O2", "-I.", Path(__file__).resolve().with_name("generate.c"), "step.o", "-lm", "-o", "generate")


def greedy_tokens(model: PreTrainedModel, prompt: list[int]) -> list[int]:
    """By PyTorch, with its own cache and mask. Like the C program, it goes on past an end of text."""
    ids = torch.tensor([prompt])
    tokens = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=None
    )
    return tokens[0, len(prompt) :].tolist()


def run(folder: Path, *command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([*map(str, command)], cwd=folder, capture_output=True, text=True)
    require(done.returncode == 0, f"{' '.join(done.args)} ended with status {done.returncode}\n{done.stderr}")
    return done


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"error: {complaint}")


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{stage}: {time.perf_counter() - start:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompt", default="Scientists at the university have found that")
    parser.add_argument("--folder", type=Path, default=Path("build/distilgpt2"), help="where all files go")
    arguments = parser.parse_args()
    folder, tokenizer = arguments.folder, AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.encode(arguments.prompt)
    require(0 < len(prompt) <= CAPACITY - NEW_TOKENS, f"the prompt must have 1 to {CAPACITY - NEW_TOKENS} tokens")
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    # The default attention is exported as a product with scaled keys, which amounts to a copy of them.
    model = AutoModelForCausalLM.from_pretrained(MODEL, attn_implementation="eager").eval()

    with timed("export"):
        export(model, folder)
    with timed("bufferize"):
        statistics = bufferize(model.config.n_layer, folder)
    with timed("compile"):
        compile_program(folder)
    with timed(f"read {len(prompt)} tokens and generate {NEW_TOKENS}"):
        tokens = [*map(int, run(folder, "./generate", "weights.bin", NEW_TOKENS, *prompt).stdout.split())]
    print(repr(tokenizer.decode(prompt + tokens)))

    expected = greedy_tokens(model, prompt)
    require(tokens == expected, f"C gives {tokens}, and PyTorch {expected}")
    print(f"the {len(tokens)} tokens are PyTorch's")

    imports = set(run(folder, "nm", "--undefined-only", "--just-symbols", "step.o").stdout.split())
    require(imports <= ALLOWED_IMPORTS, f"step.o also imports {', '.join(sorted(imports - ALLOWED_IMPORTS))}")
    print(f"step.o imports {', '.join(sorted(imports))}")

    allocations, copied, peak = (statistics[name] for name in ("allocations", "copied_bytes", "peak_bytes"))
    figures = f"a step makes {allocations} allocations, copies {copied:,} bytes, and has a workspace of {peak:,} bytes"
    row = model.config.n_embd * torch.float32.itemsize
    require(allocations == 0 and copied <= 2 * model.config.n_layer * row and peak < CAPACITY * row, figures)
    print(figures)


if __name__ == "__main__":
    main()
