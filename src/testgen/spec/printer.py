"""A contract as a spec to edit. Reading it back gives the same arguments."""

import json
import os
import re
from collections.abc import Iterator, Sequence

from testgen.model.contract import Argument, Certainty, Contract, ScalarArgument, SizeArgument, TensorArgument, Values
from testgen.model.precedent import Precedent
from testgen.model.production import SizeSource
from testgen.model.words import listing


def spec_text(api_name: str, contract: Contract) -> str:
    lines = [
        f"api: {api_name}",
        f"dtypes: {_list(contract.dtypes)}",
    ]
    if contract.precedent:
        lines[:0] = (f"# {' '.join(line.split())}" for line in _provenance(contract, contract.precedent))
    left_out = {contract.destination}  # it finds itself
    if contract.builder:
        lines.append(f"inputs: {_text(str(contract.builder.function))}")
        left_out |= contract.builder.keys.keys() - {tensor.name for tensor in contract.tensors}
    entries = [
        line for name in contract.passed if name not in left_out for line in _entry(f"  {name}:", name, contract)
    ]
    lines += ["args:" if entries else "args: {}", *entries]
    passed = [*contract.containers, *(argument.name for argument in contract.arguments)]
    lines += [
        f"  # {' '.join(question.split())}" for name, question in contract.questions.items() if name not in passed
    ]
    # The others follow from the kinds of values, and would come back by themselves.
    if conditions := [c.condition for c in contract.constraints if c.location or c.certainty is Certainty.GUESSED]:
        lines += ["where:", *(f"  - {_text(condition)}" for condition in conditions)]
    if production := [real.sizes for real in contract.real if real.source is SizeSource.SPEC]:
        lines.append(f"production: {json.dumps(production)}")
    if contract.mutates and not contract.destination:
        lines.append(f"outputs: {_list(contract.mutates)}")
    if contract.promises.contiguous:
        lines.append(f"contiguous: {_list(contract.promises.contiguous)}")
    if accuracy := contract.promises.accuracy:
        reason = json.dumps(accuracy.reason, ensure_ascii=not accuracy.reason.isprintable())
        lines.append(f"accuracy: {{rtol: {accuracy.rtol}, atol: {accuracy.atol}, reason: {reason}}}")
    return "\n".join(lines) + "\n"


def _provenance(contract: Contract, precedent: Precedent) -> Iterator[str]:
    yield f"Learned from the source, and from the recorded calls of {listing(map(os.path.relpath, precedent.tests))}."
    if contract.init_arguments:
        yield f"The module is built with {contract.init_arguments}."
    for setting in precedent.settings[1:]:
        yield f"{setting.test} also has {listing(f'{name}={value!r}' for name, value in setting.options.items())}."
    if precedent.habits.sizes:
        yield f"In every call, but no precondition: {', '.join(precedent.habits.sizes)}."


def _entry(head: str, name: str, contract: Contract) -> list[str]:
    """`head` is a key with its colon, or a list's dash, indented."""
    if name not in contract.containers:
        argument = next(each for each in contract.arguments if each.name == name)
        note = contract.questions.get(name) or ("a guess" if argument.certainty is Certainty.GUESSED else "")
        if contract.precedent:
            note = "; ".join(filter(None, [note, contract.precedent.origins.get(name, "from the source")]))
        return [f"{head} {_argument(argument, contract.dtypes[0])}" + (f"  # {note}" if note else "")]
    container = contract.containers[name]
    margin = " " * (len(head) - len(head.lstrip()) + 2)
    lines = [head + (f"  # {contract.questions[name]}" if name in contract.questions else "")]
    if container.cls:
        lines.append(f"{margin}class: {_text(str(container.cls))}")
    nothing = " []" if container.is_sequence else " {}"
    lines.append(f"{margin}{container.kind}:{'' if container.keys else nothing}")
    for key, member in container.members.items():
        lines += _entry(f"{margin}  " + ("-" if container.is_sequence else f"{_key(key)}:"), member, contract)
    return lines


def _key(key: str | int) -> str:
    return str(key) if isinstance(key, int) or key.isidentifier() else json.dumps(key)


def _text(text: str) -> str:
    return text if re.fullmatch(r"[\w(][\w ()*/%+<>=!.-]*", text) else json.dumps(text)


def _list(items: Sequence[str]) -> str:
    return f"[{', '.join(map(_text, items))}]"


def _value(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value)
    return json.dumps(value).replace("Infinity", "inf").replace("NaN", "nan")


def _argument(argument: Argument, case_dtype: str) -> str:
    if isinstance(argument, SizeArgument):
        return f"{{size: {_text(argument.size) if isinstance(argument.size, str) else _list(argument.size)}}}"
    if isinstance(argument, ScalarArgument):
        also = f", also: [{', '.join(map(_value, argument.alternatives))}]" if argument.alternatives else ""
        if form := argument.form:
            kind = f"enum: {_text(str(form.cls))}" if form.cls else f"type: {form.kind}"
            return f"{{{kind}, value: {_value(argument.value)}{also}}}"
        is_plain = not also and not isinstance(argument.value, tuple)  # a bare list would be a shape
        return _value(argument.value) if is_plain else f"{{value: {_value(argument.value)}{also}}}"
    assert isinstance(argument, TensorArgument)  # what only a builder knows is left out
    fields = {}
    if argument.dtype:
        fields["dtype"] = argument.dtype
    elif argument.values in (Values.INTEGER, Values.NONZERO, Values.PACKED_BITS, Values.BOOLEAN):
        fields["dtype"] = case_dtype
    if argument.values not in (Values.NORMAL, Values.BUILT):
        fields["values"] = argument.values
    if argument.limit:
        fields["of" if argument.values is Values.STARTS else "limit"] = _text(argument.limit)
    if argument.range:
        fields["range"] = _value(argument.range)
    if argument.elements:
        fields["elements"] = _value(argument.elements)
    if argument.optional:
        fields["optional"] = "true"
    if not fields:
        return _list(argument.shape)
    rest = ", ".join(f"{key}: {value}" for key, value in fields.items())
    return f"{{shape: {_list(argument.shape)}, {rest}}}"
