"""Neural networks of any depth and width."""

from exporter import Exporter, Tensor

ADD, SUBTRACT, MULTIPLY, DIVIDE = (f"%y = arith.{op} %x0, %x1" for op in ("addf", "subf", "mulf", "divf"))
SUM = "%y = arith.addf %x0, %out"


def cnn(blocks: int = 2, channels: int = 8, size: int = 16) -> str:
    """Each block is a residual pair of convolutions, then two densely connected ones and a transition."""
    net = Exporter()
    x = _relu(net, _convolve(net, net.argument(1, 3, size, size), channels, 3))
    for _ in range(blocks):
        inner = _convolve(net, _relu(net, _convolve(net, x, channels, 3)), channels, 3)
        features = [x := _relu(net, net.elementwise(ADD, inner, x))]
        for _ in range(2):
            bottleneck = _relu(net, _convolve(net, x, channels, 1))
            features.append(_relu(net, _convolve(net, bottleneck, channels // 2, 3)))
            x = net.concat(features, axis=1)
        x = _relu(net, _convolve(net, x, channels, 1))
    pooling = "pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}"
    x = net.named(pooling, [x, net.empty((2, 2))], net.fill((1, channels, size // 2, size // 2), -1e30))
    return net.text(_linear(net, net.reshape(x, [[0], [1, 2, 3]], (1, channels * (size // 2) ** 2)), 10))


def transformer(layers: int = 2, tokens: int = 16, width: int = 32, heads: int = 4) -> str:
    """An encoder that normalizes before each attention and each feed-forward layer."""
    net = Exporter()
    x = net.argument(tokens, width)
    for _ in range(layers):
        x = net.elementwise(ADD, x, _attend(net, _normalize(net, x), heads))
        x = net.elementwise(ADD, x, _linear(net, _relu(net, _linear(net, _normalize(net, x), 4 * width)), width))
    return net.text(_normalize(net, x))


def transformer_of_size(ops: int) -> str:
    """A transformer with about this many ops, not counting those in the bodies of others."""
    one, two = (transformer(layers).count("\n  %") for layers in (1, 2))
    return transformer(max(1, round(ops / (two - one))))


def training_step(layers: int = 3, batch: int = 8, width: int = 32) -> str:
    """One step of gradient descent with momentum on a perceptron. It returns the new weights and momenta."""
    net = Exporter()
    activations, target = [net.argument(batch, width)], net.argument(batch, width)
    parameters = [(net.argument(width, width), net.argument(width, width)) for _ in range(layers)]
    for weight, _ in parameters:
        activations.append(net.elementwise("%y = math.tanh %x0", _matmul(net, activations[-1], weight)))
    error, updated = net.elementwise(SUBTRACT, activations[-1], target), list[Tensor]()
    derivative = f"%s = arith.mulf %x1, %x1; %d = arith.subf {net.constant(1)}, %s; %y = arith.mulf %x0, %d"
    decay = f"%s = arith.mulf %x0, {net.constant(0.9)}; %y = arith.addf %s, %x1"
    descend = f"%s = arith.mulf %x1, {net.constant(0.01)}; %y = arith.subf %x0, %s"
    for layer, (weight, momentum) in reversed(list(enumerate(parameters))):
        error = net.elementwise(derivative, error, activations[layer + 1])
        gradient = _matmul(net, net.transpose(activations[layer], 1, 0), error)
        if layer:
            error = _matmul(net, error, net.transpose(weight, 1, 0))
        momentum = net.elementwise(decay, momentum, gradient)
        updated[:0] = [net.elementwise(descend, weight, momentum), momentum]
    return net.text(*updated)


def _relu(net: Exporter, x: Tensor) -> Tensor:
    return net.elementwise(f"%y = arith.maximumf %x0, {net.constant(0)}", x)


def _convolve(net: Exporter, x: Tensor, channels: int, window: int) -> Tensor:
    shape = (1, channels, *x.shape[2:])
    weight, bias = net.argument(channels, x.shape[1], window, window), net.argument(channels)
    padded = net.pad(x, [0, 0, window // 2, window // 2]) if window > 1 else x
    op = "conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>}"
    return net.named(op, [padded, weight], net.broadcast(bias, shape, [0, 2, 3]))


def _matmul(net: Exporter, left: Tensor, right: Tensor) -> Tensor:
    op = "batch_matmul" if len(left.shape) == 3 else "matmul"
    return net.named(op, [left, right], net.fill((*left.shape[:-1], right.shape[-1])))


def _linear(net: Exporter, x: Tensor, width: int) -> Tensor:
    weight = net.transpose(net.argument(width, x.shape[-1]), 1, 0)
    return net.elementwise(ADD, _matmul(net, x, weight), net.argument(width))


def _normalize(net: Exporter, x: Tensor) -> Tensor:
    squares = net.reduce_rows(SUM, net.elementwise(MULTIPLY, x, x))
    mean = f"%m = arith.divf %x0, {net.constant(x.shape[-1])}; %s = arith.addf %m, {net.constant(1e-5)}"
    scale = net.elementwise(f"{mean}; %y = math.rsqrt %s", squares)
    return net.elementwise(MULTIPLY, net.elementwise(MULTIPLY, x, scale), net.argument(x.shape[-1]))


def _attend(net: Exporter, x: Tensor, heads: int) -> Tensor:
    (tokens, width), groups = x.shape, [[0], [1, 2]]
    query, key, value = (net.reshape(_linear(net, x, width), groups, (tokens, heads, width // heads)) for _ in "qkv")
    scores = _matmul(net, net.transpose(query, 1, 0, 2), net.transpose(key, 1, 2, 0))
    scores = net.elementwise(f"%y = arith.mulf %x0, {net.constant((heads / width) ** 0.5)}", scores)
    greatest = net.reduce_rows("%y = arith.maximumf %x0, %out", scores, -1e30)
    powers = net.elementwise("%y = math.exp %x0", net.elementwise(SUBTRACT, scores, greatest))
    mixed = _matmul(net, net.elementwise(DIVIDE, powers, net.reduce_rows(SUM, powers)), net.transpose(value, 1, 0, 2))
    return _linear(net, net.reshape(net.transpose(mixed, 1, 0, 2), groups, x.shape), width)
