"""The language's tiles and tensors on PyTorch, with floats in float64."""

import operator

import torch

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "i64": torch.int64,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}


def widened(data):
    if data.dtype == torch.bool:
        return data
    return data.double() if data.is_floating_point() else data.long()


def rounded(data, dtype):
    """The gradient passes unchanged between floats."""
    if not dtype.is_floating_point:
        if data.is_floating_point() and dtype != torch.bool:
            data = data.nan_to_num(0).clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        return widened(data.to(dtype))
    most = torch.finfo(dtype).max if dtype.itemsize == 1 else torch.inf
    result = data.detach().float().clamp(-most, most).to(dtype).double()
    return result + (data - data.detach()).nan_to_num(0) if data.requires_grad else result


def with_gradient(data, change):
    """The same data. The gradient of this one use goes through `change`."""
    if data.requires_grad:
        data = data.view_as(data)
        data.register_hook(change)
    return data


class Tile:
    """`data` has a dimension for each of `axes`, which are any distinct objects."""

    def __init__(self, data, axes=()):
        if not torch.is_tensor(data):
            data = torch.tensor(data)
        self.data, self.axes = widened(data), tuple(axes)

    def __index__(self):
        return int(self.data)

    def __bool__(self):
        return bool(self.data)

    def to(self, dtype):
        return Tile(rounded(self.data, dtype), self.axes)

    def dim(self, over):
        return self.axes.index(over.axes[0])

    def others(self, over):
        return [axis for axis in self.axes if axis is not over.axes[0]]

    def along(self, axes):
        """The data, with a dimension for each of these axes."""
        data = self.data.permute([self.axes.index(axis) for axis in axes if axis in self.axes])
        return data[tuple(slice(None) if axis in self.axes else None for axis in axes)]


def aligned(*tiles):
    """The axes of all the tiles, and the data of each over those."""
    axes = tuple(dict.fromkeys(axis for tile in tiles for axis in tile.axes))
    return axes, torch.broadcast_tensors(*(tile.along(axes) for tile in tiles))


def promoted(operands, floats=False):
    if floats or any(x.is_floating_point() for x in operands):
        return [x if x.is_floating_point() else x.float().double() for x in operands]
    return (
        operands if all(x.dtype == torch.bool for x in operands) else [x.long() for x in operands]
    )


def elementwise(function, floats=False):
    def apply(*tiles):
        axes, operands = aligned(*tiles)
        # The language takes a gradient of 0 times an infinite derivative as 0.
        operands = [with_gradient(x, lambda g: g.nan_to_num(0)) for x in operands]
        return Tile(function(*promoted(operands, floats)), axes)

    return apply


def dividing(function):
    def apply(x, y):
        # -2^63 // -1 would trap, and (-x) // 1 is the same.
        x, divisor = x.where(y != -1, -x), y.where((y != -1) & (y != 0), 1)
        return function(x, divisor).where(y != 0, 0)

    return apply


def shifting(function):
    return lambda x, y: function(x, y.where((y >= 0) & (y < 64), 64))


ORDINARY = "add sub mul truediv neg invert and or xor lt le gt ge eq ne"
OPERATORS = {"floordiv": dividing, "mod": dividing, "lshift": shifting, "rshift": shifting}
for name in *OPERATORS, *ORDINARY.split():
    function = getattr(operator, f"__{name}__")
    function = OPERATORS[name](function) if name in OPERATORS else function
    setattr(Tile, f"__{name}__", elementwise(function, floats=name == "truediv"))


class Memory:
    """A tensor. Stores replace its data, so that autograd sees them."""

    def __init__(self, data, dtype):
        self.data, self.dtype = widened(data), dtype
        self.shape = tuple(map(Tile, data.shape))

    def locate(self, subscripts, *more):
        """Subscripts outside the tensor point to one element past its end."""
        subscripts = subscripts if isinstance(subscripts, tuple) else (subscripts,)
        axes, (_, *data) = aligned(Tile(0), *subscripts, *more)
        offset, inside = torch.tensor(0), torch.tensor(True)
        for x, size in zip(data, self.data.shape, strict=False):
            offset, inside = offset * size + x, inside & (x >= 0) & (x < size)
        padded = torch.cat([self.data.flatten(), self.data.new_zeros(1)])
        return axes, padded, offset.where(inside, self.data.numel()), *data[len(subscripts) :]

    def __getitem__(self, subscripts):
        axes, padded, offset = self.locate(subscripts)
        return Tile(padded[offset], axes)

    def __setitem__(self, subscripts, value, adds=False):
        _, padded, offset, data = self.locate(subscripts, value.to(self.dtype))
        padded = padded.index_put((offset.flatten(),), data.flatten(), accumulate=adds)
        self.data = rounded(padded[:-1].view(self.data.shape), self.dtype)
