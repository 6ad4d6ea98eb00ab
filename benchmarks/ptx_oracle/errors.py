"""What the oracle raises."""


class Unsupported(Exception):
    """The kernel uses something that the oracle does not model."""


class Fault(Exception):
    """The kernel would trap, hang or touch memory that is not its own."""


class NotBuilt(Exception):
    """nvcc refuses the CUDA that TileLang made."""
