"""`argparse`, as a file's example sees it when it is run with no arguments."""

from dataclasses import dataclass, field

from testgen.contract.tracing.values import UNKNOWN, Instance, Value

_UNSET = {"store_true": False, "store_false": True}


@dataclass(eq=False)
class TracedParser:
    defaults: dict[str, Value] = field(default_factory=dict)

    def call(self, method: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        if method == "add_argument":
            flag = next((each for each in args if each.startswith("--")), args[0])
            name = kwargs.get("dest", flag.lstrip("-").replace("-", "_"))
            unset = UNKNOWN if kwargs.get("required") or flag[0] != "-" else _UNSET.get(kwargs.get("action", ""))
            default = kwargs.get("default", unset)
            self.defaults[name] = UNKNOWN if isinstance(default, str) and not _keeps_text(kwargs) else default
        elif method == "set_defaults":
            self.defaults |= kwargs
        elif method in ("parse_args", "parse_known_args"):
            parsed = Instance(None, dict(self.defaults))
            return parsed if method == "parse_args" else (parsed, [])
        return self if method.endswith("_group") else UNKNOWN


def _keeps_text(kwargs: dict[str, Value]) -> bool:
    """A default that is text goes through `type`."""
    return "type" not in kwargs or getattr(kwargs["type"], "name", "") == "builtins.str"
