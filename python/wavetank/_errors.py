"""The package's exceptions."""


class KernelFault(RuntimeError):
    """A kernel faulted. The message is the report, and the device is still usable."""

    __module__ = "wavetank"


class Unsupported(NotImplementedError):
    """The program asked torch for something that the emulated GPU cannot do."""

    __module__ = "wavetank"


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"wavetank does not support {what}")
