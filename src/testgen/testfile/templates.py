"""The Jinja environment of the test templates."""

import os
from contextlib import suppress
from functools import cache

import jinja2

from testgen.model.resources import cache_folder, resource_folder
from testgen.testfile import code


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    """Compiling the templates takes longer than filling them. Keeping the result is only worth a try."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            os.makedirs(self.directory, mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource_folder("templates")),
        bytecode_cache=_TemplateCache(str(cache_folder())),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(literal=code.literal, prose=code.prose, arguments=code.arguments)
    return environment
