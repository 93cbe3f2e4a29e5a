"""Ops as LLVM 19 to 21 print them, in the spelling of the bundled MLIR. Each stays on its line."""

import re

_RENAMED = {
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "bufferization.to_memref": "bufferization.to_buffer",
}
_SUCCESSORS = {  # Of ops that need more than a new name.
    **dict.fromkeys(("linalg.elemwise_unary", "linalg.elemwise_binary"), "'linalg.elementwise', with a 'kind'"),
    **{f"linalg.matmul_transpose_{side}": "'linalg.matmul', with 'indexing_maps'" for side in "ab"},
    **{f"linalg.batch_matmul_transpose_{side}": "'linalg.batch_matmul', with 'indexing_maps'" for side in "ab"},
    "vector.splat": "'vector.broadcast'",
    "vector.extractelement": "'vector.extract'",
    "vector.insertelement": "'vector.insert'",
}
_NAME = re.compile(rf'(= *"?)({"|".join(map(re.escape, _RENAMED))})(?=\s+%|"\()')
_CONVERSION = re.compile(r"= *bufferization\.to_(tensor|buffer)\s+%[^:{\n]*(?:\{.*?\}\s*)?:\s*(?=memref<|!)")
_TRANSPOSED = re.compile(r"(= *|^[ \t]*)linalg\.(batch_)?matmul_transpose_([ab])\b", re.MULTILINE)


def successor(op_name: str) -> str:
    """A hint that names what has taken the place of an op, if it is one that LLVM has dropped."""
    spelling = f"'{_RENAMED[op_name]}'" if op_name in _RENAMED else _SUCCESSORS.get(op_name)
    return f"since LLVM 22 it is spelled {spelling}" if spelling else ""


def spelling_hint(message: str) -> str:
    """For a parse error that an op in the spelling of LLVM 19 to 21 causes. Otherwise it is empty."""
    if re.match(r"custom op 'bufferization\.to_(tensor|buffer)' (expected 'to'|invalid kind of type)", message):
        return "since LLVM 20, 'bufferization.to_tensor' and 'to_buffer' name both types: `: FROM to TO`"
    unknown = re.match(r"custom op '(\S+)' is unknown|unregistered operation '(\S+)'", message)
    return successor(unknown[1] or unknown[2]) if unknown else ""


def respelled(text: str) -> str:
    text = _NAME.sub(lambda found: found[1] + _RENAMED[found[2]], text)
    text = _TRANSPOSED.sub(_with_maps, text)
    aliases = dict(re.findall(r"^(![\w.$]+) *= *(memref<.*)", text, re.MULTILINE))
    pieces, done = [], 0
    for found in _CONVERSION.finditer(text):
        rest = text[found.end() : found.end() + 1000].partition("\n")[0]
        memref = _leading_type(rest)
        full = _leading_type(aliases.get(memref, memref))
        if full.startswith("memref<") and not rest[len(memref) :].lstrip().startswith("to "):
            tensor = f"tensor<{_up_to(full.removeprefix('memref<'), ',>')}>"
            both = f"{memref} to {tensor}" if found[1] == "tensor" else f"{tensor} to {memref}"
            pieces += [text[done : found.end()], both]
            done = found.end() + len(memref)
    return "".join([*pieces, text[done:]])


def _with_maps(found: re.Match[str]) -> str:
    start, batch, side = found[1], found[2] or "", found[3]
    lead = "b, " if batch else ""
    operands = ("k, m" if side == "a" else "m, k", "n, k" if side == "b" else "k, n", "m, n")
    maps = ", ".join(f"affine_map<({lead}m, n, k) -> ({lead}{axes})>" for axes in operands)
    return f"{start}linalg.{batch}matmul indexing_maps = [{maps}]"


def _leading_type(text: str) -> str:
    if alias := re.match(r"![\w.$]+", text):
        return alias[0]
    return f"memref<{_up_to(text.removeprefix('memref<'), '>')}>"


def _up_to(text: str, ends: str) -> str:
    """The text before the first of these characters that no bracket encloses."""
    depth = 0
    for token in re.finditer(r"->|[<>()\[\]{},]", text):
        if depth == 0 and token[0] in ends:
            return text[: token.start()]
        depth += (token[0] in "<([{") - (token[0] in ">)]}")
    return text
