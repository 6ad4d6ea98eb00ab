"""Neural-network operators that have no sliding window: activations, normalisation, attention and losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.runtime.relax.numerics import Numbers, erf, maximum, minimum, sigmoid
from minitir.runtime.relax.operators.elementwise import along_axis
from minitir.runtime.relax.operators.indexing import checked
from minitir.runtime.relax.operators.reductions import mean, variance
from minitir.runtime.relax.operators.table import Arrays, Ints, implements
from minitir.system.resources import require_memory

_ACTIVATIONS: dict[str, Callable[[Numbers], Numbers]] = {
    "relu": lambda x: maximum(x, x.dtype.type(0)),
    "relu6": lambda x: maximum(minimum(x, x.dtype.type(6)), x.dtype.type(0)),
    "gelu": lambda x: x * (0.5 + 0.5 * erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))),
    "silu": lambda x: x * sigmoid(x),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
}
_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_LOSS_REDUCTIONS = ("none", "sum", "mean")


def _register_activation(name: str) -> None:
    @implements(f"nn.{name}", widens=True)
    def activation(data: Array) -> Numbers:
        return _ACTIVATIONS[name](data)


for _name in _ACTIVATIONS:
    _register_activation(_name)


@implements("nn.leakyrelu", widens=True)
def leakyrelu(data: Array, alpha: float) -> Numbers:
    return np.where(data > 0, data, data * alpha)


@implements("nn.prelu", widens=True)
def prelu(data: Array, alpha: Array, axis: int) -> Numbers:
    return np.where(data > 0, data, data * np.broadcast_to(along_axis(alpha, axis, data), data.shape))


@implements("nn.softplus", widens=True)
def softplus(data: Array, beta: float, threshold: float) -> Numbers:
    return np.where(beta * data > threshold, data, np.log1p(np.exp(beta * data)) / beta)


@implements("nn.softmax", widens=True)
def softmax(data: Array, axis: int) -> Numbers:
    powers = np.exp(data - data.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


@implements("nn.log_softmax", widens=True)
def log_softmax(data: Array, axis: int) -> Numbers:
    shifted = data - data.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("nn.dropout", hints="rate")
def dropout(data: Array) -> Arrays:
    """TVM compiles it for inference, where nothing is dropped."""
    return data, np.ones_like(data)


@implements("nn.pad", pad_mode=("constant", *_PAD_MODES))
def pad(data: Array, pad_width: Ints, pad_mode: str, pad_value: Array) -> Numbers:
    pairs = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    widths = np.maximum(pairs, 0)
    if pad_mode == "constant":
        padded = np.pad(data, widths, constant_values=pad_value.astype(data.dtype))
    else:
        padded = np.pad(data, widths, _PAD_MODES[pad_mode])
    return padded[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]


@implements("nn.batch_flatten")
def batch_flatten(data: Array) -> Array:
    return data.reshape(data.shape[0], math.prod(data.shape[1:]))


@implements("nn.pixel_shuffle")
def pixel_shuffle(data: Array, upscale_factor: int) -> Array:
    *batch, channels, height, width = data.shape
    kept = (*batch, channels // upscale_factor**2)
    split = data.reshape(*kept, upscale_factor, upscale_factor, height, width)
    return np.moveaxis(split, (-4, -3), (-3, -1)).reshape(*kept, height * upscale_factor, width * upscale_factor)


def _standardized(data: Array, axes: Ints, epsilon: float) -> Numbers:
    return (data - mean(data, axes)) / np.sqrt(variance(data, axes) + epsilon)


def _on_axes(weight: Array, axes: Ints, data: Array) -> Array:
    return np.moveaxis(weight.reshape(weight.shape + (1,) * (data.ndim - weight.ndim)), range(len(axes)), axes)


# Except in `batch_norm`, what TVM compiles applies `gamma` and `beta` whatever `center` and `scale` say.


@implements("nn.layer_norm", hints="center scale", widens=True)
def layer_norm(data: Array, gamma: Array, beta: Array, axes: Ints, epsilon: float) -> Numbers:
    return _standardized(data, axes, epsilon) * _on_axes(gamma, axes, data) + _on_axes(beta, axes, data)


@implements("nn.instance_norm", hints="center scale", widens=True)
def instance_norm(data: Array, gamma: Array, beta: Array, channel_axis: int, axes: Ints, epsilon: float) -> Numbers:
    scale, shift = (along_axis(each, channel_axis, data) for each in (gamma, beta))
    return _standardized(data, axes, epsilon) * scale + shift


@implements("nn.group_norm", hints="center scale", widens=True)
def group_norm(
    data: Array, gamma: Array, beta: Array, num_groups: int, channel_axis: int, axes: Ints, epsilon: float
) -> Numbers:
    channels = channel_axis % data.ndim
    sizes = (num_groups, data.shape[channels] // num_groups)
    grouped = data.reshape(*data.shape[:channels], *sizes, *data.shape[channels + 1 :])
    within = (channels + 1, *(axis % data.ndim + (axis % data.ndim > channels) for axis in axes))
    scale, shift = (along_axis(each, channels, data) for each in (gamma, beta))
    return _standardized(grouped, within, epsilon).reshape(data.shape) * scale + shift


@implements("nn.rms_norm", widens=True)
def rms_norm(data: Array, weight: Array, axes: Ints, epsilon: float) -> Numbers:
    return data / np.sqrt(mean(data * data, axes) + epsilon) * _on_axes(weight, axes, data)


@implements("nn.batch_norm", widens=True)
def batch_norm(
    data: Array,
    gamma: Array,
    beta: Array,
    moving_mean: Array,
    moving_var: Array,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    momentum: float,
    training: bool,
) -> Arrays:
    moving = used = moving_mean, moving_var
    if training:
        others = tuple(each for each in range(data.ndim) if each != axis % data.ndim)
        used = mean(data, others, keepdims=False), variance(data, others, keepdims=False)
        moving = (1 - momentum) * moving_mean + momentum * used[0], (1 - momentum) * moving_var + momentum * used[1]
    result = (data - along_axis(used[0], axis, data)) / np.sqrt(along_axis(used[1], axis, data) + epsilon)
    result = result * along_axis(gamma, axis, data) if scale else result
    return (result + along_axis(beta, axis, data) if center else result, *moving)


@implements("nn.attention nn.attention_bias", widens=True, causal_mask=(None, "TopLeft", "BottomRight"))
def attention(
    query: Array, key: Array, value: Array, bias: Array | None, scale: float | None, causal_mask: str | None
) -> Numbers:
    batch, queries, heads, features = query.shape
    require_memory(batch * heads * queries * key.shape[1] * query.itemsize, "R.nn.attention")
    q, k, v = (each.repeat(heads // each.shape[2], 2).swapaxes(1, 2) for each in (query, key, value))
    scores = q @ k.swapaxes(2, 3) * (1 / math.sqrt(features) if scale is None else scale)
    if bias is not None:
        scores += bias
    if causal_mask:
        ahead = abs(key.shape[1] - queries) if causal_mask == "BottomRight" else 0
        scores[..., ~np.tri(queries, key.shape[1], ahead, bool)] = -np.inf
    return (softmax(scores, -1) @ v).swapaxes(1, 2)


@implements("nn.cross_entropy_with_logits", widens=True)
def cross_entropy_with_logits(predictions: Array, labels: Array) -> Numbers:
    """Despite its name, it takes logarithms of probabilities."""
    return -(predictions * labels).sum() / (len(predictions) if predictions.ndim > 1 else 1)


def _targeted(
    predictions: Array, targets: Array, weights: Array | None, ignore_index: int
) -> tuple[Array, Array, Array]:
    """The axis of the classes moved last, the class of each target, and its weight, which is 0 if it is ignored."""
    by_class = np.moveaxis(predictions, min(predictions.ndim - 1, 1), -1)
    counts = targets.astype(np.int64) != ignore_index
    classes = checked(np.where(counts, targets, 0), by_class.shape[-1])
    return (
        by_class,
        classes[..., None],
        np.where(counts, 1 if weights is None else weights[classes], 0).astype(by_class.dtype),
    )


@implements("nn.nll_loss", widens=True, reduction=_LOSS_REDUCTIONS)
def nll_loss(predictions: Array, targets: Array, weights: Array | None, reduction: str, ignore_index: int) -> Numbers:
    by_class, classes, shares = _targeted(predictions, targets, weights, ignore_index)
    losses = np.where(shares != 0, -np.take_along_axis(by_class, classes, -1)[..., 0] * shares, shares)
    return losses if reduction == "none" else losses.sum() / (shares.sum() if reduction == "mean" else 1)


@implements("grad.nll_loss_backward", widens=True, reduction=_LOSS_REDUCTIONS)
def nll_loss_backward(
    output_grad: Array, predictions: Array, targets: Array, weights: Array | None, reduction: str, ignore_index: int
) -> Array:
    gradient, classes, shares = _targeted(np.zeros_like(predictions), targets, weights, ignore_index)
    slopes = -shares * output_grad / (shares.sum() if reduction == "mean" else 1)
    np.put_along_axis(gradient, classes, slopes[..., None], -1)
    return np.moveaxis(gradient, -1, min(predictions.ndim - 1, 1))
