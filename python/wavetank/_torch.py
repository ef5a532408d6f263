"""Turns the torch adapter on."""

import functools
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch

from wavetank._autograd import adapt_autograd
from wavetank._cuda import adapt_cuda
from wavetank._errors import unsupported
from wavetank._mode import Mode, as_operator
from wavetank._storage import adapt_storages

# That of the library.
_HIP_VERSION = "7.2.0"


def _adapt_threads() -> None:
    """Each thread has its own stack of modes."""
    run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def run_with_mode(thread: threading.Thread) -> None:
        with Mode():
            run_thread(thread)

    threading.Thread._bootstrap_inner = run_with_mode  # type: ignore[attr-defined]
    Mode().__enter__()  # type: ignore[no-untyped-call]


def _compile(model: Callable[..., Any] | None = None, *, disable: bool = False, **_options: object) -> Any:
    """Libraries decorate functions as they are imported, so the refusal waits for a call if it can."""
    if model is None:
        return functools.partial(_compile, disable=disable)
    if disable or "1" in (os.environ.get("TORCH_COMPILE_DISABLE"), os.environ.get("TORCHDYNAMO_DISABLE")):
        return model

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise unsupported("torch.compile; set TORCH_COMPILE_DISABLE=1 to run the code as it is written")

    return refuse() if isinstance(model, torch.nn.Module) else functools.wraps(model)(refuse)


def adapt(_module: ModuleType) -> None:
    torch.compile = _compile
    # Triton picks its back end by these.
    torch.version.hip, torch.version.cuda = _HIP_VERSION, None
    for script in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        script.__call__ = as_operator(script.__call__)  # type: ignore[method-assign]
    adapt_storages()
    adapt_cuda()
    adapt_autograd()
    _adapt_threads()
