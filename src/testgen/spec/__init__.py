"""The YAML spec: reading one, and writing down what was inferred as one."""

from testgen.spec.parser import read_spec
from testgen.spec.printer import spec_text

__all__ = ["read_spec", "spec_text"]
