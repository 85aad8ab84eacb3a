"""Which targets a test runs on: the emulator always, and the real GPU where there is one."""

import ctypes

import pytest

ARCHITECTURES = {"sm_75": 75, "sm_80": 80, "sm_86": 86, "sm_89": 89, "sm_90a": 90}
ARCHITECTURES |= {"sm_100": 100, "sm_120": 120}
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def _gpu_capability() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    major, minor = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, 0)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, 0)
    return 10 * major.value + minor.value


GPU_CAPABILITY = _gpu_capability()  # 90 on an H100, 0 without a GPU.


def _on_device(architecture: str) -> object:
    wanted = ARCHITECTURES[architecture]
    if GPU_CAPABILITY in (0, wanted):
        return pytest.param(architecture, marks=pytest.mark.gpu)
    if wanted > GPU_CAPABILITY == 90:
        return pytest.param(f"{architecture}@sm_90a", marks=pytest.mark.gpu)
    if wanted < min(GPU_CAPABILITY, 90):
        return pytest.param(f"{architecture}@sm_{GPU_CAPABILITY}", marks=pytest.mark.gpu)
    skip = pytest.mark.skip(reason=f"an sm_{GPU_CAPABILITY} GPU cannot run {architecture}")
    return pytest.param(architecture, marks=[pytest.mark.gpu, skip])


def gpu_targets(*architectures: str) -> list[object]:
    """Values for `parametrize`: each architecture emulated, then on this machine's GPU."""
    chosen = architectures or ("sm_75", "sm_86", "sm_90a")
    return [*(f"emulate:{name}" for name in chosen), *(_on_device(name) for name in chosen)]
