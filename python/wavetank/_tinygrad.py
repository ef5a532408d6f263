"""Points tinygrad at wavetank's libraries. It reads these settings as it is imported."""

import os

from wavetank import _library


def prepare() -> None:
    """What the user has set stays, except where it would lead past the emulator."""
    build = os.path.normpath(os.path.join(__file__, "../../.."))
    # tinygrad takes HIP_PATH if it names a file, but ROCm's tools take it for a folder. So it is only set in here.
    os.environ["HIP_PATH"] = os.path.join(build, "lib/libamdhip64.so")
    os.environ.setdefault("DEV", "HIP")
    # It compares the whole of gcnArchName with names such as gfx950.
    os.environ["WAVETANK_BARE_GPU_NAME"] = "1"
    if "COMGR_PATH" not in os.environ:
        os.environ["COMGR_PATH"] = os.environ["COMGR_3_PATH"] = os.path.join(build, "tinygrad/libamd_comgr.so")
        # Its cache does not record which compiler built a kernel.
        os.environ.setdefault("CACHEDB", os.path.join(build, "tinygrad/cache.db"))
    # Its matrix instructions are those of later GPUs.
    if not _library.has_recent_matrix_unit():
        os.environ.setdefault("TC", "0")
