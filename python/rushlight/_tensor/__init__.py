"""The parts of `Tensor` that speak Python's protocols. Importing these modules attaches them."""

from rushlight._tensor import conveniences, copying, default_device, interchange, legacy, printing, sharing

__all__ = ["conveniences", "copying", "default_device", "interchange", "legacy", "printing", "sharing"]
