"""Whether a function is nothing but one of torch's operators."""

import libcst as cst

from testgen.source import syntax
from testgen.source.modules import Definition
from testgen.source.signature import signature_of


def torch_operator(entry: Definition) -> str | None:
    """Its name as OpInfo has it, if the function's one statement hands its parameters straight on."""
    if not isinstance(entry.node, cst.FunctionDef):
        return None
    body = [node for node in syntax.statements(entry.node.body) if not syntax.text_of(getattr(node, "value", node))]
    call = body[0].value if len(body) == 1 and isinstance(body[0], cst.Return) else None
    if not isinstance(call, cst.Call):
        return None
    names = signature_of(entry).names
    given = [syntax.code(argument.value) for argument in call.args]
    if any(argument.keyword and argument.keyword.value != syntax.code(argument.value) for argument in call.args):
        return None
    callee = syntax.dotted(call.func)
    full = entry.external(call.func)
    if len(callee) == 2 and [callee[0], *given] == names:  # a method of the first tensor
        return callee[1]
    if full.startswith("torch.") and given == names:
        return full.removeprefix("torch.").removeprefix("ops.aten.").removesuffix(".default")
    return None
