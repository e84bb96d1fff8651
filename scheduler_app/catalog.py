"""From what the driver calls a GPU to the model and the size that people ask for."""

import re

SIZES_GB = (4, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 80, 94, 96, 141, 180, 192, 288)
NOT_THE_MODEL = re.compile(r"NVIDIA|GeForce|Tesla|\d+GB|SXM\d*|PCIe|HBM\w*|NVL|Generation", re.I)


def model_of(name: str) -> str:
    """“NVIDIA A100-SXM4-40GB” is an A100."""
    words = [word for word in re.split(r"[\s-]+", name) if not NOT_THE_MODEL.fullmatch(word)]
    return " ".join(words).strip()[:60] or "GPU"


def nominal_gb(name: str, memory_mib: int) -> int:
    """The size on the box. An A40, sold as 48 GB, reports 46,068 MiB."""
    if stated := re.search(r"(\d+)GB", name):
        return int(stated[1])
    reported = memory_mib / 1024
    return next((size for size in SIZES_GB if reported <= size < reported * 1.15), round(reported))
