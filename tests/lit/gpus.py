"""What the GPUs of this machine and its NCCL allow."""

import contextlib
import ctypes
import os
import re
from pathlib import Path


def gpu_count() -> int:
    count = ctypes.c_int()
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def nccl_version(build: Path) -> int:
    """That of the library which hlorun finds: 23000 for 2.30, or 0 if there is none."""
    home, settings = os.environ.get("CUDA_HOME"), build / "cuda.mk"
    found = re.findall(r"CUDA_LIBRARY_PATH := (.+)", settings.read_text()) if settings.exists() else []
    folders = [*([f"{home}/lib64", f"{home}/lib"] if home else []), *"".join(found).split(":"), build / "cuda/lib", ""]
    version = ctypes.c_int()
    for folder in folders:
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(folder, "libnccl.so.2")).ncclGetVersion(ctypes.byref(version))
            break
    return version.value
