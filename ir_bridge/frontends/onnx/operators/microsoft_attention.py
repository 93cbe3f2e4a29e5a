"""The attention of the domain `com.microsoft`. Tensors are [batch, head, step, feature] in here."""

from collections.abc import Callable

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.loops import only_if
from ir_bridge.frontends.onnx.nodes import Node, Outputs, lowers
from ir_bridge.frontends.onnx.operators.indexing import place
from ir_bridge.frontends.onnx.operators.products import contract
from ir_bridge.frontends.onnx.operators.reductions import softmax_along
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.structured import converted, generate, mapped, position
from ir_bridge.frontends.onnx.tensors import Tensor, conformed


def _by_head(x: Tensor, heads: Size) -> Tensor:
    batch, steps, features = x.shape
    return views.moved(views.reshape(x, [batch, steps, heads, features // heads]), 2, 1)


def _joined(x: Tensor) -> Tensor:
    batch, heads, steps, features = x.shape
    return views.reshape(views.moved(x, 1, 2), [batch, steps, heads * features])


def _rotated(
    x: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: bool, time: Callable[[Size, Size], Scalar]
) -> Tensor:
    """`time` gives the row of the tables, for a sample and a step."""
    times, pairs = cosines.shape
    sines = conformed(sines, cosines.shape)
    sizes.expect_at_most(2 * pairs, x.shape[3], "its tables are wider than a head")

    def entry(at: list[Size]) -> Scalar:
        feature = sizes.minimum(at[3], 2 * pairs - 1)
        pair, side = (feature // 2, feature % 2) if is_interleaved else (feature % pairs, feature // pairs)
        partner = x.at([*at[:3], feature + (1 - 2 * side) * (1 if is_interleaved else pairs)]).wide
        cell, own = [place(time(at[0], at[2]), times), pair], x.at(at)
        turned = own.wide * cosines.at(cell).wide + where(scalar(side) > 0, partner, -partner) * sines.at(cell).wide
        return where(scalar(at[3]) < 2 * pairs, turned.to(x.element), own)

    return generate(x.shape, entry)


@lowers("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    x, times, cosines, heads = node[0], node[1], node[2], node.get("num_heads", 0)
    node.choice("scale", 1.0)
    node.choice("is_packed_batching", 0)
    if width := node.get("rotary_embedding_dim", 0):
        sizes.expect_equal(width, 2 * cosines.shape[1], "its tables do not have half of rotary_embedding_dim")
    split = x if x.rank == 4 else _by_head(x, heads or x.shape[2] // (2 * cosines.shape[1]))
    start = times.item() if times.rank < 2 else None
    times = times if start else conformed(times, [split.shape[0], split.shape[2]])

    def time(sample: Size, step: Size) -> Scalar:
        return start + step if start else times.at([sample, step])

    y = _rotated(split, cosines, node[3], node.get("interleaved", 0), time)
    return y if x.rank == 4 else _joined(y)


@lowers("com.microsoft.GroupQueryAttention")
def grouped_attention(node: Node) -> Outputs:
    node.choice("local_window_size", -1)
    node.choice("softcap", 0.0)
    node.choice("smooth_softmax", -1, 0)
    heads, groups, element = node.get("num_heads"), node.get("kv_num_heads"), node[0].element
    if node.optional(1):
        query, key, value = _by_head(node[0], heads), _by_head(node[1], groups), _by_head(node[2], groups)
    else:
        packed = _by_head(node[0], heads + 2 * groups)
        query, key, value = (
            views.part(packed, 1, *own) for own in ((0, heads), (heads, groups), (heads + groups, groups))
        )
    batch, _, steps, features = query.shape
    key, value = (conformed(x, [batch, groups, steps, features]) for x in (key, value))
    lasts, longest = views.reshape(node[5], [batch]), node[6].item().size()
    room = sizes.maximum(longest, node[3].shape[2] if node.optional(3) else 0)

    def past(sample: Size) -> Size:
        return sizes.if_equal(longest, steps, 0, sizes.maximum(lasts.at([sample]).size() + 1 - steps, 0))

    def cached(new: Tensor, old: Tensor | None) -> Tensor:
        old = old and conformed(old, views.replaced(new.shape, 2, old.shape[2]))

        def entry(at: list[Size]) -> Scalar:
            step = at[2] - past(at[0])
            fresh = where(scalar(step) < steps, new.at(views.replaced(at, 2, sizes.clamp(step, 0, steps - 1))), 0)
            if old is None or old.shape[2] == 0:
                return fresh
            is_old = (scalar(step) < 0) & (scalar(at[2]) < old.shape[2])
            kept: Scalar = only_if(is_old, [fresh], lambda: [old.at(at)])[0]
            return kept

        return generate([batch, groups, room, features], entry)

    is_interleaved = node.get("rotary_interleaved", 0)
    if node.get("do_rotary", 0):
        query, key = (
            _rotated(x, node[7], node[8], is_interleaved, lambda b, i: scalar(past(b) + i)) for x in (query, key)
        )
    node.ignore(7, 8)
    keys, values = cached(key, node.optional(3)), cached(value, node.optional(4))
    query = views.reshape(query, [batch, groups, heads // groups, steps, features])
    scores = contract([(query, "bghsf"), (keys, "bgtf")], "bghst", element.wide)
    scale = scalar(node.get("scale", 0.0), element.wide)
    scale = scale if scale.known else 1 / s.sqrt(scalar(features, element.wide))

    def masked(score: Scalar) -> Scalar:
        sample, _, _, step, seen = position(5)
        return where(scalar(seen) <= past(sample) + step, score * scale, element.lowest)

    shares = softmax_along(mapped(scores.shape, [(scores, range(5))], masked), 4)
    y = converted(contract([(shares, "bghst"), (values, "bgtf")], "bghsf", element.wide), element)
    return [_joined(views.reshape(y, [batch, heads, steps, features])), keys, values]
