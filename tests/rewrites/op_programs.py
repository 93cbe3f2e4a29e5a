"""Programs for the rules that match and build ops, in several spellings."""

from itertools import pairwise
from math import prod

from support import main


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


class Program:
    """Each method adds ops, and returns the name of their result."""

    def __init__(self, element="f32"):
        self.element, self.parameters, self.lines, self.types, self.shapes = element, [], [], {}, {}

    def _name(self, shape, element=None):
        self.types[name := f"%t{len(self.types)}"] = tensor(shape, element or self.element)
        self.shapes[name] = tuple(shape)
        return name

    def argument(self, *shape, element=None):
        self.parameters.append(name := self._name(shape, element))
        return name

    def add(self, text, shape, element=None):
        """`TYPE` stands for the result's."""
        name = self._name(shape, element)
        self.lines.append(f"{name} = {text.replace('TYPE', self.types[name])}")
        return name

    def typed(self, *names):
        return f"{', '.join(names)} : {', '.join(self.types[name] for name in names)}"

    def size(self, name, axis):
        self.lines.append(f"%size{len(self.lines)} = tensor.dim {name}, %c{axis} : {self.types[name]}")
        return f"%size{len(self.lines) - 1}"

    def filled(self, shape, value="0", sizes="", element=None):
        kind = element or self.element
        self.lines.append(
            f"%s{len(self.lines)} = arith.constant {value}{'.0' * (value == '0' and 'f' in kind)} : {kind}"
        )
        return self.add(f"tensor.splat %s{len(self.lines) - 1}{f'[{sizes}]' * bool(sizes)} : TYPE", shape, element)

    def named(self, op, operands, shape, init=None):
        init = init or self.filled(shape)
        return self.add(f"linalg.{op} ins({self.typed(*operands)}) outs({self.typed(init)}) -> TYPE", shape)

    def generic(self, subscripts, operands, body, init):
        """As in einsum. The body has %a, %b and %c of the operands and %o of the init, and ends with %r. `T` is the type."""
        maps = subscripts.replace("->", ",").split(",")
        loops = sorted(set("".join(maps)) - {"0"})
        listed = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(one)})>" for one in maps)
        kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
        names = zip([*"abc"[: len(operands)], "o"], [*operands, init], strict=True)
        arguments = ", ".join(f"%{name}: {self.types[given][7:-1].split('x')[-1]}" for name, given in names)
        scalars = "\n".join(f"{line} : T" if " : " not in line else line for line in body.split("; "))
        return self.add(
            f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}} ins({self.typed(*operands)})"
            f" outs({self.typed(init)}) {{ ^bb0({arguments}):\n{scalars}\nlinalg.yield %r : T }} -> TYPE".replace(
                " T\n", f" {self.element}\n"
            ).replace(" T }", f" {self.element} }}"),
            self.shapes[init],
        )

    def text(self, result):
        parameters = ", ".join(f"{name}: {self.types[name]} READ_ONLY" for name in self.parameters)
        return main(f"({parameters}) -> {self.types[result]}", *self.lines, f"return {self.typed(result)}")


def chain(sizes, spelling="named", element="i32", flags=""):
    """From the left. A last size of None stands for a vector."""
    p, batch = Program(element), (2,) * (spelling == "batch")
    so_far = p.argument(*batch, *sizes[:2], element="i8" if spelling == "narrow" else None)
    letter = "f" if "f" in element else "i"
    body = f"%m = arith.mul{letter} %b, %a {flags}; %r = arith.add{letter} %m, %o {flags}"
    for number, (inner, columns) in enumerate(pairwise(sizes[1:])):
        shape = (*batch, sizes[0], columns)
        if columns is None:
            so_far = p.named("matvec", [so_far, p.argument(inner)], shape[:1])
        elif spelling == "generic":
            so_far = p.generic("jk,ik->ij", [p.argument(columns, inner), so_far], body, p.filled(shape))
        elif spelling == "same":
            so_far = p.named("matmul", [so_far, p.parameters[0]], shape)
        else:
            right = p.argument(*batch, inner, columns, element="i8" if spelling == "narrow" else None)
            is_biased = spelling == "biased" and number == len(sizes) - 3
            init = p.add("arith.constant dense<0> : TYPE", shape) if spelling == "dense" else None
            init = p.argument(*shape) if is_biased else init
            if spelling == "dynamic":
                init = p.filled(shape, sizes=", ".join([p.size(so_far, 0), p.size(right, 1)][: shape.count("?")]))
            so_far = p.named("batch_matmul" if batch else "matmul", [so_far, right], shape, init)
    return p.text(so_far)


def backward(width, depth, spelling):
    """Through layers of products and ReLUs, and back to the input."""
    p, shape = Program(), (2, width)
    x, weights, kept = p.argument(*shape), [p.argument(width, width) for _ in range(depth)], []
    for weight in weights:
        before = p.named("matmul", [x, weight], shape)
        relu = "%r = arith.maximumf %a, %f0"
        if spelling == "torch":
            relu = "%on = arith.cmpf ugt, %a, %f0; %r = arith.select %on, %a, %f0"
        x = p.generic("ij->ij", [before], relu, p.add("tensor.empty() : TYPE", shape))
        kept.append(before if spelling == "before" else x)
    gradient = p.add(f"math.tanh {x} : TYPE", shape)
    for weight, activation in zip(weights[::-1], kept[::-1], strict=True):
        if spelling == "tensors":
            zeros, kind = p.filled(shape), p.types[activation]
            on = p.add(f"arith.cmpf ogt, {activation}, {zeros} : {kind}", shape, "i1")
            gated = p.add(f"arith.select {on}, {gradient}, {zeros} : {p.types[on]}, TYPE", shape)
        else:
            body = {
                "torch": "%zero = arith.constant 0.0; %off = arith.cmpf ule, %b, %zero; %r = arith.select %off, %zero, %a",
                "product": "%on = arith.cmpf olt, %f0, %b; %n = arith.uitofp %on : i1 to f32; %r = arith.mulf %a, %n",
            }.get(spelling, "%on = arith.cmpf ogt, %b, %f0; %r = arith.select %on, %a, %f0")
            gated = p.generic("ij,ij->ij", [gradient, activation], body, p.add("tensor.empty() : TYPE", shape))
        product = "%m = arith.mulf %a, %b; %r = arith.addf %o, %m"
        gradient = p.generic("ik,jk->ij", [gated, weight], product, p.filled(shape))
    return p.text(gradient)


def attention(lead, keys, spelling="fused", width=4):
    """`lead` has the sizes of the heads, and of the queries."""
    p, rows, heads = Program(), "abc"[: len(lead)], "abc"[: len(lead)][:-1]
    q, k, v = p.argument(*lead, width), *(p.argument(*lead[:-1], keys, width) for _ in range(2))
    wide, size = (*lead, keys), p.size(k, len(heads)) if keys == "?" else ""
    product = "%m = arith.mulf %a, %b; %r = arith.addf %o, %m"

    def blank(shape=wide):
        return p.add(f"tensor.empty({size * (shape == wide)}) : TYPE", shape)

    scores = p.generic(f"{rows}y,{heads}xy->{rows}x", [q, k], product, p.filled(wide, sizes=size))
    if spelling == "masked":
        body = "%s = arith.mulf %a, %f2; %r = arith.addf %s, %b"
        scores = p.generic(f"{rows}x,x->{rows}x", [scores, p.argument(keys)], body, blank())
    each, shape = (f"{rows}0", (*lead, 1)) if spelling == "kept" else (rows, lead)

    def by_row(x, statistic, body):
        if spelling == "broadcast":
            statistic = p.add(
                f"linalg.broadcast ins({p.typed(statistic)}) outs({p.typed(blank())}) dimensions = [{len(lead)}]", wide
            )
        return p.generic(
            f"{rows}x,{f'{rows}x' if spelling == 'broadcast' else each}->{rows}x", [x, statistic], body, blank()
        )

    if spelling == "named":
        weights = p.add(
            f"linalg.softmax dimension({len(lead)}) ins({p.typed(scores)}) outs({p.typed(blank())}) -> TYPE", wide
        )
    else:
        top = p.generic(f"{rows}x->{each}", [scores], "%r = arith.maxnumf %a, %o", p.filled(shape, "0xFF800000"))
        if spelling == "scaled":
            weights = by_row(scores, top, "%d = arith.subf %a, %b; %s = arith.mulf %d, %f2; %r = math.exp %s")
        elif spelling == "fused":
            weights = by_row(scores, top, "%d = arith.subf %a, %b; %r = math.exp %d")
        else:
            weights = p.add(f"math.exp {by_row(scores, top, '%r = arith.subf %a, %b')} : TYPE", wide)
        total = p.generic(f"{rows}x->{each}", [weights], "%r = arith.addf %a, %o", p.filled(shape))
        if spelling == "reciprocal":
            weights = by_row(weights, total, "%i = arith.divf %f1, %b; %r = arith.mulf %a, %i")
        elif spelling != "late":
            weights = by_row(weights, total, "%r = arith.divf %a, %b")
    if spelling == "reshaped":
        groups, lead, rows, heads = "[[0, 1], [2], [3]]", (prod(lead[:2]), lead[2]), "ab", "a"
        weights, v = (
            p.add(f"tensor.collapse_shape {x} {groups} : {p.types[x]} into TYPE", (lead[0], *p.shapes[x][2:]))
            for x in (weights, v)
        )
    out = p.generic(f"{rows}y,{heads}yx->{rows}x", [weights, v], product, p.filled((*lead, width)))
    if spelling == "late":
        out = p.generic(f"{rows}x,{rows}->{rows}x", [out, total], "%r = arith.divf %a, %b", blank((*lead, width)))
    return p.text(out)
