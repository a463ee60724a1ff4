import torch
import torch.nn.functional as F
from torch import einsum, linalg


def regular(a):
    return a + 5 * torch.eye(*a.shape[-2:])


def cholesky(a):
    lower = linalg.cholesky(regular((a + a.mT) / 2))
    return lower, lower.mT


TWINS = {
    "matmul": torch.matmul,
    "matmul/inner": torch.matmul,
    "matmul/batched": torch.matmul,
    "matmul/vectors": lambda a, v: (a @ v, v @ a, v @ v),
    "linear": lambda x, w, b: (F.linear(x, w, b), F.linear(x, w)),
    "outer": lambda a, b: a.flatten().outer(b),
    "tensordot": lambda a, b: (torch.tensordot(a, b), torch.tensordot(a, b, ([2, -2], [1, 0]))),
    "einsum": lambda a, b: einsum("bij, bkj -> kbi", a, b),
    "einsum/one": lambda a: [einsum(text, a) for text in ("bii->b", "bii->ib", "cbA", "ijk->")],
    "einsum/ellipsis": lambda a, b: (einsum("...ij,...j", a, b), einsum("i...,k...->...ki", a, b)),
    "einsum/broadcast": lambda a, b: (einsum("ij,ij->i", a, b), einsum("ij,ij->j", b, a), (a * a).sum(1)),
    "einsum/chain": lambda *x: einsum("ij,kl,jk,l->i", *x),
    "solve": lambda a, b, v: (linalg.solve(regular(a).flip(-2), b), linalg.solve(regular(a), v)),
    "solve/shared": lambda a, b: linalg.solve(regular(a), b),
    "solve/blocked": lambda a, b: linalg.solve(4 * regular(a / 8), b),
    "solve_triangular": lambda a, b: [linalg.solve_triangular(regular(a), b, upper=u) for u in (False, True)],
    "lstsq": lambda a, b: linalg.pinv(regular(a)) @ b,
    "lstsq/wide": lambda a, b: linalg.pinv(regular(a)) @ b,
    "inv": lambda a: linalg.inv(regular(a)),
    "cholesky": cholesky,
    "slogdet": lambda a, signs: linalg.slogdet((regular(a) * signs.sign()).roll(1, -1)),
}
