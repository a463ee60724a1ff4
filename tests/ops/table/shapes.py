import numpy as np
import torch
import torch.nn.functional as F


def numpy_pad(widths, mode):
    return lambda x: x.flatten()[np.pad(np.arange(x.numel()).reshape(x.shape), widths, mode)]


TWINS = {
    "zeros": lambda: np.zeros((2, 3)),
    "ones": lambda: np.ones((2, 3), int),
    "full": lambda x: x.expand(2, 4),
    "zeros_like": torch.zeros_like,
    "ones_like": torch.ones_like,
    "full_like": lambda x, value: value.expand_as(x),
    "arange": lambda: (np.arange(5), np.arange(7, -3, -4), np.arange(0.5, 2, 0.4), np.arange(3, 1)),
    "linspace": lambda: (np.linspace(-1, 2, 7), np.linspace(3, 4, 1), np.linspace(0, 1, 0)),
    "eye": lambda: (np.eye(3), np.eye(3, 5, 1), np.eye(4, 2, -1, int)),
    "reshape": lambda x: x.reshape(2, len(x), 10),
    "reshape/open": lambda x: x.reshape(-1, 2),
    "flatten": lambda x: (x.flatten(), x.flatten(1), x.flatten(0, 1)),
    "expand_dims": lambda x: (x.unsqueeze(0), x.unsqueeze(-2)),
    "squeeze": lambda x: (x.squeeze(), x.squeeze(-1)),
    "transpose": lambda x: (x.permute(2, 1, 0), x.permute(1, 2, 0)),
    "swapaxes": lambda x: x.swapaxes(0, -2),
    "moveaxis": lambda x: (x.moveaxis(0, -1), x.moveaxis(2, 0)),
    "broadcast_to": lambda x: x.expand(2, len(x), 4),
    "slice": lambda x: (x[:, :, 1:4], x.flip(1)[:, ::2], x[-2:99]),
    "contiguous": torch.clone,
    "flip": lambda x: (x.flip(0, 1, 2), x.flip(0, -1)),
    "split": lambda x: x.tensor_split(2, 1),
    "split/positions": lambda x: x.tensor_split([1, 1, 4], -1),
    "split/overlapping": lambda x: (x[..., :3], x[..., 3:2], x[..., 2:4], x[..., 4:]),
    "unstack/transposed": lambda x: x.unbind(1),
    "unstack": lambda x: x.unbind(1),
    "diagonal": lambda x: (x.diagonal(), x.diagonal(2, 1, 2), x.diagonal(-1, -1, 0), x.diagonal(9)),
    "concatenate": lambda a, b: torch.cat([a, b, a], 1),
    "stack": lambda a, b: (torch.stack([a, b]), torch.stack([a, b], -1)),
    "roll": lambda x: (x.roll(7), x.roll(-6, 2), x.roll(1, 0)),
    "tile": lambda x: (x.tile(2), x.tile(2, 1, 3)),
    "repeat": lambda x: (x.repeat_interleave(2), x.repeat_interleave(3, 0)),
    "repeat/counts": lambda x: x.repeat_interleave(torch.tensor([2, 0, 1, 3]), 1),
    "pad": lambda x: (F.pad(x, (2, 3, 1, 0), value=7), F.pad(x, (1, 2, 1, 2))),
    "pad/reflect": numpy_pad([(0, 0), (2, 1), (11, 6)], "reflect"),
    "pad/edge": numpy_pad([(0, 0), (2, 1), (0, 6)], "edge"),
    "pad/wrap": numpy_pad([(0, 0), (5, 1), (1, 0)], "wrap"),
    "tril": lambda x: (x.tril(), x.tril(-2)),
    "triu": lambda x: (x.triu(), x.triu(1)),
}
