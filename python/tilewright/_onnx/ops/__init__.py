"""The lowerings of ONNX's ops. Each works out the shapes and types of its results by the standard's
rules, and calls an op of tilewright._tensor. Importing a module registers its lowerings.
"""

from tilewright._onnx.ops import (
    control as control,
    distributions as distributions,
    indexing as indexing,
    layers as layers,
    normalisation as normalisation,
    pointwise as pointwise,
    quantisation as quantisation,
    recurrent_layers as recurrent_layers,
    resizing as resizing,
    sequences as sequences,
    shapes as shapes,
    spectra as spectra,
    statistics as statistics,
    windows as windows,
)

_SIZED_BY_DATA = ("Compress", "NonMaxSuppression", "NonZero", "Unique")


def why_unsupported(op_type: str) -> str:
    if op_type in _SIZED_BY_DATA:
        return "has a size that depends on data. Cut the model before it"
    return "is not supported"
