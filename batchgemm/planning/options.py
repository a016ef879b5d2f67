"""The caller's say in how a product is computed."""

from __future__ import annotations

from dataclasses import dataclass

from batchgemm_kernels.gemm.wide_tile_table import WideTile

KERNELS = ("auto", "wide_tile")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What differs from the defaults.

    Parameters
    ----------
    kernel : {"auto", "wide_tile"}
        "auto" takes the WideTile kernel on a GPU and a vector kernel on a CPU. "wide_tile" takes it on any device.
    tile : WideTile, optional
        The WideTile kernel's row, in place of the table's best. It implies `kernel="wide_tile"`.

    Examples
    --------
    >>> Options(tile=WideTile(128, 16)).kernel
    'auto'
    """

    kernel: str = "auto"
    tile: WideTile | None = None

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            raise ValueError(f"Options: kernel must be one of {', '.join(map(repr, KERNELS))}, not {self.kernel!r}")
        if not isinstance(self.tile, WideTile | None):
            raise TypeError(f"Options: tile must be a WideTile, not {type(self.tile).__name__}")
