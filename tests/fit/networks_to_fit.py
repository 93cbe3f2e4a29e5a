"""Small networks whose peak each kind of restructuring lowers."""

from support import main


def _type(*shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def zeros(name, kind):
    return f"""
        {name}_empty = tensor.empty() : {kind}
        {name} = linalg.fill ins(%f0 : f32) outs({name}_empty : {kind}) -> {kind}"""


def product(name, left, right, rows, inner, columns):
    kind = _type(rows, columns)
    return f"""{zeros(f"{name}_zeros", kind)}
        {name} = linalg.matmul ins({left}, {right} : {_type(rows, inner)}, {_type(inner, columns)}) outs({name}_zeros : {kind}) -> {kind}"""


def mlp(rows=16, hidden=64):
    return main(f"""(%x: {_type(rows, 4)}, %up: {_type(4, hidden)}, %down: {_type(hidden, 4)}) -> {_type(rows, 4)}
        {product("%wide", "%x", "%up", rows, 4, hidden)}
        %active = math.absf %wide : {_type(rows, hidden)}
        {product("%y", "%active", "%down", rows, hidden, 4)}
        return %y : {_type(rows, 4)}""")


def convolutions(size=16):
    """Each element of the last result needs all channels of the two before it, and no reduction may be cut."""

    def layer(name, source, weights, before, after):
        padded, kind = _type(1, size + 2, size + 2, before), _type(1, size, size, after)
        return f"""{zeros(f"{name}_zeros", kind)}
        {name}_padded = tensor.pad {source} low[0, 1, 1, 0] high[0, 1, 1, 0] {{
          ^bb0(%n: index, %i: index, %j: index, %c: index):
            tensor.yield %f1 : f32
        }} : {_type(1, size, size, before)} to {padded}
        {name} = linalg.conv_2d_nhwc_hwcf ins({name}_padded, {weights} : {padded}, {_type(3, 3, before, after)}) outs({name}_zeros : {kind}) -> {kind}"""

    image = _type(1, size, size, 1)
    return main(f"""(%x: {image}, %u: {_type(3, 3, 1, 8)}, %v: {_type(3, 3, 8, 1)}) -> {image}
        {layer("%wide", "%x", "%u", 1, 8)}
        {layer("%y", "%wide", "%v", 8, 1)}
        return %y : {image}""")


SQUARE = _type(16, 16)

# `%kept` is live across two products that are each needed whole.
SKIP = main(f"""(%x: {_type(16, 1)}, %y: {_type(1, 16)}) -> {SQUARE}
    {product("%kept", "%x", "%y", 16, 1, 16)}
    {product("%a", "%kept", "%kept", 16, 16, 16)}
    {product("%b", "%a", "%a", 16, 16, 16)}
    {product("%c", "%b", "%b", 16, 16, 16)}
    %sum = arith.addf %c, %kept : {SQUARE}
    return %sum : {SQUARE}""")


def updates(count=6):
    """All gradients come first, and then all updates."""
    weights = ", ".join(f"%w{n}: {SQUARE} WRITABLE" for n in range(count))
    gradients = "".join(product(f"%g{n}", f"%w{n}", f"%w{n}", 16, 16, 16) for n in range(count))
    steps = "\n".join(
        f"%new{n} = linalg.sub ins(%w{n}, %g{n} : {SQUARE}, {SQUARE}) outs(%w{n} : {SQUARE}) -> {SQUARE}"
        for n in range(count)
    )
    kinds = ", ".join([SQUARE] * count)
    return main(
        f"({weights}) -> ({kinds}){gradients}", steps, f"return {', '.join(f'%new{n}' for n in range(count))} : {kinds}"
    )


def there_and_back(layers):
    """Each layer keeps three tensors for the way back, so no single one matters to the peak."""
    lines = ["%x0 = math.absf %x : " + SQUARE]
    for n in range(layers):
        lines += [product(f"%p{n}", f"%x{n}", "%w", 16, 16, 16), f"%q{n} = arith.negf %p{n} : {SQUARE}"]
        lines += [f"%r{n} = arith.minimumf %q{n}, %x : {SQUARE}", f"%x{n + 1} = arith.subf %r{n}, %x : {SQUARE}"]
    lines += [product(f"%g{layers}", f"%x{layers}", "%w", 16, 16, 16)]
    for n in reversed(range(layers)):
        lines += [f"%a{n} = arith.subf %g{n + 1}, %r{n} : {SQUARE}", f"%b{n} = arith.subf %a{n}, %q{n} : {SQUARE}"]
        lines += [f"%d{n} = arith.subf %b{n}, %p{n} : {SQUARE}", product(f"%g{n}", "%w", f"%d{n}", 16, 16, 16)]
    return main(f"(%x: {SQUARE} READ_ONLY, %w: {SQUARE} READ_ONLY) -> {SQUARE}", *lines, f"return %g0 : {SQUARE}")
