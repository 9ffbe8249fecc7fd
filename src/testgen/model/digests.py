"""A file's contents as a digest, the same in the worker and outside it."""

import hashlib
import os
from contextlib import suppress


def digest_of_file(path: str) -> str:
    """Empty unless it is a regular file that can be read."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            digest = hashlib.sha256()
            with open(path, "rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            return digest.hexdigest()
    return ""
