import torch
import torch.nn.functional as F

attend = F.scaled_dot_product_attention


def channels_last(f):
    return lambda x, *rest: f(x.movedim(-1, 1), *rest).movedim(1, -1)


def causal_bias(bias):
    return bias.masked_fill(~torch.ones_like(bias, dtype=torch.bool).tril(), -torch.inf)


def recurrent(layer, x, parameters, states=()):
    """The output and the last states of one layer."""
    zeros = x.new_zeros(x.shape[1], parameters[1].shape[1])
    start = [state[None] for state in states or (zeros, zeros)]
    start = start if layer is torch.lstm else start[0]
    output, *last = layer(x, start, parameters, len(parameters) == 4, 1, 0.0, True, False, False)
    return [output, *(state[0] for state in last)]


def reversed_lstm(x, weight_ih, weight_hh, *_):
    return recurrent(torch.lstm, x.transpose(0, 1).flip(0), [weight_ih, weight_hh])[0].flip(0).transpose(0, 1)


def reversed_gru(x, *parameters):
    output, last = recurrent(torch.gru, x.flip(0), parameters)
    return output.flip(0), last


def weighted_bce(x, target, weight, positive):
    # PyTorch's own op has no gradient by its weights.
    return -weight * (positive * target * F.logsigmoid(x) + ~target * F.logsigmoid(-x))


TWINS = {
    "softmax": lambda x: F.softmax(x, -1),
    "softmax/axis": lambda x: F.softmax(x, 1),
    "log_softmax": lambda x: F.log_softmax(x, -1),
    "log_softmax/axis": lambda x: F.log_softmax(x, 0),
    "conv1d": lambda x, w, b: F.conv1d(x, w, b, stride=2, padding=1),
    "conv1d/same": lambda x, w: F.conv1d(F.pad(x, (1, 2)), w, dilation=3),
    "conv2d": lambda x, w, b: F.conv2d(x, w, b, padding=1),
    "conv2d/grouped": lambda x, w: F.conv2d(x, w, None, (2, 1), (0, 2), (1, 2), 2),
    "conv2d/depthwise": lambda x, w, b: F.conv2d(x, w, b, padding=1, groups=18),
    "conv2d/channels_last": channels_last(lambda x, w, b: F.conv2d(x, w.permute(3, 2, 0, 1).contiguous(), b)),
    "conv3d": lambda x, w, b: F.conv3d(x, w, b, (1, 2, 3), (1, 0, 2)),
    "conv_transpose1d": lambda x, w, b: F.conv_transpose1d(x, w, b, 3, 1, 2),
    "conv_transpose2d": lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 0, 2, (1, 2)),
    "conv_transpose3d": channels_last(lambda x, w: F.conv_transpose3d(x, w, stride=2)),
    "max_pool1d": lambda x: F.max_pool1d(x, 2),
    "max_pool1d/dilated": lambda x: F.max_pool1d(x, 3, 2, 1, 2, ceil_mode=True),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "max_pool2d/overlapping": channels_last(lambda x: F.max_pool2d(x, 3, 2, 1)),
    "max_pool3d": lambda x: F.max_pool3d(x, 2),
    "max_pool3d/uneven": lambda x: F.max_pool3d(x, (1, 3, 2), ceil_mode=True),
    "avg_pool1d": lambda x: F.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
    "avg_pool2d": lambda x: F.avg_pool2d(x, (3, 2), 1, 1, count_include_pad=False),
    "avg_pool3d": channels_last(lambda x: F.avg_pool3d(x, 2, ceil_mode=True)),
    "adaptive_avg_pool1d": lambda x: F.adaptive_avg_pool1d(x, 7),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, (3, 2)),
    "adaptive_avg_pool2d/global": channels_last(lambda x: F.adaptive_avg_pool2d(x, 1)),
    "adaptive_avg_pool3d": lambda x: F.adaptive_avg_pool3d(x, (1, 3, 2)),
    "interpolate": lambda x: F.interpolate(x, (7, 3)),
    "interpolate/scaled": lambda x: F.interpolate(x, scale_factor=1.7),
    "interpolate/exact": lambda x: F.interpolate(x, 4, mode="nearest-exact"),
    "interpolate/linear": lambda x: F.interpolate(x, scale_factor=2.3, mode="linear"),
    "interpolate/bilinear": channels_last(lambda x: F.interpolate(x, (7, 3), mode="bilinear")),
    "interpolate/corners": lambda x: F.interpolate(x, (1, 5, 3), mode="trilinear", align_corners=True),
    "layer_norm": lambda x, w, b: F.layer_norm(x, [37], w, b),
    "layer_norm/axes": lambda x, b: F.layer_norm(x, [2, 5], None, b, 0.1),
    "layer_norm/vector": lambda x: F.layer_norm(x, [5000]),
    "rms_norm": lambda x, w: F.rms_norm(x, [19], w),
    "group_norm": lambda x, w, b: F.group_norm(x, 2, w, b),
    "group_norm/channels_last": channels_last(lambda x, w, b: F.group_norm(x, 3, w, b)),
    "group_norm/few_cells": lambda x, w, b: F.group_norm(x, 4, w, b),
    "group_norm/flat": lambda x: F.group_norm(x, 2),
    "instance_norm": lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    "batch_norm": lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
    "batch_norm/channels_last": channels_last(lambda x, w: F.batch_norm(x, None, None, w, None, True, eps=0.1)),
    "batch_norm/flat": lambda x: F.batch_norm(x, None, None, training=True),
    "batch_norm/eval": lambda x, w, b: F.batch_norm(x, torch.tensor([0.5, -1, 0]), torch.tensor([2, 0.25, 1]), w, b),
    "embedding": F.embedding,
    "scaled_dot_product_attention": attend,
    "scaled_dot_product_attention/causal": lambda x: attend(*x.permute(2, 0, 3, 1, 4), is_causal=True).transpose(1, 2),
    "scaled_dot_product_attention/long": lambda q, k, v: attend(q, k, v, is_causal=True, scale=0.3),
    "scaled_dot_product_attention/few_keys": lambda q, k, v, bias: attend(q, k, v, causal_bias(bias)),
    "scaled_dot_product_attention/masked": lambda q, k, v, mask: attend(q, k, v.expand(len(q), 1, 2, 3), mask),
    "scaled_dot_product_attention/biased": attend,
    "lstm_cell": lambda x, *rest: torch.lstm_cell(x, rest[4:], *rest[:4]),
    "gru_cell": lambda x, *rest: torch.gru_cell(x, rest[4], *rest[:4]),
    "lstm": lambda x, *rest: recurrent(torch.lstm, x, rest[:4], rest[4:]),
    "lstm/wide": lambda x, *parameters: recurrent(torch.lstm, x, parameters)[1],
    "lstm/reversed": reversed_lstm,
    "lstm/one_sample": lambda x, *parameters: recurrent(torch.lstm, x, parameters)[0],
    "gru": lambda x, *rest: recurrent(torch.gru, x, rest[:4], rest[4:]),
    "gru/long": reversed_gru,
    "mse_loss": F.mse_loss,
    "l1_loss": lambda x, y: F.l1_loss(x, y, reduction="sum"),
    "huber_loss": lambda x, y: F.huber_loss(x, y, reduction="none", delta=0.7),
    "binary_cross_entropy_with_logits": F.binary_cross_entropy_with_logits,
    "binary_cross_entropy_with_logits/weighted": weighted_bce,
    "kl_div": lambda x, y: F.kl_div(x, y, reduction="batchmean"),
    "kl_div/log_target": lambda x, y: F.kl_div(x, y, reduction="none", log_target=True),
    "cross_entropy": F.cross_entropy,
    "cross_entropy/one": F.cross_entropy,
    "cross_entropy/ignored": lambda x, y: F.cross_entropy(x, y, ignore_index=-1),
    "cross_entropy/unreduced": lambda x, y: F.cross_entropy(x, y, ignore_index=1, reduction="none"),
    "cross_entropy/smoothed": lambda x, y: F.cross_entropy(x, y, reduction="sum", label_smoothing=0.2),
    "cross_entropy/weighted": lambda x, y, w: F.cross_entropy(x, y, w.double(), ignore_index=0, label_smoothing=0.1),
    "cross_entropy/soft": lambda x, y, w: F.cross_entropy(x, y, w, label_smoothing=0.1),
}
