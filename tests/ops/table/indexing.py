"""NumPy's rules for subscripts are the reference, so these index an array of positions with them."""

import numpy as np
import torch
import torch.nn.functional as F


def positions(x, *subscripts):
    plain = tuple(s.numpy() if torch.is_tensor(s) else s for s in subscripts)
    return torch.tensor(np.arange(x.numel()).reshape(x.shape)[plain].copy())


def index(x, *subscripts):
    return x.flatten()[positions(x, *subscripts)]


def set_at(x, values, *subscripts):
    targets = positions(x, *subscripts)
    sources = np.arange(x.numel())
    sources[targets.flatten().numpy()] = x.numel() + np.arange(targets.numel())
    return torch.cat([x.flatten(), values.expand_as(targets).flatten()])[sources].reshape(x.shape)


def add_at(x, values, *subscripts):
    targets = positions(x, *subscripts)
    return x.flatten().index_add(0, targets.flatten(), values.expand_as(targets).flatten()).reshape(x.shape)


ALL, BACK_BY_TWO = slice(None), slice(None, None, -2)

TWINS = {
    "take": torch.take,
    "take/rows": index,
    "take/middle": lambda x, i: index(x, ALL, i),
    "take/last": lambda x, i: index(x, ..., i),
    "take_along_axis": lambda x, i: x.take_along_dim(i, -1),
    "take_along_axis/broadcast": lambda x, i: x.take_along_dim(i, 1),
    "scatter_add": lambda x, i, values: x.scatter_add(1, i, values),
    "scatter_add/rows": lambda x, i, values: x.index_add(0, i[:, 0], values),
    "one_hot": lambda labels: F.one_hot(labels, 5),
    "nonzero": lambda x: x.nonzero(as_tuple=True),
    "setdiff1d": lambda a, b: np.setdiff1d(a.numpy(), b.numpy()),
    "index": lambda x: (x[:, -1], index(x, slice(1, None), 2, BACK_BY_TWO), x[None, ..., 3, None], x),
    "index/tensor": lambda x, i: (index(x, ALL, i), index(x, ..., slice(1, 3), i)),
    "index/adjacent": lambda x, i, j: index(x, ALL, i, j),
    "index/apart": lambda x, i, j: (index(x, i, ALL, j), index(x, ALL, 0, None, j)),
    "index/mask": lambda x, a, b: (index(x, a), index(x, ALL, b, 1)),
    "set": lambda x, v: (set_at(x, v, ALL, BACK_BY_TWO), set_at(x, torch.tensor(9.0), ..., 1)),
    "set/repeated": lambda x, i, v: set_at(x, v, ALL, i, slice(1, 4)),
    "set/mask": lambda x, mask, v: set_at(x, v, mask),
    "add": lambda x, v: add_at(x, v, ALL, 2, None),
    "add/apart": lambda x, i, j, v: add_at(x, v, i, ALL, j),
}
