"""An independent reference: Python itself runs a generated kernel, on PyTorch and its autograd."""

import ast
import itertools
from dataclasses import dataclass
from functools import reduce

import torch
from tiles import DTYPES, Memory, Tile, aligned, elementwise, promoted, with_gradient

import attile
import attile.language as al


@attile.kernel
def draw(seed, b, h, i, j):
    out = al.empty(seed.shape, al.f32)
    for n in al.grid(al.tiles(seed.shape[0])):
        out[n] = al.uniform(seed[n], b[n], h[n], i[n], j[n])
    return out


class ToTiles(ast.NodeTransformer):
    """Rewrites what Python would not hand to a tile's own methods."""

    def visit_Constant(self, node):
        return ast.Call(ast.Name("Tile", ast.Load()), [node], [])

    def visit_BoolOp(self, node):
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda x, y: ast.BinOp(x, operator, y), map(self.visit, node.values))

    def visit_UnaryOp(self, node):
        operator = ast.Invert() if isinstance(node.op, ast.Not) else node.op
        return ast.UnaryOp(operator, self.visit(node.operand))

    def visit_Compare(self, node):
        pairs = itertools.pairwise(map(self.visit, [node.left, *node.comparators]))
        tests = [ast.Compare(x, [op], [y]) for op, (x, y) in zip(node.ops, pairs, strict=True)]
        return reduce(lambda x, y: ast.BinOp(x, ast.BitAnd(), y), tests)

    def visit_AugAssign(self, node):
        node = self.generic_visit(node)
        if not isinstance(node.target, ast.Subscript):
            return node
        term = ast.UnaryOp(ast.USub(), node.value) if isinstance(node.op, ast.Sub) else node.value
        arguments = [node.target.value, node.target.slice, term]
        return ast.Expr(ast.Call(ast.Name("add_to", ast.Load()), arguments, []))


def reduction(function, identity):
    def apply(x, over):
        dim, size = x.dim(over), list(x.data.shape)
        size[dim] = 1
        # The identity gives an empty axis something to reduce.
        start = identity if x.data.is_floating_point() else 0
        data = x.data if x.data.shape[dim] else x.data.new_full(size, start)
        return Tile(function(data, dim), x.others(over))

    return staticmethod(apply)


@dataclass
class Noise:
    """A random relative error, in gradients and perhaps in values."""

    size: float
    in_values: bool
    largest_gradient: float = 0

    def disturb(self, x, size=None):
        return x * (1 + (self.size if size is None else size) * (2 * torch.rand_like(x) - 1))

    def in_gradient(self, data, size=None):
        def change(gradient):
            if gradient.numel():
                self.largest_gradient = max(self.largest_gradient, float(gradient.abs().max()))
            return self.disturb(gradient, size)

        return with_gradient(data, change)


def extreme(function):
    """The language leaves open how the gradient of a tie is shared."""

    def apply(self, x, y):
        def choose(x, y):
            if self.noise:
                x, y = (self.noise.in_gradient(it, 4.0 * (x == y)) for it in (x, y))
            return function(x, y)

        return elementwise(choose)(x, y)

    return apply


class Language:
    """The built-in names. With `noise`, it disturbs whatever a kernel may round."""

    def __init__(self, noise, has_softmax):
        self.noise, self.has_softmax = noise, has_softmax

    def noisy(self, data):
        if not self.noise:
            return data
        return self.noise.in_gradient(self.noise.disturb(data) if self.noise.in_values else data)

    def arange(self, *bounds):
        return Tile(torch.tensor(range(*bounds), dtype=torch.int64), [object()])

    def tiles(self, *bounds, size=None):
        """One tile, even an empty one, unless the kernel may see their size."""
        if size is None or self.has_softmax:
            return [self.arange(*bounds)]
        span = range(*bounds)
        return [self.arange(at, min(at + int(size), span.stop)) for at in span[:: int(size)]]

    def range(self, *bounds):
        return map(Tile, range(*bounds))

    def grid(self, *dimensions):
        ranges = [self.range(it) if isinstance(it, Tile) else it for it in dimensions]
        return itertools.product(*ranges) if len(ranges) > 1 else ranges[0]

    def zeros(self, shape, dtype):
        return Memory(torch.zeros([int(size) for size in shape], dtype=dtype), dtype)

    empty = zeros

    def add_to(self, tensor, subscripts, term):
        tensor.__setitem__(subscripts, term, adds=True)

    def where(self, test, x, y):
        axes, (test, *sides) = aligned(test, x, y)
        return Tile(torch.where(test, *promoted(sides)), axes)

    def cdiv(self, x, y):
        return -(-x // y)

    def clamp(self, x, least, most):
        return elementwise(torch.clamp)(x, least, most)

    minimum, maximum = extreme(torch.minimum), extreme(torch.maximum)
    sum = reduction(torch.sum, 0)
    max, min = reduction(torch.amax, -torch.inf), reduction(torch.amin, torch.inf)
    any, all = reduction(torch.any, 0), reduction(torch.all, 1)

    def cumsum(self, x, over):
        return Tile(x.data.cumsum(x.dim(over)), x.axes)

    def mma(self, x, y, over):
        axes = list(dict.fromkeys(x.axes + y.axes))
        kept = [axis for axis in axes if axis is not over.axes[0]]
        left, right, result = ([*map(axes.index, it)] for it in (x.axes, y.axes, kept))
        product = torch.einsum(self.noisy(x.data), left, self.noisy(y.data), right, result)
        return Tile(self.noisy(product), kept)

    def online_softmax(self, s, over):
        lse = reduction(torch.logsumexp, -torch.inf)(elementwise(lambda x: x)(s), over)
        shift = lse.data.nan_to_num(neginf=0)
        shift = Tile(self.noise.in_gradient(shift) if self.noise else shift, lse.axes)
        return elementwise(torch.exp)(s - shift), lse

    def uniform(self, *arguments):
        """The tests of the library check its values, so here the evaluator supplies them."""
        axes, data = aligned(*arguments)
        return Tile(draw(*(x.flatten() for x in data)).view(data[0].shape), axes)


def run(source, arguments, noise=None):
    """The results of the kernel `fuzzed`. Tensors come as a `Memory`."""
    language = Language(noise, "online_softmax" in source)
    names = {name: getattr(language, name) for name in vars(Language) if name[0] != "_"}
    names |= {"abs": elementwise(torch.abs)}
    for name in "exp", "floor", "logaddexp", "sigmoid", "tanh":
        names[name] = elementwise(getattr(torch, name), floats=True)
    names |= DTYPES | {"Tile": Tile, "inf": Tile(torch.inf), "kernel": lambda function: function}
    tree = ast.fix_missing_locations(ToTiles().visit(ast.parse(source)))
    exec(compile(tree, "<fuzzed>", "exec"), names)
    return names["fuzzed"](
        **{name: it if isinstance(it, Memory) else Tile(it) for name, it in arguments.items()}
    )
