"""Finding an independent reference, and copying it."""

from testgen.oracles.catalogue_search import from_catalogue
from testgen.oracles.reference_source import copy_reference
from testgen.oracles.user_references import from_file, in_file

__all__ = ["copy_reference", "from_catalogue", "from_file", "in_file"]
