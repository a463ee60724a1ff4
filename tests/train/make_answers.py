"""Writes pytorch.safetensors: what PyTorch computes, in float64, for the cases in this folder's tests."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn, optim
from torch.optim import lr_scheduler

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
answers = {}


def keep(name, value):
    answers[name] = torch.as_tensor(value).detach().contiguous().clone()


def fifty_steps(name, make, before_step=None):
    """Two weights go down sum(sin(w * c) + w * w / 10)."""
    weights = [torch.tensor(w, requires_grad=True) for w in ([1, -2, 0.5], [-1, 3, 0.1])]
    optimizer = make(weights)
    for _ in range(50):
        optimizer.zero_grad()
        sum((torch.sin(w * torch.tensor([0.3, 1, -1.5])) + 0.1 * w * w).sum() for w in weights).backward()
        if before_step:
            before_step(weights)
        optimizer.step()
    keep(name, torch.stack(weights))


fast = {"lr": 0.05, "weight_decay": 0.1}
adam = {"betas": (0.8, 0.9), "eps": 1e-3, **fast}
for name, kind, options in [
    ("sgd", optim.SGD, {}),
    ("sgd/decay", optim.SGD, fast),
    ("sgd/momentum", optim.SGD, {"momentum": 0.9, **fast}),
    ("sgd/nesterov", optim.SGD, {"momentum": 0.9, "nesterov": True, **fast}),
    ("adam", optim.Adam, {}),
    ("adam/options", optim.Adam, adam),
    ("adam/amsgrad", optim.Adam, {"amsgrad": True, **adam}),
    ("adamw", optim.AdamW, {}),
    ("adamw/options", optim.AdamW, {"amsgrad": True, **adam}),
    ("adagrad", optim.Adagrad, {}),
    ("adagrad/options", optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 2, "eps": 0.1, **fast}),
    ("rmsprop", optim.RMSprop, {}),
    ("rmsprop/momentum", optim.RMSprop, {"alpha": 0.9, "eps": 0.1, "momentum": 0.5, **fast}),
    ("rmsprop/centered", optim.RMSprop, {"centered": True}),
    ("rmsprop/both", optim.RMSprop, {"momentum": 0.5, "centered": True}),
]:
    fifty_steps(name, lambda w, kind=kind, options=options: kind(w, **options))
fifty_steps("groups", lambda w: optim.AdamW([{"params": w[:1], **adam}, {"params": w[1:]}]))
for name, clip in [
    ("clip/norm", lambda w: nn.utils.clip_grad_norm_(w, 0.7)),
    ("clip/largest", lambda w: nn.utils.clip_grad_norm_(w, 0.4, torch.inf)),
    ("clip/value", lambda w: nn.utils.clip_grad_value_(w, 0.4)),
]:
    fifty_steps(name, lambda w: optim.SGD(w, lr=0.05), clip)


def rates(name, make, scores=None):
    optimizer = optim.SGD([torch.zeros(1)], lr=0.5)
    schedule = make(optimizer)
    seen = []
    for step in range(20):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step(*([] if scores is None else [scores[step]]))
    keep(name, seen)


def warm_cosine(optimizer):
    parts = [lr_scheduler.LinearLR(optimizer, 1 / 4, 1, 3), lr_scheduler.CosineAnnealingLR(optimizer, 16)]
    return lr_scheduler.SequentialLR(optimizer, parts, [4])


rates("step_decay", lambda o: lr_scheduler.StepLR(o, 3, 0.5))
rates("cosine_decay", lambda o: lr_scheduler.CosineAnnealingLR(o, 19, 0.05))
rates("linear_decay", lambda o: lr_scheduler.LinearLR(o, 1, 0.2, 12))
rates("warm_up", warm_cosine)
scores = [5, 4, 3.99, 3.98, 4.2, 3, 3, 3, torch.nan, 3, 3, 3, 6, 6.1, 6, 6, 2, 2, 2, 2]
keep("scores", scores)
plateau = {"factor": 0.5, "patience": 1, "threshold": 0.02, "cooldown": 1, "min_lr": 0.05}
for mode in ("min", "max"):
    rates(f"plateau/{mode}", lambda o, mode=mode: lr_scheduler.ReduceLROnPlateau(o, mode, **plateau), scores)


def wave(*shape):
    return torch.sin(torch.arange(torch.Size(shape).numel()) * 1.7).reshape(shape)


def flat(result):
    return torch.cat([flat(part) for part in result]) if isinstance(result, tuple) else result.flatten()


def layer(name, module, call):
    """The Variables before, then the outputs and the gradients of sum(sin(outputs)), and the buffers after."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.5)
    for key, value in module.state_dict().items():
        keep(f"{name}.{key}", value)
    y = flat(call(module))
    gradients = torch.autograd.grad(y.sin().sum(), [*module.parameters()]) if [*module.parameters()] else ()
    keep(name + "/results", flat((y, *gradients, *module.buffers())))


x, image = wave(3, 2, 4), wave(2, 4, 2, 2)
layer("embedding", nn.Embedding(4, 2, padding_idx=1), lambda m: m(torch.tensor([3, 1, 3, 0])))
layer("conv", nn.Conv2d(4, 2, (1, 2), groups=2), lambda m: m(image))
layer("conv_transpose", nn.ConvTranspose1d(2, 4, 2, stride=2, groups=2), lambda m: m(x))
layer("layer_norm", nn.LayerNorm((2, 4), eps=0.1), lambda m: m(x))
layer("rms_norm", nn.RMSNorm(4), lambda m: m(x))
layer("group_norm", nn.GroupNorm(2, 4), lambda m: m(image))
layer("instance_norm", nn.InstanceNorm2d(4), lambda m: m(image))
layer("instance_norm/affine", nn.InstanceNorm2d(4, affine=True), lambda m: m(image))
layer("batch_norm", nn.BatchNorm2d(4), lambda m: (m(image), m.eval()(image)))
layer("lstm", nn.LSTM(4, 2, batch_first=True), lambda m: m(x))
layer("lstm/deep", nn.LSTM(4, 1, 2, bidirectional=True), lambda m: m(x, (wave(4, 2, 1), -wave(4, 2, 1))))
layer("gru", nn.GRU(4, 2, 2, bias=False, bidirectional=True), lambda m: m(x, wave(4, 2, 2)))

padding = torch.tensor([[False, False, True], [False, True, False]])
future = torch.ones(3, 3, dtype=torch.bool).triu(1)
layer("attention", nn.MultiheadAttention(4, 2), lambda m: m(wave(1, 2, 4), x, x * x, padding)[0])
layer(
    "attention/widths",
    nn.MultiheadAttention(4, 2, bias=False, kdim=2, vdim=1),
    lambda m: m(x, wave(3, 2, 2), wave(3, 2, 1), torch.where(padding, -torch.inf, 0), attn_mask=wave(3, 3))[
        0
    ],
)
layer("block", nn.TransformerEncoderLayer(4, 2, 3, 0), lambda m: m(x, future, padding))
gpt = {"activation": "gelu", "layer_norm_eps": 0.1, "batch_first": True, "norm_first": True, "bias": False}
layer("block/gpt", nn.TransformerEncoderLayer(4, 2, 3, 0, **gpt), lambda m: m(wave(2, 3, 4), future))

for name, module in [
    ("embedding", nn.Embedding(256, 256)),
    ("lstm", nn.LSTM(20, 256)),
    ("block", nn.TransformerEncoderLayer(256, 2, 1024)),
    ("batch_norm", nn.BatchNorm1d(2)),
]:
    values = [value.double() for value in module.state_dict().values()]
    keep(name + "/initial", [[v.square().mean().sqrt(), v.abs().max()] for v in values])

save_file(answers, Path(__file__).with_name("pytorch.safetensors"), {"torch": torch.__version__})
