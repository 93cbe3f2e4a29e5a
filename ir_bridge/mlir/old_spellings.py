"""Hints for the errors of ops that are spelled as LLVM 19 to 21 print them."""

import re

_SUCCESSORS = {
    "tensor.pack": "'linalg.pack'",
    "tensor.unpack": "'linalg.unpack'",
    "bufferization.to_memref": "'bufferization.to_buffer'",
    **dict.fromkeys(("linalg.elemwise_unary", "linalg.elemwise_binary"), "'linalg.elementwise', with a 'kind'"),
    **{f"linalg.matmul_transpose_{side}": "'linalg.matmul', with 'indexing_maps'" for side in "ab"},
    **{f"linalg.batch_matmul_transpose_{side}": "'linalg.batch_matmul', with 'indexing_maps'" for side in "ab"},
    "vector.splat": "'vector.broadcast'",
    "vector.extractelement": "'vector.extract'",
    "vector.insertelement": "'vector.insert'",
}
_LACKS_A_TYPE = re.compile(r"custom op '(bufferization\.to_(?:tensor|buffer))' (?:expected 'to'|invalid kind of type)")
_UNKNOWN = re.compile(r"custom op '(\S+)' is unknown|unregistered operation '(\S+)'")


def spelling_hint(message: str) -> str:
    """It is empty for a parse error of another cause."""
    if found := _LACKS_A_TYPE.match(message):
        types = "memref<…> to tensor<…>" if found[1].endswith("tensor") else "tensor<…> to memref<…>"
        return f"since LLVM 20 it is spelled with both types: `{found[1]} %x : {types}`"
    if (found := _UNKNOWN.match(message)) and (successor := _SUCCESSORS.get(found[1] or found[2])):
        return f"since LLVM 22 it is spelled {successor}"
    return ""
