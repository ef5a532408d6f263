"""The `nccl` back end of `torch.distributed`. It is a group of Gloo's, over which `collectives` moves the bytes."""

import datetime
import functools
import os
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from wavetank import _library

_ON_CPU = "torch's collectives ran on the CPU, and waited for their streams; RCCL did not run"
# The names that torch's releases make a group by.
_CLASSES = ("ProcessGroupNCCL", "ProcessGroupNCCL2", "ProcessGroupNCCLLazy")


class _Options:
    """`ProcessGroupNCCL.Options`. Only the timeout has a meaning here."""

    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream = is_high_priority_stream
        self.config = SimpleNamespace()
        self._timeout = datetime.timedelta(minutes=10)


def _group_class() -> type:
    gloo = dist.ProcessGroupGloo

    def construct(self: Any, store: Any, rank: int, size: int, options: Any = None, _device: object = None) -> None:
        settings = gloo._Options()
        settings._timeout = getattr(options, "_timeout", options) or _Options()._timeout
        # The ranks are on one machine, unless the user says otherwise.
        settings._devices = [gloo.create_device(interface=os.environ.get("GLOO_SOCKET_IFNAME") or "lo")]
        settings._threads = 1
        gloo.__init__(self, store, rank, size, settings)

    # These are about NCCL's watchdog and its communicators, of which there are none.
    unneeded = (
        "_wait_for_pending_works",
        "_add_ephemeral_timeout",
        "perform_nocolor_split",
        "_group_start",
        "_group_end",
    )
    members = dict.fromkeys(unneeded, lambda *_args: None)
    return type(gloo)("ProcessGroupNCCL", (gloo,), {**members, "__init__": construct, "Options": _Options})


def _kernel(operator: Any, collective: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `collective` with the operator's arguments, of which the group becomes its back end."""
    own_kernel = torch.library.get_kernel(operator, "CUDA")
    place = [argument.name for argument in operator._schema.arguments].index("process_group")

    def run(keys: Any, *args: Any, **options: Any) -> Any:
        backend = dist.ProcessGroup.unbox(args[place])._get_backend(torch.device("cuda"))
        if backend.name() != "gloo":
            return own_kernel.call_boxed(keys, *args, **options)
        _library.remark(_ON_CPU)
        with torch.no_grad():
            return collective(*args[:place], backend, *args[place + 1 :])

    return run


@functools.cache
def _registered() -> Any:
    """The kernels last as long as the library that this returns."""
    from wavetank._torch import collectives

    library = torch.library.Library("c10d", "IMPL")
    for name, collective in collectives.BY_OPERATOR.items():
        operator = getattr(torch.ops.c10d, name).default
        library.impl(name, _kernel(operator, collective), "CUDA", with_keyset=True, allow_override=True)
    return library


def adapt() -> None:
    if not (dist.is_available() and dist.is_gloo_available()):
        return
    groups = dist.distributed_c10d
    group_class = _group_class()
    for name in _CLASSES:
        setattr(groups, name, group_class)
        setattr(dist, name, group_class)
    groups._NCCL_AVAILABLE = True
    groups._NCCL_LEGACY_AVAILABLE = False
    groups.default_pg_nccl_timeout = _Options()._timeout
    # A new group is made from the store: there is no communicator to split.
    groups._get_split_source = lambda *_args: None
    make_group = groups._new_process_group_helper

    @functools.wraps(make_group)
    def register_and_make_group(*args: Any, **options: Any) -> Any:
        # Most programs make no group, and should not pay for this.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            _registered()
        return make_group(*args, **options)

    groups._new_process_group_helper = register_and_make_group
