"""Where the templates, references, skills and the cache are, and which testgen this is."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent


def resource_folder(name: str) -> Path:
    """The checkout's folder comes first, because an editable install keeps a stale copy of its own."""
    in_checkout = PACKAGE.parent.parent / name
    return in_checkout if PACKAGE.parent.name == "src" and in_checkout.is_dir() else PACKAGE / "data" / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "testgen")


def installed_version() -> str:
    from importlib import metadata  # slow to import, and seldom needed

    try:
        return metadata.version("kernel-testgen")
    except metadata.PackageNotFoundError:
        return "unknown"
