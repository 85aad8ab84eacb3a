"""ONNX's element types, which it numbers, and ours."""

from typing import Any

import onnx

import tilewright as tw
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import TYPES_BY_NAME

_NAMES = "bool uint8 int8 uint16 int16 uint32 int32 int64 float16 bfloat16 float32 float64"
_NUMPY = {
    number: onnx.helper.tensor_dtype_to_np_dtype(number)
    for number in onnx.helper.get_all_tensor_dtypes()
}
_OURS = {n: TYPES_BY_NAME[it.name] for n, it in _NUMPY.items() if it.name in _NAMES.split()}
_NUMBERS = {ours: number for number, ours in _OURS.items()}


def type_numbered(number: int) -> tw.Type:
    if number not in _OURS:
        name = onnx.TensorProto.DataType.Name(number).lower() if number in _NUMPY else number
        raise Refusal(f"has the type {name}, which is not supported")
    return _OURS[number]


def type_of_array(array: Any) -> tw.Type:
    return type_numbered(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))


def number_of(dtype: tw.Type) -> int:
    return _NUMBERS[dtype]


def numpy_type_of(dtype: tw.Type) -> Any:
    return _NUMPY[_NUMBERS[dtype]]
