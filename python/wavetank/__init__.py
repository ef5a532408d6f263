"""Runs Triton programs and their tests on wavetank's emulated AMD GPU.

`wavetank run` gives torch its GPU. A program needs this package only to catch these errors.
"""

from wavetank._errors import KernelFault, Unsupported

__all__ = ["KernelFault", "Unsupported"]
