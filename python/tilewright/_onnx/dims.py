"""The symbolic sizes of a model's inputs, as Dims."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx

import tilewright as tw
from tilewright import _compiler
from tilewright._errors.mistakes import brief
from tilewright._onnx.files import ModelFile
from tilewright._tensor.names import Names
from tilewright._tensor.origins import Origin, written_at
from tilewright._tensor.values import Size
from tilewright.errors import ArgumentError, Error

_SETTING = re.compile(r"(\d+)(?:\.\.(\d+)(?:%(\d+))?(?:@(\d+))?)?")
_LARGEST = 2**31 - 1
_TYPICAL_BATCH, _TYPICAL_OTHER = 8, 256
"""The sizes to tune for, where the user has given no range."""


class Dims:
    def __init__(self, file: ModelFile, setting_of: Callable[[str], Any]) -> None:
        """`setting_of` gives the user's size or range for a dim, or None. It is asked with the
        file's name for the dim, and then with that name as an identifier.
        """
        self._title, self._setting_of = file.title, setting_of
        self.names = Names()
        self._dims: dict[str, Size] = {}
        self._known_as: set[str] = set()
        self._open: dict[str, tuple[int, int]] = {}
        """The least and the typical size of each Dim that the user has said nothing about."""
        self.shapes: dict[str, list[Size]] = {}
        """By the names of the inputs that have a shape."""
        for given in user_inputs(file.model.graph):
            if given.type.tensor_type.HasField("shape"):
                sizes = given.type.tensor_type.shape.dim
                self.shapes[given.name] = [self._size(given, d) for d in range(len(sizes))]

    def refuse_unknown(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._known_as:
                choices = f"It has {', '.join(self._dims)}" if self._dims else "Every size is fixed"
                raise ArgumentError(f"{self._title} has no dim {brief(key)}. {choices}.")

    def narrowed(self, pipeline: tw.Pipeline, requirements: Sequence[Any]) -> tw.Pipeline:
        """Cuts each range that the user left open down to what the model's requirements allow, such
        as a sequence to the length of its table of positions.
        """
        if not requirements:
            return pipeline
        shapes = [
            tw.Input(self.names.fresh("probe"), tw.u8, [it])
            for it in self._dims.values()
            if not isinstance(it, int)
        ]
        nothing = tw.Func(self.names.fresh("probe"))
        nothing[()] = 0
        probe = _compiler._completed(tw.Pipeline("probe", shapes, [nothing]), requirements, [])
        ranges = {name: _allowed(probe, name, *it) for name, it in self._open.items()}
        return pipeline.with_dims(**ranges)

    def _size(self, given: onnx.ValueInfoProto, d: int) -> Size:
        sizes = given.type.tensor_type.shape.dim
        if sizes[d].HasField("dim_value") and sizes[d].dim_value >= 0:
            return sizes[d].dim_value
        # Some exporters call every unknown size "?" or "None", and mean no equality by that.
        is_named = sizes[d].dim_param not in ("", "?", "None", "-1")
        key = sizes[d].dim_param if is_named else f"{given.name}_dim{d}"
        if key not in self._dims:
            self._dims[key] = self._declared(str(key), is_batch=d == 0 and len(sizes) > 1)
        return self._dims[key]

    def _declared(self, key: str, is_batch: bool) -> Size:
        name = self.names.fresh(key)
        self._known_as |= {key, name}
        setting = next((it for it in map(self._setting_of, (key, name)) if it is not None), None)
        if setting is None:
            # A decoder's cache, which exporters call the past, is empty at the first step.
            least = 0 if "past" in key else 1
            self._open[name] = least, _TYPICAL_BATCH if is_batch else _TYPICAL_OTHER
            return tw.Dim(name, least, typical=self._open[name][1])
        text = "..".join(map(str, setting)) if isinstance(setting, tuple | list) else str(setting)
        if not (parts := _SETTING.fullmatch(text)) or max(map(len, parts.groups(""))) > 10:
            raise ArgumentError(
                f"the dim {key} is {brief(setting)}, but must be a size such as 768, or a range "
                "such as (1, 512) or '8..512%8@128'."
            )
        low, high = int(parts[1]), int(parts[2] or parts[1])
        if low == high:
            return low
        typical = int(parts[4]) if parts[4] else None
        with written_at(Origin(self._title, 0)):
            return tw.Dim(name, low, high, multiple_of=int(parts[3] or 1), typical=typical)


def _allowed(probe: tw.Pipeline, name: str, least: int, typical: int) -> str:
    """The range of a Dim, without the sizes at either end at which `probe` is sure to fail."""

    def is_refuted(low: int, high: int) -> bool:
        try:
            probe.with_dims(**{name: (low, high)})
        except Error:
            return True
        return False

    sizes = range(least, _LARGEST + 1)
    low = least + bisect_left(sizes, True, key=lambda size: not is_refuted(least, size))
    high = least + bisect_left(sizes, True, key=lambda size: is_refuted(size, _LARGEST)) - 1
    # A model that needs some length, as for the windows of its convolutions, usually gets far more.
    return f"{low}..{high}@{min(typical if low == least else max(typical, 32 * low), high)}"


def user_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Some exporters list the weights among the inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [given for given in graph.input if given.name not in weights]
