"""Describe a case, compile it for each target, check it against the code object, write it out."""

from __future__ import annotations

import io
import json
import os
import shutil
import struct
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import msgpack
import numpy as np

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # line tables would name the build directory
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"

CDNA = ("gfx950", "gfx942", "gfx90a")
RDNA4 = ("gfx1200", "gfx1201")
RDNA = ("gfx1100", "gfx1151", *RDNA4)
CDNA5 = ("gfx1250",)
ALL = CDNA + RDNA + CDNA5
LDS_KIB = {"gfx950": 160, "gfx1250": 320}
CLANG = os.environ.get("CLANG", "clang-22")

TYPES: dict[str, Any] = {
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
    "f16": np.float16, "f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
}  # fmt: skip
TRITON_TYPES = {
    "f16": "fp16", "f32": "fp32", "f64": "fp64",
    "e4m3": "fp8e4nv", "e5m2": "fp8e5", "e4m3fnuz": "fp8e4b8",
}  # fmt: skip


def type_of(array: np.ndarray) -> str:
    return next(name for name, dtype in TYPES.items() if array.dtype == np.dtype(dtype))


def cast(values: Any, type_: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(TYPES[type_])


def wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64)


def wrapped(values: Iterable[int], type_: str) -> np.ndarray:
    """Python integers of any size, wrapped into a fixed-width integer type."""
    bits = int(type_[1:])
    return np.array([int(v) % (1 << bits) for v in values], TYPES[f"u{bits}"]).view(TYPES[type_])


def storable(array: np.ndarray) -> np.ndarray:
    """Types that plain numpy lacks are stored as their bit patterns."""
    array = np.ascontiguousarray(array)
    if type_of(array) in ("bf16", "e4m3", "e5m2", "e4m3fnuz"):
        return array.view(f"u{array.itemsize}")
    return array


@dataclass
class Arg:
    spec: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


def inp(name: str, data: np.ndarray) -> Arg:
    return Arg({"name": name, "kind": "in", "type": type_of(data)}, {name: storable(data)})


def out(name: str, expected: np.ndarray, initial: np.ndarray | None = None) -> Arg:
    """An output that must match bit for bit (any NaN matches any NaN)."""
    spec = {"name": name, "kind": "out", "type": type_of(expected), "check": "exact"}
    arrays = {f"{name}.expected": storable(expected)}
    if initial is not None:
        assert initial.dtype == expected.dtype and initial.shape == expected.shape, name
        spec["kind"], arrays[name] = "inout", storable(initial)
    return Arg(spec, arrays)


def near(
    name: str,
    type_: str,
    expected: np.ndarray,
    rtol: float,
    atol: float,
    initial: np.ndarray | None = None,
) -> Arg:
    """An output that must lie within atol + rtol * |expected| of a float64 reference."""
    assert expected.dtype == np.float64, name
    spec = {"name": name, "kind": "out", "type": type_, "check": {"rtol": rtol, "atol": atol}}
    arrays = {f"{name}.expected": np.ascontiguousarray(expected)}
    if initial is not None:
        assert type_of(initial) == type_ and initial.shape == expected.shape, name
        spec["kind"], arrays[name] = "inout", storable(initial)
    return Arg(spec, arrays)


def val(name: str, type_: str, value: Any) -> Arg:
    return Arg({"name": name, "kind": "value", "type": type_, "value": cast(value, type_).tolist()})


def null(name: str) -> Arg:
    return Arg({"name": name, "kind": "null"})


@dataclass
class Code:
    image: bytes
    kernel: str
    block: Sequence[int]
    dynamic_lds: int


@dataclass
class Case:
    about: str
    source: str
    args: list[Arg]
    grid: Sequence[int]
    targets: Sequence[str]
    compile: Callable[[str], Code]


def triton_case(
    about: str,
    kernel: Any,
    grid: Sequence[int],
    args: list[Arg],
    constants: dict[str, Any],
    targets: Sequence[str] = ALL,
    buffer_ops: bool = True,
    **options: Any,
) -> Case:
    """Specialises arguments as Triton's JIT does; buffer_ops promises buffers under 2 GiB."""
    runtime_names = [name for name in kernel.arg_names if name not in constants]
    assert runtime_names == [arg.spec["name"] for arg in args], runtime_names
    specs = {arg.spec["name"]: arg.spec for arg in args}
    signature: dict[str, str] = {}
    attrs: dict[tuple[int], list[list[Any]]] = {}
    for index, name in enumerate(kernel.arg_names):
        if name in constants:
            signature[name] = "constexpr"
            continue
        spec = specs[name]
        signature[name] = TRITON_TYPES.get(spec["type"], spec["type"])
        if spec["kind"] != "value":
            signature[name] = "*" + signature[name]
            attrs[(index,)] = [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * buffer_ops
        elif isinstance(spec["value"], int) and spec["value"] % 16 == 0:
            attrs[(index,)] = [["tt.divisibility", 16]]

    def compile_(target: str) -> Code:
        import triton
        from triton.backends.compiler import GPUTarget

        wave = 64 if target in CDNA else 32
        source = triton.compiler.ASTSource(kernel, signature, constants, attrs)
        built = triton.compile(source, target=GPUTarget("hip", target, wave), options=options)
        meta = built.metadata
        assert not getattr(meta, "global_scratch_size", 0) and not meta.profile_scratch_size
        return Code(built.asm["hsaco"], meta.name, [meta.num_warps * wave], meta.shared)

    trailing = [null("global_scratch"), null("profile_scratch")]
    source = f"{kernel.fn.__module__}.py:{kernel.fn.__name__}"
    return Case(about, source, args + trailing, grid, targets, compile_)


def clang_case(
    about: str,
    source: Path,
    grid: Sequence[int],
    block: Sequence[int],
    args: list[Arg],
    targets: Sequence[str] = ALL,
    flags: Sequence[str] = ("-O3",),
    dynamic_lds: int = 0,
    wave64: bool = False,
    shows: Sequence[str] = (),
) -> Case:
    """The kernel is named after its file: .cl is OpenCL C, .hip is the HIP language.

    `shows` is text that its assembly must have, where the compiler could avoid the feature that the case is for.
    """

    def compile_(target: str) -> Code:
        if source.suffix == ".hip":
            language = ["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc"]
            language += [f"--offload-arch={target}", "-fuse-cuid=none"]
        else:
            language = ["-x", "cl", "-cl-std=CL2.0", "--target=amdgcn-amd-amdhsa"]
            language += [f"-mcpu={target}"]
        if wave64 and target in RDNA:
            language.append("-mwavefrontsize64")
        with tempfile.TemporaryDirectory() as scratch:
            image = Path(scratch, "code.hsaco")
            command = [CLANG, *language, "-nogpulib", "-Wall", "-Werror", *flags]
            command += [f"-I{Path(__file__).parent}", source.name]
            subprocess.run([*command, "-o", str(image)], cwd=source.parent, check=True)
            if shows:
                assembly = subprocess.check_output([*command, "-S", "-o", "-"], cwd=source.parent, text=True)
                if missing := [text for text in shows if text not in assembly]:
                    raise ValueError(f"{source.name} does not compile to {missing}")
            return Code(image.read_bytes(), source.stem, block, dynamic_lds)

    return Case(about, " ".join([source.name, *flags]), args, grid, targets, compile_)


def kernel_metadata(image: bytes, kernel: str) -> dict[str, Any]:
    """The kernel's entry in the code object's NT_AMDGPU_METADATA note."""
    (table,) = struct.unpack_from("<Q", image, 0x20)
    entry_size, count = struct.unpack_from("<HH", image, 0x36)
    for index in range(count):
        kind, _, at, _, _, size = struct.unpack_from("<IIQQQQ", image, table + index * entry_size)
        end = at + size
        while kind == 4 and at < end:
            name_size, body_size, note_type = struct.unpack_from("<III", image, at)
            at += 12 + (name_size + 3) // 4 * 4
            if note_type == 32:
                kernels = msgpack.unpackb(image[at : at + body_size])["amdhsa.kernels"]
                return next(k for k in kernels if k[".name"] == kernel)
            at += (body_size + 3) // 4 * 4
    raise ValueError("no metadata note")


def check_against_metadata(specs: list[dict[str, Any]], code: Code, target: str) -> None:
    """Raise ValueError unless the arguments and launch shape are what the code object asks for."""
    meta = kernel_metadata(code.image, code.kernel)
    declared = [a for a in meta.get(".args", []) if not a[".value_kind"].startswith("hidden_")]
    ours, offset = [], 0
    for spec in specs:
        kind, size = "global_buffer", 8
        if spec["kind"] == "value":
            kind, size = "by_value", cast(spec["value"], spec["type"]).nbytes
        offset = -(-offset // size) * size
        ours.append((kind, offset, size))
        offset += size
    theirs = [(a[".value_kind"], a[".offset"], a[".size"]) for a in declared]
    if ours != theirs:
        raise ValueError(f"arguments differ: case {ours}, code object {theirs}")
    if np.prod(code.block) > meta[".max_flat_workgroup_size"]:
        raise ValueError("block too large")
    if meta.get(".reqd_workgroup_size", dim3(code.block)) != dim3(code.block):
        raise ValueError("block differs from the required workgroup size")
    lds = meta[".group_segment_fixed_size"] + code.dynamic_lds
    if lds > LDS_KIB.get(target, 64) * 1024:
        raise ValueError(f"{lds} bytes of LDS do not fit {target}")


def dim3(sizes: Sequence[int]) -> list[int]:
    return [*map(int, sizes), 1, 1][:3]


def npz_bytes(arrays: dict[str, np.ndarray]) -> bytes:
    """Like numpy.savez_compressed, without time stamps."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, array)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write_case(folder: Path, case: Case) -> None:
    specs = [arg.spec for arg in case.args]
    files = {"data.npz": npz_bytes({k: v for arg in case.args for k, v in arg.arrays.items()})}
    launches = {}
    for target in case.targets:
        code = case.compile(target)
        check_against_metadata(specs, code, target)
        files[f"{target}.hsaco"] = code.image
        launches[target] = {
            "kernel": code.kernel,
            "grid": dim3(case.grid),
            "block": dim3(code.block),
            "dynamic_lds": code.dynamic_lds,
        }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    write_json(
        folder / "case.json",
        {
            "about": case.about,
            "source": case.source,
            "args": specs,
            "targets": launches,
        },
    )


def write_json(path: Path, case: dict[str, Any]) -> None:
    """One line per argument and per target."""
    text = {key: json.dumps(value) for key, value in case.items()}
    args = ",\n".join(f"    {json.dumps(arg)}" for arg in case["args"])
    targets = ",\n".join(f'    "{t}": {json.dumps(v)}' for t, v in case["targets"].items())
    text |= {"args": f"[\n{args}\n  ]", "targets": f"{{\n{targets}\n  }}"}
    path.write_text("{\n" + ",\n".join(f'  "{k}": {v}' for k, v in text.items()) + "\n}\n")


Recipe = Callable[[np.random.Generator], Case]
