"""Finding an independent reference, and copying it."""

from testgen.oracles.catalogue_search import from_catalogue
from testgen.oracles.reference_source import copy_definitions, copy_reference, needed_by
from testgen.oracles.user_references import from_file, in_file

__all__ = [
    "copy_definitions",
    "copy_reference",
    "from_catalogue",
    "from_file",
    "in_file",
    "needed_by",
]
