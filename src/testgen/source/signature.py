"""The parameters that a caller of a function, a module or an `.apply` alias sees."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import libcst as cst

from testgen.model.findings import Code, FindingError
from testgen.source import factories, kinds, syntax
from testgen.source.modules import Definition


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str
    default: cst.BaseExpression | None
    positional_only: bool = False
    keyword_only: bool = False
    starred: bool = False


@dataclass(frozen=True)
class Signature:
    function: Definition  # whose body runs: a class's `forward`
    parameters: tuple[Parameter, ...]  # with `*args` only if there is no other way to pass an argument by position
    star: Parameter | None = None
    takes_keywords: bool = False
    unpacked: tuple[str, ...] = ()  # the parameters that stand for `args[0]` and so on

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def taking(self, names: Collection[str]) -> "Signature":
        """With `*args` if it is among these names, and with those of them that would go to `**kwargs`."""
        parameters = list(self.parameters)
        if self.star and self.star.name in names and self.star not in parameters:
            parameters = [each for each in parameters if each.name not in self.unpacked]
            leading = [replace(each, positional_only=True) for each in parameters if not each.keyword_only]
            parameters = [*leading, self.star, *parameters[len(leading) :]]
        if self.takes_keywords:
            known = {each.name for each in parameters}
            parameters += [Parameter(name, "", None, keyword_only=True) for name in names if name not in known]
        return replace(self, parameters=tuple(parameters))


def signature_of(definition: Definition, hops: int = 0) -> Signature:
    if definition.value is not None and hops < 8:
        return _through_alias(definition, definition.value, hops)
    function = definition.method("forward") if isinstance(definition.node, cst.ClassDef) else definition
    if function is None or not isinstance(function.node, cst.FunctionDef):
        raise _unknown(definition)
    applied = kinds.is_autograd_function(definition)
    if applied:
        hidden = definition.method("setup_context") is None
    else:
        hidden = function is not definition or "classmethod" in kinds.decorators(function)
    declared = function.node.params
    named = syntax.named_parameters(declared)
    if hidden:  # `self`, `cls` or `ctx`
        named = named[1:]
    parameters = [
        Parameter(
            name=param.name.value,
            annotation=_spelt_out(function, param.annotation.annotation) if param.annotation else "",
            default=param.default,
            positional_only=applied or param in declared.posonly_params,  # `apply` takes no keywords
            keyword_only=param in declared.kwonly_params,
        )
        for param in named
    ]
    if inputs := factories.kernel_inputs(definition):  # its kernel's go by position, and its own by name
        theirs = [Parameter(name, _kind_of_input(each), None, positional_only=True) for name, each in inputs.items()]
        return Signature(function, (*theirs, *(replace(each, keyword_only=True) for each in parameters)))
    star = None
    if isinstance(rest := declared.star_arg, cst.Param):
        annotation = syntax.code(rest.annotation.annotation) if rest.annotation else ""
        star = Parameter(rest.name.value, annotation, None, positional_only=True, starred=True)
        if all(parameter.keyword_only for parameter in parameters):
            if declared.star_kwarg and (places := _unpacked(function, star.name, declared.star_kwarg.name.value)):
                return Signature(function, (*places, *parameters), star, True, tuple(each.name for each in places))
            parameters.insert(0, star)
    return Signature(function, tuple(parameters), star, declared.star_kwarg is not None)


def _spelt_out(function: Definition, annotation: cst.BaseExpression) -> str:
    """Through an alias such as `Quantised = tuple[Tensor, Tensor]`."""
    aliases = [each.value for each in function.resolve(annotation) if isinstance(each, Definition)]
    return syntax.code(next((each for each in aliases if isinstance(each, cst.Subscript)), annotation))


def _kind_of_input(parameter: cst.Param) -> str:
    """As an annotation. A scalar's declaration settles what it is, once the kernel is followed."""
    declared = syntax.code(parameter.annotation.annotation) if parameter.annotation else ""
    return "Tensor" if re.search("Tensor|Buffer", declared) else ""


def _unpacked(function: Definition, args: str, kwargs: str) -> list[Parameter]:
    """Of a function that reads its own arguments, as in `x = args[0] if args else kwargs["input"]`."""
    text = syntax.code(function.node)
    if not re.search(rf"\b{kwargs}(\.get\(|\[)", text):
        return []
    names = {int(place): name for name, place in re.findall(rf"\b(\w+) = {args}\[(\d)\]", text)}
    if sorted(names) != list(range(len(set(names.values())))):
        return []
    return [Parameter(names[n], "", cst.Name("None") if n else None, positional_only=True) for n in sorted(names)]


def _through_alias(alias: Definition, value: cst.BaseExpression, hops: int) -> Signature:
    """`op = Function.apply`, `op = torch.compile(f)`, `op = partial(f, flag=True)`."""
    bound: list[cst.Arg] = []
    if isinstance(value, cst.Call):
        if alias.external(value.func) == "functools.partial":
            bound = list(value.args[1:])
        value = next((arg.value for arg in value.args if syntax.dotted(arg.value)), value.func)
    target = next((t for t in alias.resolve(value) if isinstance(t, Definition) and t is not alias), None)
    if target is None:
        raise _unknown(alias)
    inner = signature_of(target, hops + 1)
    keywords = {arg.keyword.value for arg in bound if arg.keyword}
    free = [p for p in inner.parameters[len(bound) - len(keywords) :] if p.name not in keywords]
    return replace(inner, parameters=tuple(free))


def _unknown(definition: Definition) -> FindingError:
    message = f"the source doesn't show what arguments {definition.name} takes"
    hint = "Name a function with explicit parameters with --api."
    return FindingError(Code.UNKNOWN_INPUTS, message, where=definition.location, next=hint)
