"""A batch's log Z as a PyTorch function. Its backward pass scales the gradients that elimination gave."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from ..._extras import require
from ...errors import InputError
from ...models.checks import as_log_weights
from .batches import Batch


def differentiable_log_z(batch: Callable[..., Batch], weights: Mapping[str, Any]) -> Any:
    """`batch` is `Compiled.batch`. Autograd tracks only plain arguments, so a list is spread out."""
    torch = require("torch", "torch")
    listed = {name: list(value) if _is_container(torch, value) else value for name, value in weights.items()}
    places: list[tuple[str, int | None]] = []
    tensors = []
    for name, value in listed.items():
        is_list = name == "factors" and isinstance(value, Iterable)
        for index, each in enumerate(value) if is_list else [(None, value)]:
            places.append((name, index))
            tensors.append(_as_tensor(torch, name, each))
    floating = [
        each for each in _leaves(list(listed.values())) if torch.is_tensor(each) and each.is_floating_point()
    ]
    like = floating[0] if floating else torch.zeros((), dtype=torch.float64)
    is_tracked = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)

    def run() -> tuple[Any, list[Any]]:
        given: dict[str, Any] = {}
        for (name, index), tensor in zip(places, tensors, strict=True):
            array = tensor.detach().cpu().double().numpy()
            if index is None:
                given[name] = array
            else:
                given.setdefault(name, []).append(array)
        found = batch(gradients=is_tracked, **given)
        slopes = [
            found.gradients[name] if index is None else found.gradients[name][index]
            for name, index in (places if is_tracked else [])
        ]
        return torch.from_numpy(found.log_z).to(like), list(map(torch.from_numpy, slopes))

    return _function().apply(run, *tensors)


def detached(value: Any) -> Any:
    """With an array for each tensor, in lists too."""
    if (torch := sys.modules.get("torch")) is None or isinstance(value, str | Mapping):
        return value
    if torch.is_tensor(value):
        return value.detach().cpu().double().numpy()
    return list(map(detached, value)) if _is_container(torch, value) else value


def _is_container(torch: Any, value: Any) -> bool:
    """Whether it holds items but is no array, as a `ParameterList` does."""
    return isinstance(value, Iterable) and not (torch.is_tensor(value) or hasattr(value, "__array__"))


def _leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _as_tensor(torch: Any, name: str, value: Any) -> Any:
    """Lists that hold tensors are stacked, since converting them would cut them off from their gradients."""
    if torch.is_tensor(value) and value.is_floating_point():
        return value
    if not isinstance(value, list | tuple) or not any(map(torch.is_tensor, _leaves(value))):
        return torch.from_numpy(as_log_weights(name, value.cpu() if torch.is_tensor(value) else value))
    parts = [_as_tensor(torch, name, item).cpu().double() for item in value]
    if len({part.shape for part in parts}) > 1:
        raise InputError(f"the items of {name} must all have one shape")
    return torch.stack(parts)


@cache
def _function() -> Any:
    torch = require("torch", "torch")

    def forward(context: Any, run: Callable[[], tuple[Any, list[Any]]], *tensors: Any) -> Any:
        log_z, context.slopes = run()
        context.inputs = [(each.shape, each.dtype, each.device) for each in tensors]
        return log_z

    def backward(context: Any, outer: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():  # or else the second derivatives would silently be zero
            raise RuntimeError("torch_log_z has first derivatives only; create_graph=True is not supported")
        outer, gradients = outer.cpu().double(), []
        for slope, (shape, dtype, device) in zip(context.slopes, context.inputs, strict=True):
            scaled = slope * outer.reshape(-1, *[1] * (slope.ndim - 1))
            gradients.append(scaled.sum_to_size(shape).to(device, dtype))
        return None, *gradients

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("LogZ", (torch.autograd.Function,), methods)
