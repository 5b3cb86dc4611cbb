"""Random graphs, each node written once for the engine and once for NumPy.

The NumPy side also takes complex numbers: with inputs `x + ihv` for a tiny `h`, the imaginary part
of a result is `h` times its exact derivative along `v`. So the reference needs no gradient rules.
"""

import dataclasses

import numpy as np
import scipy.special

STEP = 1e-30
EPSILON = 0.25  # of the norms: large, so that they do not magnify rounding errors
MOMENTUM = 0.75


class Reference:
    """The state of one evaluation in NumPy."""

    def __init__(self, training):
        self.training = training
        self.statistics = {}  # those of the batch, by the names of the moving ones
        self.is_smooth = True

    def maximum(self, a, b):
        # Near a corner, float32 may rightly take the other side, and so another derivative.
        gap = a - b
        self.is_smooth &= not np.any((abs(gap.real) < 1e-5) & (gap.imag != 0))
        return np.where(gap.real > 0, a, b)

    def minimum(self, a, b):
        return -self.maximum(-a, -b)

    def leaky(self, x, slope):
        positive = self.maximum(x, 0)
        return positive + slope * (x - positive)


@dataclasses.dataclass(eq=False)
class Node:
    name: str
    sample: np.ndarray  # its value when the graph was made
    inputs: tuple = ()
    in_engine: object = None  # (F, *inputs)
    in_numpy: object = None  # (Reference, *inputs)
    role: str = ""  # of a variable: "data", "parameter" or "statistic"
    centre: float = 0
    spread: float = 1

    @property
    def shape(self):
        return self.sample.shape

    def draw(self, rng):
        values = self.centre + self.spread * rng.uniform(-1, 1, self.shape)
        return values.astype("float32").astype("float64")


def convolve(x, weight, stride, pad, groups):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], axis=(2, 3))
    windows = windows[:, :, ::stride, ::stride].transpose(0, 2, 3, 1, 4, 5)
    rows = windows.reshape(-1, groups, weight[0].size).swapaxes(0, 1)
    product = rows @ weight.reshape(groups, -1, weight[0].size).swapaxes(1, 2)
    return product.swapaxes(0, 1).reshape(*windows.shape[:3], -1).transpose(0, 3, 1, 2)


def along(vector, axis, rank):
    return vector.reshape([-1 if each == axis else 1 for each in range(rank)])


def softmax(x, axis):
    powers = np.exp(x - x.real.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


ACTIVATIONS = {
    "relu": (lambda F, x: F.relu(x), lambda R, x: R.maximum(x, 0)),
    "relu6": (lambda F, x: F.clip(x, 0, 0.75), lambda R, x: R.minimum(R.maximum(x, 0), 0.75)),
    "floor": (lambda F, x: F.maximum(x, -0.25), lambda R, x: R.maximum(x, -0.25)),
    "ceiling": (lambda F, x: F.minimum(x, 0.5), lambda R, x: R.minimum(x, 0.5)),
    "low ceiling": (lambda F, x: F.minimum(x, -0.375), lambda R, x: R.minimum(x, -0.375)),
    "leaky": (lambda F, x: F.LeakyReLU(x, slope=0.125), lambda R, x: R.leaky(x, 0.125)),
    "gelu": (
        lambda F, x: F.LeakyReLU(x, act_type="gelu"),
        lambda R, x: x * (1 + scipy.special.erf(x / 2**0.5)) / 2,
    ),
}
MAPS = {
    "tanh": (lambda F, x: F.tanh(x), lambda R, x: np.tanh(x)),
    "sigmoid": (lambda F, x: F.sigmoid(x), lambda R, x: 1 / (1 + np.exp(-x))),
    "square": (lambda F, x: F.square(x), lambda R, x: x * x),
    "abs": (lambda F, x: F.abs(x), lambda R, x: R.maximum(x, -x)),
    "negate": (lambda F, x: -x, lambda R, x: -x),
    "scale": (lambda F, x: x * -0.75, lambda R, x: x * -0.75),
    "shift": (lambda F, x: 0.5 + x, lambda R, x: 0.5 + x),
    "from one": (lambda F, x: 1 - x, lambda R, x: 1 - x),
    "identity": (lambda F, x: F.identity(x), lambda R, x: x),
    "block": (lambda F, x: F.BlockGrad(x), lambda R, x: x.real),
    "ones": (lambda F, x: F.ones_like(x), lambda R, x: np.ones(x.shape)),
    "widened": (lambda F, x: F.cast(F.cast(x, "float64") * 2, "float32"), lambda R, x: x * 2),
}
PAIRS = {
    "add": (lambda F, a, b: F.broadcast_add(a, b), lambda R, a, b: a + b),
    "subtract": (lambda F, a, b: F.broadcast_sub(a, b), lambda R, a, b: a - b),
    "multiply": (lambda F, a, b: F.broadcast_mul(a, b), lambda R, a, b: a * b),
    "divide": (lambda F, a, b: F.broadcast_div(a, b * b + 1), lambda R, a, b: a / (b * b + 1)),
    "maximum": (lambda F, a, b: F.broadcast_maximum(a, b), lambda R, a, b: R.maximum(a, b)),
}


class Graph:
    """Mostly the chains that plans fuse, with the branches and views that make fusing unsafe.

    Extents repeat, so that code which mistakes one axis for another still finds shapes that fit.
    """

    def __init__(self, rng):
        self.rng = rng
        self.nodes = []
        self.is_large = rng.random() < 0.04  # enough for threads, tiles and depth-first blocks
        side = 40 if self.is_large else self.pick([2, 4, 4, 6])
        self.extents = [8, 16] if self.is_large else [side, side, side, 1, 3, 16, 19]
        batch = 1 if self.is_large else self.pick([1, 2, side])
        last = self.variable((batch, self.pick(self.extents), side, side), "data")
        if self.is_large:
            last = self.inverted_residual(last)
        steps = [self.layer] * 4 + [self.pair] * 3 + [self.view] * 3 + [self.map] * 2
        steps += [self.activation, self.batch_norm, self.reduction, self.join, self.window]
        steps += [self.residual] * 3 + [self.selection]
        for _ in range(rng.integers(2, 5 if self.is_large else 12)):
            last = self.pick(steps)(last if rng.random() < 0.85 else self.pick(self.values()))
            if (size := abs(last.sample).max()) > 4:
                last = self.scaled(last, 2.0 ** -int(np.log2(size)))
        computed = [node for node in self.nodes if node.inputs]
        self.outputs = [last, *(self.pick(computed) for _ in range(self.pick([0, 0, 1, 2])))]
        needed = set(self.outputs)
        for node in reversed(self.nodes):
            needed.update(node.inputs if node in needed else ())
        self.nodes = [node for node in self.nodes if node in needed]
        self.variables = [node for node in self.nodes if node.role]

    def evaluate(self, context, variables):
        """The outputs. `context` is `mx.nd`, `mx.sym` or a `Reference`."""
        values = {}
        for node in self.nodes:
            function = node.in_numpy if isinstance(context, Reference) else node.in_engine
            inputs = [values[each] for each in node.inputs]
            values[node] = variables[node.name] if node.role else function(context, *inputs)
        return [values[node] for node in self.outputs]

    def following(self, names):
        """These variables, and the nodes that depend on them."""
        found = set()
        for node in self.nodes:
            if node.name in names or found.intersection(node.inputs):
                found.add(node)
        return found

    def __str__(self):
        lines = [
            f"{node.name}{node.shape} <- {[each.name for each in node.inputs]}"
            for node in self.nodes
        ]
        return "\n".join([*lines, f"outputs: {[node.name for node in self.outputs]}"])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def values(self):
        return [node for node in self.nodes if node.role not in ("statistic", "fixed")]

    def variable(self, shape, role="parameter", **distribution):
        node = Node(f"{role}{len(self.nodes)}", np.empty(shape), role=role, **distribution)
        node.sample = node.draw(self.rng)
        self.nodes.append(node)
        return node

    def apply(self, name, inputs, in_engine, in_numpy):
        sample = in_numpy(Reference(False), *(node.sample for node in inputs))
        self.nodes.append(Node(f"{name}#{len(self.nodes)}", sample, inputs, in_engine, in_numpy))
        return self.nodes[-1]

    def operand(self, shape, spread=1):
        """A value of this shape: an earlier one, or a new variable or an expression of one."""
        shape = tuple(shape)
        earlier = [node for node in self.values() if node.shape == shape and node.spread == spread]
        if earlier and self.rng.random() < 0.6:
            return self.pick(earlier)
        role = "data" if self.rng.random() < 0.15 else "parameter"
        if self.rng.random() < 0.15:
            stored = self.variable(shape[::-1], role, spread=spread)
            return self.apply("T", (stored,), lambda F, x: F.transpose(x), lambda R, x: x.T)
        node = self.variable(shape, role, spread=spread)
        return self.apply("tanh", (node,), *MAPS["tanh"]) if self.rng.random() < 0.15 else node

    def scaled(self, x, factor):
        return self.apply("scaled", (x,), lambda F, x: x * factor, lambda R, x: x * factor)

    def map(self, x, table=MAPS):
        name = self.pick(list(table))
        return self.apply(name, (x,), *table[name])

    def activation(self, x):
        if len(x.shape) < 2 or self.rng.random() < 0.85:
            return (
                self.apply("relu", (x,), *ACTIVATIONS["relu"])
                if self.coin()
                else self.map(x, ACTIVATIONS)
            )
        return self.apply(
            "prelu",
            (x, self.operand([x.shape[1]])),
            lambda F, x, slopes: F.LeakyReLU(x, slopes, act_type="prelu"),
            lambda R, x, slopes: R.leaky(x, along(slopes, 1, x.ndim)),
        )

    def coin(self):
        return bool(self.rng.integers(2))

    def pair(self, x, names=tuple(PAIRS)):
        rank = len(x.shape)
        kept = self.pick([range(rank), range(rank), [1], [rank - 1], [self.rng.integers(rank)], []])
        other = self.operand([n if axis in kept else 1 for axis, n in enumerate(x.shape)])
        name = self.pick(names)
        return self.apply(name, (x, other) if self.coin() else (other, x), *PAIRS[name])

    def layer(self, x):
        """A product, and some of what an epilogue or a fused BatchNorm takes in."""
        x = self.convolution(x) if len(x.shape) == 4 and self.rng.random() < 0.7 else self.dense(x)
        tail = [
            (0.15, self.view),
            (0.5, self.batch_norm),
            (0.2, lambda x: self.pair(x, ["multiply"])),
            (0.5, lambda x: self.pair(x, ["add"])),
            (0.1, lambda x: self.pair(x, ["add", "multiply"])),
            (0.6, self.activation),
            (0.2, self.activation),
        ]
        for chance, step in tail:
            x = step(x) if self.rng.random() < chance else x
        return x

    def residual(self, x):
        """The sum of two branches, either of which may be `x` itself or have other readers."""
        branches = []
        for depth in (self.pick([1, 1, 2]), self.pick([0, 1])):
            y = x
            for _ in range(depth):
                is_image = len(x.shape) == 4
                y = (
                    self.convolution(y, x.shape[1], stride=1)
                    if is_image
                    else self.dense(y, x.shape[-1])
                )
                y = self.batch_norm(y) if self.coin() else y
                y = (
                    self.pick([self.activation, self.transposed])(y)
                    if self.rng.random() < 0.3
                    else y
                )
            branches.insert(self.coin(), y)
        total = self.apply("add", branches, lambda F, a, b: a + b, lambda R, a, b: a + b)
        total = self.pair(total, ["add", "multiply"]) if self.rng.random() < 0.2 else total
        return self.activation(total) if self.rng.random() < 0.7 else total

    def transposed(self, x):
        """The same shape, in other strides if two extents are equal."""
        first = int(self.rng.integers(len(x.shape)))
        axes = first, self.pick([i for i, n in enumerate(x.shape) if n == x.shape[first]])
        return self.apply(
            f"swap {axes}", (x,), lambda F, x: F.swapaxes(x, *axes), lambda R, x: x.swapaxes(*axes)
        )

    def selection(self, x):
        if self.coin():
            return self.apply(
                "where",
                (self.variable(x.shape), x, self.operand(x.shape)),
                lambda F, test, a, b: F.where(test > 0.25, a, b),
                lambda R, test, a, b: np.where(test.real > 0.25, a, b),
            )
        axis, count = int(self.rng.integers(len(x.shape))), self.pick(self.extents)
        return self.apply(
            f"take {axis}",
            (x,),
            lambda F, x: F.take(x, F.arange(count) * 2, axis=axis, mode="wrap"),
            lambda R, x: x.take(np.arange(count) * 2, axis, mode="wrap"),
        )

    def convolution(self, x, filters=None, kernel=None, groups=None, stride=None):
        channels = x.shape[1]
        groups = groups or self.pick([1, 1, 1, channels])
        filters = filters or (channels if groups > 1 or self.coin() else self.pick(self.extents))
        kernel = kernel or self.pick([1, 3])
        stride, pad = stride or self.pick([1] * 5 + [2]), kernel // 2
        shape = (filters, channels // groups, kernel, kernel)
        inputs = [x, self.operand(shape, 1.5 / np.prod(shape[1:]) ** 0.5)]
        inputs += [self.operand([filters])] if self.coin() else []
        settings = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (pad,) * 2}
        return self.apply(
            f"convolution {settings}",
            inputs,
            lambda F, *inputs: F.Convolution(
                *inputs, num_filter=filters, num_group=groups, no_bias=len(inputs) == 2, **settings
            ),
            lambda R, x, weight, *bias: (
                convolve(x, weight, stride, pad, groups) + sum(along(b, 1, 4) for b in bias)
            ),
        )

    def inverted_residual(self, x):
        for filters, kernel, groups in [(96, 1, 1), (96, 3, 96), (x.shape[1], 1, 1)]:
            x = self.convolution(x, filters, kernel, groups)
            x = self.batch_norm(x) if self.coin() else x
            x = self.activation(x) if self.coin() else x
        return self.pair(x, ["add"])

    def dense(self, x, units=None):
        width = x.shape[-1]
        units = units or (width if self.coin() else self.pick(self.extents))
        if len(x.shape) > 2 and self.rng.random() < 0.3:
            inputs = (x, self.operand([*x.shape[:-2], width, units]))
            return self.apply(
                "batch_dot",
                inputs,
                lambda F, a, b: F.batch_dot(a, b) / width,
                lambda R, a, b: a @ b / width,
            )
        return self.apply(
            "dense",
            (x, self.operand([units, width], 1.5 / width**0.5), self.operand([units])),
            lambda F, *inputs: F.FullyConnected(*inputs, num_hidden=units, flatten=False),
            lambda R, x, weight, bias: x @ weight.T + bias,
        )

    def batch_norm(self, x):
        rank = len(x.shape)
        if rank < 2:
            return self.map(x)
        axis = self.pick([1, 1, 1, rank - 1])
        shape, others = [x.shape[axis]], tuple(set(range(rank)) - {axis})
        mean = self.variable(shape, "statistic")
        variance = self.variable(shape, "statistic", centre=1, spread=0.5)
        is_frozen, is_fixed = self.rng.random(2) < 0.15

        def in_numpy(R, x, *vectors):
            gamma, beta, centre, spread = (along(each, axis, rank) for each in vectors)
            if R.training and not is_frozen:
                centre = x.mean(others, keepdims=True)
                spread = ((x - centre) ** 2).mean(others, keepdims=True)
                R.statistics |= {mean.name: centre.ravel(), variance.name: spread.ravel()}
            return (x - centre) / np.sqrt(spread + EPSILON) * (1 if is_fixed else gamma) + beta

        gamma = self.variable(shape, "fixed") if is_fixed else self.operand(shape)
        settings = {"axis": axis, "use_global_stats": bool(is_frozen), "fix_gamma": bool(is_fixed)}
        return self.apply(
            f"batch_norm {settings}",
            (x, gamma, self.operand(shape), mean, variance),
            lambda F, *inputs: F.BatchNorm(*inputs, eps=EPSILON, momentum=MOMENTUM, **settings),
            in_numpy,
        )

    def view(self, x):
        shape, rank = x.shape, len(x.shape)
        axis = int(self.rng.integers(rank))
        order = tuple(map(int, self.rng.permutation(rank)))
        merged = (*shape[:axis], -1, *shape[axis + 2 :])
        target = self.pick(
            [merged, tuple(shape[i] for i in order), (1, *shape)[-4:] if rank < 4 else shape]
        )
        begin = int(self.rng.integers(shape[axis]))
        index = (*[slice(None)] * axis, slice(begin, None, self.pick([1, 1, 2, -1])))
        bounds = [[getattr(part, name) for part in index] for name in ("start", "stop", "step")]
        stretched = tuple(2 if n == 1 else n for n in shape)
        views = [
            (
                f"transpose {order}",
                lambda F, x: F.transpose(x, order),
                lambda R, x: x.transpose(order),
            ),
            ("reshape", lambda F, x: F.reshape(x, target), lambda R, x: x.reshape(target)),
            (f"slice {index}", lambda F, x: F.slice(x, *bounds), lambda R, x: x[index]),
            (f"flip {axis}", lambda F, x: F.flip(x, axis), lambda R, x: np.flip(x, axis)),
            (
                "broadcast",
                lambda F, x: F.broadcast_to(x, stretched),
                lambda R, x: np.broadcast_to(x, stretched),
            ),
        ]
        name, *functions = self.pick(views + views[:2])
        return self.apply(name, (x,), *functions)

    def reduction(self, x):
        axis = int(self.rng.integers(len(x.shape)))
        if self.coin():
            return self.apply(
                f"softmax {axis}",
                (x,),
                lambda F, x: F.softmax(x, axis=axis),
                lambda R, x: softmax(x, axis),
            )
        axes = tuple({axis, int(self.rng.integers(len(x.shape)))})
        mean = self.apply(
            f"mean {axes}",
            (x,),
            lambda F, x: F.mean(x, axis=axes, keepdims=True),
            lambda R, x: x.mean(axes, keepdims=True),
        )
        name = self.pick(["add", "multiply"])
        return self.apply(name, (x, mean), *PAIRS[name]) if self.coin() else mean

    def join(self, x):
        axis = int(self.rng.integers(len(x.shape)))
        other = self.operand(x.shape)
        if self.coin():
            return self.apply(
                "add_n", (x, other, x), lambda F, *all: F.add_n(*all), lambda R, *all: sum(all)
            )
        joined = self.apply(
            f"concat {axis}",
            (x, other) if self.coin() else (other, x),
            lambda F, a, b: F.concat(a, b, dim=axis),
            lambda R, a, b: np.concatenate([a, b], axis),
        )
        part = int(self.coin())
        return (
            joined
            if self.coin()
            else self.apply(
                f"half {part}",
                (self.map(joined),),
                lambda F, x: F.split(x, 2, axis=axis)[part],
                lambda R, x: np.split(x, 2, axis)[part],
            )
        )

    def window(self, x):
        if len(x.shape) != 4 or min(x.shape[2:]) < 2:
            return self.map(x)
        kind = self.pick(["max", "avg"])

        def in_numpy(R, x):
            combine = R.maximum if kind == "max" else lambda a, b: (a + b) / 2
            rows = combine(x[:, :, :-1], x[:, :, 1:])
            return combine(rows[..., :-1], rows[..., 1:])

        return self.apply(
            f"{kind} pool", (x,), lambda F, x: F.Pooling(x, kernel=(2, 2), pool_type=kind), in_numpy
        )
