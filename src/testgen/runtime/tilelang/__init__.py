"""TileLang, and every use of its private API. Only `emulator` and the hooks that serve it depend on the version."""
