"""One path from an operator to a verdict, for functions, modules and problems: prepare, build, validate, conclude."""
