"""The reference of an operator that is registered under one of torch's names.

The dispatcher calls it with that overload's arguments, in their order, so its own names don't matter.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from testgen.oracles.binding import is_harmless, is_neutral, plain_name
from testgen.oracles.registrations import Registration, registrations, replaces_torch
from testgen.oracles.self_description import SelfDescription, Slot
from testgen.oracles.torch_forms import TorchForm, aten_form, forms_named
from testgen.oracles.torch_search import accepts, reference_to, registered_match
from testgen.oracles.torch_source import Delivery, TorchCall
from testgen.source.reference import Reference
from testgen.source.surroundings import Surroundings

# These take what another call returned, which random inputs aren't, or return statistics in a form of their own.
_INTERNAL = re.compile(r"^_|^native_|_backward|_forward|^slow_|^thnn_")


def from_registration(around: Surroundings, name: str, description: SelfDescription) -> list[Reference]:
    """One for each overload that the function of this name is registered under, and fits."""
    found = []
    for registration in registrations(around, name):
        if reference := next(_references(registration, description), None):
            place = os.path.relpath(registration.file, around.folders[-1]).replace(os.sep, "/")
            origin = f"for {registration}, as {place} registers it"
            files = (registration.file,) if registration.file != around.operator else ()
            found.append(replace(reference, origin=origin, files=files))
    return sorted(found, key=lambda reference: reference.is_hint)


def from_likeness(around: Surroundings, name: str, description: SelfDescription) -> list[Reference]:
    """A hint for a function that isn't seen to be registered, but has one of aten's names, among others that are."""
    stem, overload = (name.removesuffix("_out"), "out") if name.endswith("_out") else (name, "")
    guesses = [Registration(prefix + stem, overload, around.operator) for prefix in ("", "_", "native_")]
    found = (each for guess in guesses if replaces_torch(around) for each in _references(guess, description))
    return [replace(reference, is_hint=True, origin="by its name in aten") for reference in islice(found, 1)]


def _references(registration: Registration, description: SelfDescription) -> Iterator[Reference]:
    """The table of public functions knows more of their inputs, so it goes first."""
    name, overload = registration.name, registration.overload
    form = aten_form(name, overload)
    is_in_place = name.endswith("_") and (not name.endswith("__") or (form is not None and form.names[0] != name))
    delivery = Delivery.IN_PLACE if is_in_place else Delivery.RETURNED
    if overload.endswith(("out", "grad_input", "output")):
        delivery = Delivery.INTO_OUT
    for public in forms_named(name) if name[0] != "_" else ():
        is_same = form is None or _required_kinds(public) == _required_kinds(form)
        if is_same and (reference := registered_match(public, delivery, description)):
            yield reference
    if form is not None and (reference := _by_schema(form, delivery, description)):
        yield reference


def _required_kinds(form: TorchForm) -> list[bool]:
    return [formal.kind == "Tensor" for formal in form.formals if formal.required]


def _by_schema(form: TorchForm, delivery: Delivery, description: SelfDescription) -> Reference | None:
    slots = list(description.slots)
    out = None
    if delivery is Delivery.INTO_OUT:
        out = next((slot for slot in slots if plain_name(slot.name) in ("out", "output", "grad_input")), None)
        slots = [slot for slot in slots if slot is not out]
    if (delivery is Delivery.INTO_OUT and out is None) or (delivery is not Delivery.RETURNED and form.results[1:]):
        return None
    if delivery is not Delivery.RETURNED and not form.tensors:
        return None
    bound = _in_order(form, slots)
    left = [slot for slot in slots if slot not in (bound or {}).values() and not is_harmless(slot)]
    if bound is None or any(slot.required or slot.argument is None for slot in left):
        return None
    has_labels = any(formal.dtype not in (None, "bool") for formal in form.tensors)
    is_known = form.pointwise or (form.sampled and not has_labels and not _INTERNAL.search(form.names[0]))
    call = TorchCall(form, tuple(bound), delivery)
    sure = is_known and all(map(is_neutral, left))
    held = [slot.argument or "" for slot in bound.values()] if form.is_pinned else []
    reference = reference_to(call, bound | ({"out": out} if out else {}), sure)
    return replace(reference, dtypes=form.dtypes, held=tuple(held))


def _in_order(form: TorchForm, slots: list[Slot]) -> dict[str, Slot] | None:
    placed = [slot for slot in slots if not slot.keyword_only]
    bound: dict[str, Slot] = {}
    for position, formal in enumerate(form.formals):
        named = next((slot for slot in slots if slot.name == formal.name), None)
        slot = placed[position] if position < len(placed) and not formal.keyword_only else named
        if formal.kind == "other" or (slot is None and not formal.required):
            continue
        if slot is None or slot.argument is None or slot in bound.values():
            return None
        if formal.kind != "tensors" and not accepts(replace(formal, required=False), slot):
            return None
        bound[formal.name] = slot
    return bound
