"""The networks of the benchmark's workloads, and some of PyTorch's other layers, as its users write them."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn


def tanh_net(*widths):
    layers = [m for pair in pairwise(widths) for m in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def cnn(conv, pool, cells):
    blocks = [m for pair in [(1, 16), (16, 32)] for m in (conv(*pair, 3, padding=1), nn.ReLU(), pool(2))]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * cells, 10))


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.out = layer, nn.Linear(layer.hidden_size * (1 + layer.bidirectional), 10)

    def forward(self, x):
        return self.out(self.layer(x)[0][-1])


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.qkv, self.proj = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, 4, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(65, 64), nn.Parameter(torch.zeros(32, 64))
        self.rest = nn.Sequential(Block(64), Block(64), nn.LayerNorm(64), nn.Linear(64, 65))

    def forward(self, x):
        return self.rest(self.tok(x) + self.pos)


def decoder():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1, padding_mode="reflect"),
        nn.PReLU(8),
        nn.BatchNorm2d(8),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.Upsample(scale_factor=2),
        nn.ConvTranspose2d(8, 8, 3, 2, 1, 1, groups=2),
        nn.Hardswish(),
        nn.Upsample(size=(19, 23), mode="bilinear"),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.PixelShuffle(2),
        nn.InstanceNorm2d(2, affine=True),
        nn.Upsample(scale_factor=2, mode="bicubic", align_corners=True),
        nn.GLU(1),
    )


def all_models():
    """The name, the module, a function from a batch's size to an input, and the input's batch axis."""
    torch.manual_seed(0)
    mlp = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
    encoder = nn.Sequential(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True))
    return [
        ("tiny_mlp", tanh_net(8, 32, 32, 1), lambda n: torch.randn(n, 8), 0),
        ("mlp", mlp, lambda n: torch.rand(n, 784), 0),
        ("cnn2d", cnn(nn.Conv2d, nn.MaxPool2d, 7 * 7), lambda n: torch.rand(n, 1, 28, 28), 0),
        ("cnn3d", cnn(nn.Conv3d, nn.MaxPool3d, 4 * 4 * 4), lambda n: torch.rand(n, 1, 16, 16, 16), 0),
        ("lstm", Recurrent(nn.LSTM(16, 64)), lambda n: torch.randn(32, n, 16), 1),
        ("gpt", Gpt(), lambda n: torch.randint(65, (n, 32)), 0),
        ("pinn", tanh_net(1, 32, 32, 32, 1), lambda n: torch.rand(n, 1), 0),
        ("gru", Recurrent(nn.GRU(6, 8, 2, bidirectional=True)), lambda n: torch.randn(7, n, 6), 1),
        ("encoder", encoder, lambda n: torch.randn(n, 6, 16), 0),
        ("decoder", decoder(), lambda n: torch.randn(n, 3, 10, 12), 0),
    ]
