"""Telling when memory has run out, which torch reports in many ways."""

import errno
import re

# Only CUDA's allocator has an error type of its own. The rest are plain RuntimeErrors.
_OF_DEVICE = re.compile(r"out of memory|_ALLOC_FAILED|Invalid buffer size")
_OF_HOST = re.compile(r"DefaultCPUAllocator|bad_alloc|bad allocation|Cannot allocate memory")


def exhausted_memory(error: BaseException) -> str | None:
    """'memory' or 'GPU memory', if running out of it is what this error reports."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return "memory"
    if not isinstance(error, RuntimeError):
        return None
    if _OF_HOST.search(str(error)):
        return "memory"
    return "GPU memory" if _OF_DEVICE.search(str(error)) else None
