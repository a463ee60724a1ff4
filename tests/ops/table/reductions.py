from functools import partial

import torch
from torch import inf


def over_several_axes(f):
    return lambda x: (f(x, dim=(0, 1, 2)), f(x, dim=0), f(x, dim=-1), f(x, dim=(0, 2), keepdim=True))


def ordered(x, axis, descending):
    return x.sort(dim=axis, descending=descending, stable=True)


TWINS = {
    "sum": over_several_axes(torch.sum),
    "mean": over_several_axes(torch.mean),
    "logsumexp": over_several_axes(torch.logsumexp),
    "var": over_several_axes(partial(torch.var, correction=0)),
    "std": over_several_axes(partial(torch.std, correction=0)),
    "norm": over_several_axes(partial(torch.linalg.vector_norm, ord=2)),
    "max": over_several_axes(torch.amax),
    "min": over_several_axes(torch.amin),
    "sum/middle": lambda x: x.sum(1),
    "max/rows": lambda x: x.amax(1),
    "prod": lambda x: (x.prod(-1), x.prod(1, True).prod(3, True)),
    "prod/all": torch.prod,
    "var/unbiased": lambda x: (x.var(1), x.std(1)),
    "norm/orders": lambda x: [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 3.5, -2, inf, -inf)],
    "any": over_several_axes(torch.any),
    "all": over_several_axes(torch.all),
    "argmax": lambda x: (x.argmax(), x.argmax(0), x.argmax(-1, True)),
    "argmin": lambda x: (x.argmin(), x.argmin(0), x.argmin(-1, True)),
    "cumsum": lambda x: (x.flatten().cumsum(0), x.cumsum(0), x.cumsum(-1)),
    "cumsum/wide": lambda x: x.cumsum(1),
    "cumprod": lambda x: (x.cumprod(1), x.cumprod(-1)),
    "sort": lambda x: (ordered(x, -1, False)[0], ordered(x, 0, True)[0]),
    "argsort": lambda x: (ordered(x, 1, False)[1], ordered(x, 0, True)[1]),
    "argsort/ties": lambda x: ordered(x, 0, False)[1],
    "topk": lambda x: x.topk(3),
    "topk/smallest": lambda x: x.topk(3, 1, False),
}
