"""What `wavetank run` puts first on PYTHONPATH: it adapts torch, Triton and tinygrad as they are imported.

Every Python under the run imports this file, so it loads little and needs nothing recent.
"""

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# A module, and the function of ours that is called just before it is imported.
_PREPARERS = {
    "tinygrad": ("wavetank._tinygrad", "prepare"),
    "torch.cuda": ("wavetank._torch", "prepare"),
}
# A module, and the function of ours that is called with it once it has run.
_ADAPTERS = {
    "torch": ("wavetank._torch", "adapt"),
    "torch._inductor.config": ("wavetank._torch", "configure_inductor"),
    "torch._inductor.runtime.benchmarking": ("wavetank._torch", "adapt_inductor"),
    "torch.utils.cpp_extension": ("wavetank._torch", "adapt_extensions"),
    "triton.backends.amd.driver": ("wavetank._triton", "adapt_driver"),
    "triton.compiler.compiler": ("wavetank._triton", "adapt_compiler"),
    "triton.runtime.autotuner": ("wavetank._triton", "adapt_autotuner"),
}


class _Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name in _PREPARERS:
            preparer, function = _PREPARERS[name]
            getattr(importlib.import_module(preparer), function)()
        if name not in _ADAPTERS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: "ModuleType") -> None:
            execute(module)
            # One loader can serve many modules.
            if module.__name__ == name:
                adapter, function = _ADAPTERS[name]
                getattr(importlib.import_module(adapter), function)(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def _run_the_next_sitecustomize() -> None:
    """Imports the module that this one hides, which then has the name. Runs inside other runs hide several."""
    everywhere, this = sys.path[:], sys.modules.pop(__name__)
    folders = [entry for entry in everywhere if not os.path.isdir(os.path.join(entry, "wavetank_run.dist-info"))]
    try:
        from importlib.machinery import PathFinder
        from importlib.util import module_from_spec

        spec = PathFinder.find_spec(__name__, [entry for entry in folders if entry != os.path.dirname(__file__)])
        if spec is not None and spec.loader is not None:
            sys.modules[__name__] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[__name__])
    finally:
        sys.modules.setdefault(__name__, this)


# An editable install puts this file on the path of every Python. The second variable marks a self-test with torch.
if "WAVETANK_INTERNAL_RUN_LOG" in os.environ or "WAVETANK_INTERNAL_TORCH_LIBRARY" in os.environ:
    sys.meta_path.insert(0, _Finder())
_run_the_next_sitecustomize()
