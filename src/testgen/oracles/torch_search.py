"""Which of torch's own operators an operator stands for, by its name and its parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import libcst as cst

from testgen.model.case import Scalar
from testgen.model.contract import Values
from testgen.model.words import words
from testgen.oracles import keywords
from testgen.oracles.binding import is_called, is_harmless, is_neutral, is_plain_operand, plain_name, strings_of
from testgen.oracles.entries import entries_by_name
from testgen.oracles.names import is_affix
from testgen.oracles.self_description import SelfDescription, Slot
from testgen.oracles.torch_forms import TorchForm, TorchFormal, forms_named
from testgen.oracles.torch_source import Delivery, TorchCall
from testgen.source.reference import Reference, TensorSample

# What the source may show of a parameter, for each of torch's kinds.
_SHOWN = {"Tensor": {"Tensor"}, "float": {"float", "int"}, "int": {"int"}, "ints": {"int"}}
_ANY_FLOAT = 0.75
_AXES = ("dim", "dims")


@dataclass(frozen=True)
class TorchMatch:
    reference: Reference
    asks_more: bool  # than a written entry would: where the result goes, a further output, or broadcasting

    @property
    def sure(self) -> bool:
        return not self.reference.is_hint


def torch_matches(description: SelfDescription) -> list[TorchMatch]:
    """One for each overload that fits, the sure ones first."""
    if any(slot.argument is None for slot in description.slots):
        return []  # its caller fixes some of the arguments
    for forms, delivery in _readings(description.name):
        if found := [match for form in forms if (match := _match(form, delivery, description))]:
            return sorted(found, key=lambda match: not match.sure)
    return []


def named_match(function: str, description: SelfDescription) -> Reference | None:
    """For a function that is given by its full name, if the table has it."""
    callee = function.replace("torch.nn.functional.", "F.")
    forms = [form for form in forms_named(function.rpartition(".")[2].lower()) if form.callee == callee]
    matches = (_match(form, Delivery.RETURNED, description) for form in forms)
    # A form that leaves out an option of the operator's would leave that untested.
    options = {slot.argument for slot in description.slots if not slot.spare and not is_harmless(slot)}
    return next((m.reference for m in matches if m and options <= {*m.reference.binding.values()}), None)


def registered_match(form: TorchForm, delivery: Delivery, description: SelfDescription) -> Reference | None:
    """For an operator that stands in for this one, whatever its own name says."""
    if any(slot.argument is None for slot in description.slots):
        return None
    match = _match(form, delivery, description, is_registered=True)
    return match.reference if match else None


def _readings(name: str) -> Iterator[tuple[list[TorchForm], Delivery]]:
    """A name is an operator's, then perhaps an overload's, then `out` or `_`; and has affixes around it."""
    parts = words(name)
    delivery = Delivery.IN_PLACE if name.endswith("_") and not name.endswith("__") else Delivery.RETURNED
    if parts[-1:] == ["out"] and delivery is Delivery.RETURNED:
        parts, delivery = parts[:-1], Delivery.INTO_OUT
    for start in range(len(parts)):
        for stop in range(len(parts), start, -1):
            forms, rest = forms_named("".join(parts[start:stop])), parts[stop:]
            named = [form for form in forms if rest and _is_overload(rest, form)]
            if named or all(map(is_affix, rest)):
                yield named or forms, delivery
        if not is_affix(parts[start]):
            return


def _is_overload(rest: list[str], form: TorchForm) -> bool:
    """`div_mode` is `div.Tensor_mode`, and `sum_dim` is `sum.dim_IntList`."""
    own = words(form.overload)
    kinds = ["tensor" if formal.kind == "Tensor" else "scalar" for formal in form.formals if formal.required]
    return rest in (own, own[-1:], kinds) or (rest == own[:1] == ["dim"])


def _match(
    form: TorchForm, delivery: Delivery, description: SelfDescription, *, is_registered: bool = False
) -> TorchMatch | None:
    slots = list(description.slots)
    out = next((slot for slot in slots if plain_name(slot.name) in ("out", "output")), None)
    if out is not None and out.required and delivery is Delivery.RETURNED:
        delivery = Delivery.INTO_OUT
    if delivery is not Delivery.RETURNED and len(form.results) > 1:
        return None
    if (delivery is Delivery.INTO_OUT and out is None) or (delivery is Delivery.IN_PLACE and not form.formals[0].rank):
        return None
    if description.results is not None and len(description.results) != len(form.results):
        return None
    bound = _bound(form, [slot for slot in slots if slot is not out])
    left = [slot for slot in slots if slot is not out and slot not in (bound or {}).values()]
    left = [slot for slot in left if not slot.spare and not is_harmless(slot)]
    if bound is None or any(slot.required for slot in left):
        return None
    texts = [formal for formal in form.formals if formal.kind == "str" and formal.name in bound]
    if any(not strings_of(bound[f.name], description) <= {f.default, *f.values} for f in texts):
        return None
    has_keywords = any(f.keyword_only and f.name in bound and bound[f.name].keyword_only for f in form.formals)
    has_suffix = delivery is not Delivery.RETURNED and description.name.endswith(("_", "_out"))
    is_replica = has_keywords or has_suffix or (out is not None and out.keyword_only)
    call = TorchCall(form, tuple(bound), delivery, has_keywords and _may_broadcast(form, description))
    is_cited = any(keywords.cites(name, description) for name in form.names)
    is_telling = _is_complete(form, bound) and (is_replica or is_cited or _is_telling(form, bound))
    sure = is_telling and all(map(is_neutral, left)) and not _is_doubted(call, description)
    if is_registered:
        sure = all(map(is_neutral, left))
    if out is not None and delivery is Delivery.INTO_OUT:
        bound["out"] = out
    asks_more = has_suffix or call.broadcasts or (is_replica and len(form.results) > 1)
    return TorchMatch(reference_to(call, bound, sure), asks_more)


def reference_to(call: TorchCall, bound: dict[str, Slot], sure: bool) -> Reference:
    form = call.form
    binding = {name: slot.argument or "" for name, slot in bound.items()}
    operands = [formal for formal in call.formals if formal.kind == "Tensor" and formal.values != (None,)]
    tensors = {binding[f.name]: TensorSample(2 if f.rank is None else f.rank, f.dtype, f.range) for f in operands}
    for formal in (formal for formal in operands if formal.indexes):
        name = binding[formal.name]
        tensors[name] = replace(tensors[name], values=Values(formal.indexes or ""), limit=((binding["input"], 0),))
    if call.delivery is Delivery.INTO_OUT:
        first = tensors[binding[form.like or call.first]]
        dtype = first.dtype if form.results[0] == "same" else form.results[0]
        tensors[binding["out"]] = TensorSample(first.rank, dtype, required=True)
    takes_lists = any(bound[formal.name].is_sequence for formal in call.formals if formal.kind == "ints")
    values = {binding[f.name]: found for f in call.formals if (found := _values(f, bound[f.name], takes_lists))}
    reference = Reference("catalogue", call.definition(), binding, is_hint=not sure, overload=form.overload)
    return replace(reference, tensors=tensors, values=values)


def _may_broadcast(form: TorchForm, description: SelfDescription) -> bool:
    """A wrapper that lays out its own grid, with no word of broadcasting, means its operands to be alike."""
    has_operands = len(form.tensors) > 1 and all(formal.required for formal in form.tensors)
    has_grid = any(isinstance(call.func, cst.Subscript) for host in description.hosts for call in host.calls)
    is_meant = not has_grid or "broadcast" in keywords.host_code(description).lower()
    return form.pointwise and has_operands and is_meant and not keywords.disowns("broadcast", description)


def _bound(form: TorchForm, slots: list[Slot]) -> dict[str, Slot] | None:
    """By torch's parameter. What is required goes by position, and options by name."""
    bound: dict[str, Slot] = {}
    for position, formal in enumerate(form.formals):
        named = next((slot for slot in slots if _is_named(formal, slot)), None)
        placed = slots[position] if position < len(slots) else None
        slot = placed if formal.required and not formal.keyword_only else named
        if slot is None and not formal.required:
            continue
        if slot is None or slot in bound.values() or not accepts(formal, slot):
            return None
        # A name that torch gives to another of the parameters, or to an axis, keeps its meaning.
        others = [other for other in form.formals if other is not formal and _is_named(other, slot)]
        if slot is not named and (others or is_called("dim", slot.name) != (formal.name in _AXES)):
            return None
        bound[formal.name] = slot
    return bound


def _is_named(formal: TorchFormal, slot: Slot) -> bool:
    if formal.name in (*_AXES, "keepdim", "eps"):
        return is_called("dim" if formal.name in _AXES else formal.name, slot.name)
    return plain_name(slot.name) == formal.name


def accepts(formal: TorchFormal, slot: Slot) -> bool:
    if formal.kind == "Tensor" and formal.required and not slot.required:
        return False
    return slot.kind is None or slot.kind in _SHOWN.get(formal.kind, {formal.kind})


def _is_complete(form: TorchForm, bound: dict[str, Slot]) -> bool:
    """A constant that the operator keeps to itself may have any value, and a default of None any meaning."""
    if len(bound) < len(form.formals) or form.formals[0].kind != "Tensor":  # `pow_scalar` may be in either order
        return False
    options = [(formal, bound[formal.name]) for formal in form.formals if not formal.required]
    return all((slot.value is None) == (formal.default is None) for formal, slot in options if slot.known)


def _is_telling(form: TorchForm, bound: dict[str, Slot]) -> bool:
    """Many of torch's names are ordinary words, so the parameters have to show that torch's meaning is meant."""
    renamed = [formal for formal in form.formals if not _is_named(formal, bound[formal.name])]
    if not all(formal.kind in ("Tensor", "float") and is_plain_operand(bound[formal.name].name) for formal in renamed):
        return False
    options = {formal.name for formal in form.formals if formal.kind != "Tensor" and formal not in renamed}
    entries = entries_by_name().get(form.names[0].replace("_", ""), [])
    has_conventions = bool(entries) and all(entry.hint for entry in entries)
    return bool(options - {*_AXES, "keepdim", "eps"}) or (not has_conventions and (form.pointwise or bool(options)))


def _is_doubted(call: TorchCall, description: SelfDescription) -> bool:
    is_rough = "fast" in words(description.name)
    return is_rough or description.configured or keywords.does_more(call.form.names, call.source(), description)


def _values(formal: TorchFormal, slot: Slot, takes_lists: bool) -> tuple[Scalar, ...]:
    """Lists only for an operator that is seen to take them."""
    if formal.kind == "float" and not formal.required:
        return (_ANY_FLOAT,) if slot.known and slot.value is None and formal.name != "eps" else ()
    if formal.kind == "str":  # only the operator's own code says which of them it takes
        return formal.values[:1] if slot.required or slot.value is None else ()
    if formal.kind != "ints":
        return formal.values
    numbers = [value for value in formal.values if not isinstance(value, tuple)]
    lists = [value for value in formal.values if isinstance(value, tuple)]
    if slot.is_sequence:
        return tuple(lists or numbers)
    if not slot.required:
        return tuple(lists) if takes_lists and slot.kind == "int" and type(formal.default) is int else ()
    return tuple(numbers or lists)
