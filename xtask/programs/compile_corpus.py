"""Compare what `wavetank compile` makes of the corpus with what LLVM made.

Usage: compile_corpus.py assemble WAVETANK FOLDER STEM...
       compile_corpus.py lift WAVETANK CORPUS OUT TARGET CASES FLAG...

`assemble` takes FOLDER/STEM.s and compares the result with FOLDER/STEM.hsaco. `lift` compiles the cases (a list with
commas) into OUT, and prints the sums of LLVM's and wavetank's registers and waits, as llvm-objdump lists them.
"""

import importlib
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SYMBOLS, NOTES = 2, 7


def contents(path: Path) -> dict[str, Any]:
    """The code, each descriptor and the decoded metadata."""
    image, msgpack = path.read_bytes(), importlib.import_module("msgpack")
    (table,), (count, names) = struct.unpack_from("<Q", image, 0x28), struct.unpack_from("<HH", image, 0x3C)
    sections = [struct.unpack_from("<IIQQQQI", image, table + 64 * index) for index in range(count)]

    def text(section: int, offset: int) -> str:
        start = sections[section][4] + offset
        return image[start : image.index(0, start)].decode()

    found: dict[str, Any] = {"flags": image[0x30:0x34], "version": image[8]}
    for name, kind, _, _, offset, size, link in sections:
        if text(names, name) == ".text":
            found[".text"] = image[offset : offset + size]
        elif kind == NOTES:
            (length,) = struct.unpack_from("<I", image, offset + 4)
            found["metadata"] = msgpack.unpackb(image[offset + 20 : offset + 20 + length])
        elif kind == SYMBOLS:
            for symbol, _, _, section, address, _ in struct.iter_unpack("<IBBHQQ", image[offset : offset + size]):
                if text(link, symbol).endswith(".kd"):
                    start = sections[section][4] + address - sections[section][3]
                    found[text(link, symbol)] = image[start : start + 64]
    return found


def assemble(wavetank: str, folder: Path, stems: list[str]) -> None:
    problems = []
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out.hsaco")
        for stem in stems:
            done = subprocess.run(
                [wavetank, "compile", folder / f"{stem}.s", "-o", out], capture_output=True, check=False
            )
            if done.returncode:
                problems.append(done.stderr.decode()[:400])
                continue
            ours, theirs = contents(out), contents(folder / f"{stem}.hsaco")
            problems += [f"{stem}: {part} differs" for part in {*ours, *theirs} if ours.get(part) != theirs.get(part)]
    if problems:
        sys.exit("\n".join(problems))
    print(f"{len(stems)} kernels have LLVM's code, descriptors and metadata")


def measure(wavetank: str, target: str, paths: list[Path]) -> list[list[int]]:
    """For each file: its scalar registers, its vector and accumulation registers, and its waits."""
    halves = ["--mattr=+real-true16"] if target.startswith("gfx1") else []
    listers: list[list[str | Path]] = [["llvm-objdump-22", "-d", *halves, *paths]]
    if target == "gfx1250":
        # LLVM 22 cannot read Triton's scaled products. The `disasm` suite compares the two listings.
        listers = [[wavetank, "disasm", path] for path in paths]
    listing = "".join(subprocess.run(each, capture_output=True, text=True, check=True).stdout for each in listers)
    assert "<unknown>" not in listing and ".long" not in listing, "a word cannot be disassembled"
    counts = []
    for part in re.sub(r"//.*", "", listing).split("file format")[1:]:
        tops = {"s": 0, "v": 0, "a": 0}
        for file, number in re.findall(r"\b([sva])(?:\[\d+:)?(\d+)\b", part):
            tops[file] = max(tops[file], int(number) + 1)
        # Counters of graphics work are left out: LLVM waits for them as each function starts, and nothing raises them.
        waits = re.findall(r"\bs_wait(?:cnt\b|cnt_vscnt|_loadcnt|_storecnt|_dscnt|_kmcnt)", part)
        counts.append([tops["s"], tops["v"] + tops["a"], len(waits)])
    return counts


def lift(wavetank: str, corpus: Path, out: Path, target: str, cases: list[str], flags: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    inputs, outputs = [corpus / it / f"{target}.hsaco" for it in cases], [out / f"{it}.hsaco" for it in cases]
    for source, result in zip(inputs, outputs, strict=True):
        subprocess.run([wavetank, "compile", source, "-o", result, *flags], check=True)
    print(
        *(sum(column) for paths in (inputs, outputs) for column in zip(*measure(wavetank, target, paths), strict=True))
    )


if __name__ == "__main__":
    if sys.argv[1] == "assemble":
        assemble(sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
    else:
        lift(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]), sys.argv[5], sys.argv[6].split(","), sys.argv[7:])
