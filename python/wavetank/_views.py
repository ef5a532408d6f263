"""Which of a launch's tensors `--check` holds its stores to.

A store beyond a view matters only if the program can see it through another tensor. Libraries also allocate a padded
tensor, keep just a slice of it, and let their kernels run over into the padding. torch counts the holders of a storage
but does not list them, so they are looked for among the callers' variables. One that is not found is taken to see all.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

# Enough to get past Triton's own frames, an autotuner's too.
_MOST_FRAMES = 12


def _tensors_in(arguments: tuple[Any, ...]) -> Iterator[Any]:
    torch = sys.modules.get("torch")
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _tensors_in(argument)
        elif torch and type(argument) in (torch.Tensor, torch.nn.Parameter) and argument.is_cuda:
            yield argument


def _storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Holders(NamedTuple):
    """The counts of references to a view's storage, and to the Python object of its base."""

    of_storage: int
    of_base: int


def _holders(view: Any) -> _Holders:
    storage = view.untyped_storage()
    of_storage = sys.modules["torch"]._C._storage_Use_Count(storage._cdata)
    return _Holders(of_storage, of_base=sys.getrefcount(view._base))


@functools.cache
def _holders_of_a_lone_view() -> _Holders:
    """Measured, since the references that torch itself keeps are its own affair."""
    torch = sys.modules["torch"]
    with torch.inference_mode(False):
        return _holders(torch.empty(2, device="cpu")[:1])


def _has_element(view: Any, offset: int) -> bool:
    offset -= view.storage_offset()
    for stride, length in sorted(zip(view.stride(), view.shape, strict=True), reverse=True):
        if stride > 0 and offset > 0:
            offset -= stride * min(offset // stride, length - 1)
    return offset == 0


def _lies_within(inner: Any, outer: Any) -> bool:
    """Judged by its first and its last element."""
    first = inner.storage_offset()
    last = first + sum(stride * (length - 1) for stride, length in zip(inner.stride(), inner.shape, strict=True))
    return inner.dtype == outer.dtype and _has_element(outer, first) and _has_element(outer, last)


def _nearby_views_within(view: Any) -> int:
    found = set()
    frame: Any = sys._getframe()
    for _ in range(_MOST_FRAMES):
        frame = frame and frame.f_back
        for tensor in _tensors_in(tuple(frame.f_locals.values()) if frame else ()):
            if tensor is not view and tensor._base is view._base and _lies_within(tensor, view):
                found.add(id(tensor))
    return len(found)


def _rest_can_be_seen(view: Any) -> bool:
    if view._base is None:
        return True
    holders = _holders(view)
    fewest = _holders_of_a_lone_view()
    is_base_held = holders.of_base > fewest.of_base
    other_tensors = holders.of_storage - fewest.of_storage
    return is_base_held or (other_tensors > 0 and other_tensors > _nearby_views_within(view))


def views_in(arguments: tuple[Any, ...]) -> list[Any]:
    """The tensors whose storage the kernel should not write all over. The checker leaves any other storage alone."""
    tensors = list(_tensors_in(arguments))
    parts = [tensor for tensor in tensors if tensor.nbytes < tensor.untyped_storage().nbytes()]
    guarded = {_storage_of(part) for part in parts if _rest_can_be_seen(part)}
    return [tensor for tensor in tensors if _storage_of(tensor) in guarded]
