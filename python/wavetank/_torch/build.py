"""Builds the C++ library against the installed torch, once, and keeps it in the user's cache."""

import fcntl
import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import torch

from wavetank import _library
from wavetank._errors import Unsupported

# Names a library that is on trial. `sitecustomize` knows it too.
_ON_TRIAL = "WAVETANK_INTERNAL_TORCH_LIBRARY"

_SOURCES = Path(__file__).with_name("native")
_TORCH = Path(torch.__file__).parent
_LINES_QUOTED = 12


def _failure(what: str, output: str = "") -> Unsupported:
    return Unsupported(f"wavetank cannot give torch {torch.version.__version__} a GPU: {what}\n{output}".rstrip())


def _compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CXX", "")):
        if shutil.which(named[0]) is None:
            raise _failure(f"CXX names {named[0]}, which cannot be run")
        return named
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise _failure("that takes a C++20 compiler; install g++, or name one in CXX")


def compile_flags() -> list[str]:
    flags = ["-std=c++20", "-O1", "-DNDEBUG", f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}"]
    # conda keeps torch's headers in the environment's own folder.
    return [*flags, "-isystem", str(_TORCH / "include"), "-idirafter", os.path.join(sys.base_prefix, "include")]


def _compile(output: Path) -> None:
    command = [*_compiler(), *compile_flags(), "-shared", "-fPIC", "-fvisibility=hidden"]
    command += [str(_SOURCES / "library.cpp"), "-o", str(output)]
    command += [f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu", _library.path()]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.splitlines()
        errors = [line for line in lines if "error" in line or "ld:" in line] or lines
        raise _failure(f"{command[0]} cannot build the library for it", "\n".join(errors[:_LINES_QUOTED]))


def _try_out(library: Path) -> None:
    """The library leans on torch's internals, so its first use is in a process that may crash."""
    # That process is no part of the run: it has the default settings, and adds nothing to the summary or to a trace.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WAVETANK_")}
    environment[_ON_TRIAL] = str(library)
    ours = Path(__file__).parents[2]
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, [str(ours), *sys.path]))
    command = [sys.executable, "-c", "import torch, wavetank._torch.self_test as test; test.run()"]
    done = subprocess.run(
        command, cwd=library.parent, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        ending = f"crashes ({signal.strsignal(-done.returncode)})" if done.returncode < 0 else "fails"
        raise _failure(f"the library's self-test {ending}", "\n".join(done.stderr.splitlines()[-_LINES_QUOTED:]))


def _name() -> str:
    digest = hashlib.sha256()
    for source in sorted([*_SOURCES.glob("*.h"), *_SOURCES.glob("*.cpp")]):
        digest.update(source.read_bytes())
    # A torch that is built again can keep its version.
    core = (_TORCH / "lib/libtorch_cpu.so").stat()
    digest.update(repr((compile_flags(), core.st_size, core.st_mtime_ns)).encode())
    return f"torch-{torch.version.__version__}-{digest.hexdigest()[:16]}.so"


def library() -> Path:
    """It is in the cache only once it has passed its self-test."""
    if _ON_TRIAL in os.environ:
        return Path(os.environ[_ON_TRIAL])
    built = Path(os.environ["WAVETANK_INTERNAL_CACHE"], "torch", _name())
    if built.exists():
        return built
    built.parent.mkdir(exist_ok=True)
    # pytest's workers start together, and one build serves them all.
    with open(built.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if built.exists():
            return built
        if sys.stderr is not None and sys.stderr.isatty():
            print(f"wavetank: building the GPU for torch {torch.version.__version__}, once", file=sys.stderr)
        unfinished = built.with_suffix(f".{os.getpid()}")
        try:
            _compile(unfinished)
            _try_out(unfinished)
            unfinished.replace(built)
        finally:
            unfinished.unlink(missing_ok=True)
    return built
