"""Find an operator's reference in the catalogue.

A match that isn't a hint is an accusation if the operator disagrees, so any doubt makes it a hint.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product

from testgen.model.case import Scalar
from testgen.model.words import words
from testgen.oracles import keywords
from testgen.oracles.binding import fits
from testgen.oracles.entries import Entry
from testgen.oracles.names import Match, is_backward, matches
from testgen.oracles.self_description import SelfDescription, self_description
from testgen.oracles.torch_search import torch_matches
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition
from testgen.source.reference import Reference
from testgen.source.surroundings import Surroundings

MAX_VARIANTS = 12
MAX_HINTS = 8
_BY_PRODUCT = re.compile(r"(?i)(mean|mu|rstd|inv_?\w+|var|lse|m|l|norm|scales?|idx|index|indices)\b")
# A flag that isn't worth trying while another parameter has this value.
_IDLE = (("keepdim", "dim", None), ("from_end", "causal", False))
_LAYOUT = "heads_first"  # left at its default: libraries that drop a layout often keep the flag, and ignore it
_PLAIN_GATES = (0.6, 0.99)
_TORCH_FUNCTION = re.compile(r"\b(?:torch|F)\.(?:nn\.|functional\.|special\.|linalg\.)*(\w+)")


@dataclass(frozen=True)
class _Variant:
    entry: Entry
    binding: dict[str, str]
    fixed: dict[str, Scalar]
    sure: bool
    explained: tuple[int, int]  # how many of the outputs, then of the parameters and keywords, it accounts for
    distance: int  # from the entry's likeliest variant
    named: bool = False  # the operator's own name is the entry's


def from_catalogue(graph: CallGraph, entry: Definition, spare: Collection[str]) -> list[Reference]:
    """The variants to try, likeliest first. `spare` are the operator's arguments that a reference needn't take."""
    description = self_description(graph, entry, spare)
    if keywords.departs_from_torch(description):
        return []
    by_name = _by_name(description)
    around = Surroundings.of(entry.module.path)
    if entry.parent is not None or not around.registries:
        return by_name
    from testgen.oracles import aten_search  # most operators have no need of it

    registered = aten_search.from_registration(around, entry.name, description)
    if not registered:
        is_known = any(each.overload is not None for each in by_name)
        return [*by_name, *([] if is_known else aten_search.from_likeness(around, entry.name, description))]
    # What it is registered as says more than its name, unless the two agree: an entry knows its inputs better.
    titles = {"".join(words(each.definition.name)).removeprefix("torch") for each in registered}
    if by_name and not by_name[0].is_hint and "".join(words(description.name)) in titles:
        return [*by_name, *(each for each in registered if by_name[0].overload is None)]
    others = [each for each in by_name if each.overload is None]
    return [*registered, *(others if registered[0].is_hint else [each for each in others if not each.is_hint])]


def _by_name(description: SelfDescription) -> list[Reference]:
    written = _written(description)
    is_settled = bool(written) and not written[0].is_hint
    forms = torch_matches(description)
    if forms and forms[0].sure and (forms[0].asks_more or not is_settled):
        return [form.reference for form in forms if form.sure]
    return written if is_settled else [*(form.reference for form in forms), *written]


def _written(description: SelfDescription) -> list[Reference]:
    """Among the entries that are written out."""
    for position, name in enumerate(_names(description)):
        found = [v for match in matches(name) for v in _variants_of(match, name, description, own_name=position == 0)]
        found.sort(key=lambda variant: not variant.sure)
        if found and found[0].sure and sum(variant.sure for variant in found) <= MAX_VARIANTS:
            return [_reference(variant) for variant in found[:MAX_VARIANTS]]
        if found:
            # Each variant costs a run, so a name that only contains the entry's is worth fewer.
            limit = MAX_VARIANTS if found[0].named else MAX_HINTS
            return [_reference(replace(variant, sure=False)) for variant in found[:limit]]
    return []


def _names(description: SelfDescription) -> list[str]:
    """The operator's own name, then those that can only hint at what it is."""
    if is_backward(description.name):  # its helpers and its file are named after the forward pass
        return [description.name]
    return list(
        dict.fromkeys(
            (
                description.name,
                *_TORCH_FUNCTION.findall(description.docstring),
                *description.helpers,
                *description.launched,
            )
        )
    )


def _reference(variant: _Variant) -> Reference:
    entry, binding = variant.entry, variant.binding
    tensors = {
        binding[name]: replace(sample, limit=tuple((binding[other], axis) for other, axis in sample.limit))
        for name, sample in entry.tensors.items()
        if name in binding
    }
    if variant.fixed.get("log_gates") is False:  # the entry's ranges are for logarithms
        gates = [binding[name] for name in ("g", "gk", "gv") if name in binding]
        tensors |= {name: replace(tensors[name], range=_PLAIN_GATES) for name in gates}
    reference = Reference("catalogue", entry.definition, binding, variant.fixed, is_hint=not variant.sure)
    return replace(reference, dtypes=entry.dtypes, tensors=tensors)


def _variants_of(match: Match, name: str, description: SelfDescription, *, own_name: bool) -> list[_Variant]:
    found = []
    for entry in match.entries:
        named = own_name and all(keywords.explains(entry, word) for word in match.rest)
        found += [replace(v, sure=v.sure and named, named=named) for v in _variants(entry, name, description)]
    # An entry that ignores an argument or an output would let a fault in it pass, where another would catch it.
    best = max((variant.explained for variant in found), default=None)
    found.sort(key=lambda variant: (not variant.sure, -variant.entry.outputs, variant.distance))
    return [variant for variant in found if variant.explained == best]


def _variants(entry: Entry, name: str, description: SelfDescription) -> Iterator[_Variant]:
    results = description.results
    counts = entry.variants.get("outputs", (entry.outputs,))
    if entry.outputs > 1 and results is not None and len(results) not in counts:
        return
    counted: dict[str, Scalar] = {"outputs": len(results)} if results and len(counts) > 1 else {}
    hidden_result = results is not None and len(results) > entry.outputs and _BY_PRODUCT.match(results[0])
    for swapped, fit in enumerate(fits(entry, description)):
        given = {name: s.value for name, s in fit.slots.items() if not s.argument or (s.known and name == _LAYOUT)}
        binding = {formal: slot.argument for formal, slot in fit.slots.items() if slot.argument and formal not in given}
        given |= counted
        pinned = {
            key: value for key, value in keywords.settled(entry, name, description).items() if key not in fit.slots
        }
        doubts = (entry.hint, description.configured, hidden_result, keywords.casts_doubt(entry, description))
        sure = fit.sure and not any(doubts) and all(need in fit.slots or need in pinned for need in entry.needs)
        explained = (entry.outputs if results else 1, len(fit.slots) + len(pinned))
        open_choices = {
            parameter: _choices(parameter, usual, description)
            for parameter, usual in entry.variants.items()
            if parameter not in (*fit.slots, *pinned, *counted)
        }
        for chosen in product(*map(enumerate, open_choices.values())):
            fixed = given | pinned | {key: value for key, (_, value) in zip(open_choices, chosen, strict=True)}
            if not any(
                key in open_choices and fixed[key] and fixed.get(other, 0) is idle for key, other, idle in _IDLE
            ):
                yield _Variant(entry, binding, fixed, sure, explained, swapped + sum(rank for rank, _ in chosen))


def _choices(parameter: str, usual: tuple[Scalar, ...], description: SelfDescription) -> list[Scalar]:
    own = keywords.hidden_values(parameter, description) if isinstance(usual[-1], float) else []
    return list(dict.fromkeys((*own[:2], usual[0]) if own else usual))
