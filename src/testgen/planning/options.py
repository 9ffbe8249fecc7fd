"""Cases with an optional argument off its default."""

import re
from collections.abc import Iterator
from dataclasses import replace

from testgen.model.case import Case, Scalar
from testgen.model.contract import Contract, ScalarArgument, SizeArgument
from testgen.model.precedent import Precedent
from testgen.model.words import listing
from testgen.planning.shapes import MODEST
from testgen.planning.tiles import Tiles

_MAX_CASES = 16

Wished = tuple[str, Case, list[str]]  # in words, the case, and what it asks of the sizes


def option_cases(contract: Contract, tiles: Tiles, base: Case, families: list[str]) -> tuple[list[Case], list[str]]:
    """The cases, and the values that got none."""
    cases = list(filter(contract.admits, _tensors(contract, base)) if contract.precedent else _tensors(contract, base))
    untried = []
    wished = [*_packed(contract, base), *_scalars(contract, base, families), *_sizes(contract, base)]
    if contract.precedent:
        recorded = contract.precedent.habits.options
        cases = [case for case in cases if case.options.keys() - set(recorded)]
        wished = [*_recorded(contract.precedent, base), *(w for w in wished if w[0].partition("=")[0] not in recorded)]
    if len(cases) + len(wished) > _MAX_CASES:  # every option gets one value before any gets a second
        names = [text.partition("=")[0] for text, _, _ in wished]
        wished = [wished[i] for i in sorted(range(len(wished)), key=lambda i: names[:i].count(names[i]))]
    for text, case, conditions in wished:
        sizes = tiles.sizes(MODEST, ragged=True, also=conditions) if conditions else case.sizes
        if sizes is None or len(cases) >= _MAX_CASES:
            untried.append(text)
        else:
            cases.append(replace(case, sizes=dict(sizes)))
    if contract.together:
        everything = every_tensor(contract) | contract.together
        cases.append(replace(base, id="all-options", reason=f"{listing(everything)} act together", options=everything))
    return cases, untried


def _tensors(contract: Contract, base: Case) -> Iterator[Case]:
    if len(contract.optional_inputs) > 1:
        everything = every_tensor(contract)
        yield replace(base, id="with-all", reason=f"{listing(everything)} are given together", options=everything)
    for tensor in contract.unpacked_tensors:
        if tensor.optional and not tensor.needs_others:
            yield replace(base, id=f"with-{tensor.name}", reason=f"{tensor.name} is given", options={tensor.name: True})


def every_tensor(contract: Contract) -> dict[str, Scalar]:
    """Where calls were recorded, with the options that they gave their tensors under."""
    if contract.precedent is None:
        return {tensor.name: True for tensor in contract.optional_inputs}
    free = [tensor.name for tensor in contract.optional_inputs if tensor.name not in contract.precedent.habits.options]
    return contract.precedent.richest.options | dict.fromkeys(free, True)


def _recorded(precedent: Precedent, base: Case) -> Iterator[Wished]:
    for number, setting in enumerate(precedent.settings[1:], 2):
        case = replace(base, id=f"call-{number}", reason=f"the options of {setting.test}", options=setting.options)
        yield f"the options of {setting.test}", case, list(setting.needs)


def _packed(contract: Contract, base: Case) -> Iterator[Wished]:
    if contract.packing:
        name = contract.packing.name
        case = replace(base, id=f"with-{name}", reason="sequences of uneven lengths, packed", options={name: True})
        yield name, case, list(contract.packing.needs)


def _scalars(contract: Contract, base: Case, families: list[str]) -> Iterator[Wished]:
    for argument in contract.arguments:
        if not isinstance(argument, ScalarArgument):
            continue
        for turn, value in enumerate(argument.alternatives):
            marks = "ignored" if argument.name in (contract.sentinel or ()) else "normal"
            if argument.name.startswith("eps") and "tiny" in families:  # beside ordinary values, a floor never binds
                marks = "tiny"
            # A factor may well scale an optional tensor, and matter only when that is given.
            options = (every_tensor(contract) if isinstance(value, float) else {}) | {argument.name: value}
            case = replace(_named(base, argument.name, value, turn), options=options, values=marks)
            yield f"{argument.name}={value!r}", case, [need for other, need in argument.needs if other == value]


def _sizes(contract: Contract, base: Case) -> Iterator[Wished]:
    for argument in contract.arguments:
        if not isinstance(argument, SizeArgument):
            continue
        for turn, value in enumerate(argument.choices[1:]):
            yield f"{argument.name}={value}", _named(base, argument.name, value, turn), [f"{argument.size} == {value}"]


def _named(base: Case, name: str, value: Scalar, turn: int) -> Case:
    text = str(value).strip("()") if isinstance(value, tuple) else str(value)
    label = re.sub(r"[^\w.-]+", "_", text.lower())[:24] or str(turn)
    return replace(base, id=f"{name}-{label}", reason=f"another value of {name}")
