"""What the operator gives back: its result, the arguments it is meant to write, and its gradients."""

import re
from dataclasses import replace

import libcst as cst

from testgen.contract import conventions
from testgen.contract.tracing.values import DTYPE_BYTES, DType, Tensor, leaves
from testgen.contract.upstream import takes_every_gradient
from testgen.contract.walker import Walk, Walker
from testgen.model.containers import lies_in
from testgen.model.contract import Contract, TensorArgument, Trait, Values
from testgen.model.findings import Code, FindingError
from testgen.model.words import listing
from testgen.source import syntax
from testgen.source.signature import signature_of

_NOT_DIFFERENTIABLE = (Values.BLANK, Values.ZEROS)
_WIDENS = re.compile(r"\.(float|double)\(\)|\bfloat(32|64)\b")
_NARROWS = re.compile(r"\.(half|type_as)\(|float(8|16)|dtype\b(?!\s*=)|\.to\((?!torch\.)")
_GIVE_A_TENSOR = {
    *("to", "type", "float", "half", "bfloat16", "contiguous", "view", "reshape", "permute", "transpose"),
    *("einsum", "rearrange", "matmul", "cat", "stack"),
}
_WIDE_RESULT = re.compile(r"(?i)(return|output|result)[^.]*(float32|fp32)|(float32|fp32) (output|result)")


def meant_writes(walker: Walker, walk: Walk, writes: list[str]) -> list[str]:
    if walker.spec.outputs is not None:
        stated = [argument.name for argument in walker.spec.arguments.values() if isinstance(argument, TensorArgument)]
        tensors = dict.fromkeys([*walk.reading.writable, *stated])
        return [tensor for name in walker.spec.outputs for tensor in tensors if lies_in(tensor, [name])]
    if walk.trace.result is None and walk.reference_result is None:  # a state that the operator forgets is compared too
        return [name for name in walk.reading.writable if name in writes or name in walk.reference_writes]
    if walker.reference is not None and walker.reference.kind == "catalogue" and walk.reference_writes:
        return [name for name in walk.reading.writable if name in writes or name in walk.reference_writes]
    # A project's own test accepts whatever the operator does to its inputs.
    if walker.reference is None or walker.reference.is_hint or walker.reference.test or walk.trace.result is None:
        return writes
    docstrings = f"{walker.entry.docstring}\n{walker.signature.function.docstring}"
    switched_on = [other for other, given in walk.reading.given.items() if given.value is True]
    if any(conventions.says_in_place(name, docstrings) for name in (walker.entry.name, *switched_on)):
        return writes
    unknown_to_reference = [name for name in writes if not walker.reference_uses(name)]
    return [
        n for n in writes if n in walk.reference_writes or n in unknown_to_reference or conventions.is_output_name(n)
    ]


def lined_up(contract: Contract, walker: Walker, walk: Walk, full: Walk) -> Contract:
    """Say how to make the operator's results match the reference's in form. `full` has the optional tensors too."""
    result = walk.trace.result
    returned = {leaf.owner for leaf in leaves(result) if isinstance(leaf, Tensor) and not leaf.copied}
    if walker.reference and walker.reference.kind == "catalogue":
        returned -= walk.reference_writes  # or the test would still pass once the operator returns a copy instead
    unreturned = [name for name in contract.mutates if name not in returned]
    gaps = list(contract.gaps)
    selected = None
    answered = [case for case in contract.explicit_cases if case.expected is not None]
    if (walker.reference or answered) and not contract.returns_none:
        unchecked = [name for name in unreturned if name not in walk.reference_writes]
        unreturned = [name for name in unreturned if name not in unchecked]
        gaps += [f"the reference doesn't say what {name} should hold after the call" for name in unchecked]
        from_catalogue = walker.reference is not None and walker.reference.kind == "catalogue"
        gives_one = isinstance(walk.reference_result, Tensor) or (
            (from_catalogue or not walker.reference) and not isinstance(walk.reference_result, tuple | list)
        )
        if isinstance(result, tuple) and (gives_one or _ends_in_a_tensor(walker)):
            fresh = [i for i, leaf in enumerate(result) if not (isinstance(leaf, Tensor) and leaf.owner)]
            written = [i for i, leaf in enumerate(result) if isinstance(leaf, Tensor) and leaf.owner in walk.writes]
            selected = (written or fresh or [0])[0]
            gaps.append(f"the reference gives one output, so only output {selected} of {len(result)} is compared")
    compared = result if selected is None else result[selected]
    if contract.returns_none:
        compared = walk.reading.arguments()[contract.mutates[0]] if contract.mutates else None
    # Where nothing is returned, the first argument that is written stands for the result.
    further_outputs = unreturned[1:] if contract.returns_none else unreturned
    if answered and (isinstance(compared, tuple | list) or further_outputs):
        message = "an expected result can be given only where the operator has one output"
        raise FindingError(Code.BAD_SPEC, message, where=answered[0].location)
    dtype = compared.dtype if isinstance(compared, Tensor) else None
    questions = dict(contract.questions)
    if selected is not None and _is_dequantised(dtype, walk):
        questions[""] = "how do the operator's quantised values and scales give the reference's one result?"
    offered = walk.differentiable and walk.differentiable | (full.differentiable - full.host_writes)
    differentiable = [t.name for t in contract.tensors if t.name in offered and _takes_gradient(t, contract)]
    if contract.returns_none or set(differentiable) & walk.host_writes:
        differentiable = []
    cancelling = [name for name in differentiable if (sample := walker.sample_of(name)) and sample.cancels]
    uncompared = cancelling if Trait.MULTIPLIES_MATRICES in walk.traits else []
    if uncompared:
        gaps.append(f"only finite differences check the gradient of {listing(uncompared)}, which chunks round too much")
    has_several = bool(differentiable) and selected is None and isinstance(result, tuple | list) and len(result) > 1
    every_output = has_several and takes_every_gradient(walker, walk)
    if has_several and not every_output:
        gaps.append("only the first output gets an upstream gradient, since the others may not be meant to")
    return replace(
        contract,
        unreturned=tuple(unreturned),
        selected_output=selected,
        questions=questions,
        output_dtype=dtype.name if dtype and not _follows(dtype, contract, walker, walk, selected) else None,
        rounds_reference=_only_computes_wider(dtype, contract, walker, walk),
        differentiable=tuple(differentiable),
        uncompared=tuple(uncompared),
        differentiates_every_output=every_output,
        gaps=tuple(gaps),
    )


def _is_dequantised(dtype: DType | None, walk: Walk) -> bool:
    theirs = getattr(walk.reference_result, "dtype", None)
    is_narrow = dtype is not None and "float8" in dtype.name and bool(walk.trace.declared)
    return is_narrow and isinstance(theirs, DType) and DTYPE_BYTES[theirs.name] > 1


def _ends_in_a_tensor(walker: Walker) -> bool:
    """Where the reference couldn't be followed, its last step may still show that it gives no tuple."""
    function = signature_of(walker.reference.definition).function if walker.reference else None
    returned = [node.value for node in function.body if isinstance(node, cst.Return)] if function else []
    if function is None or len(returned) != 1:
        return False
    last = returned[0]
    if isinstance(last, cst.Name):
        last = next((value for targets, value in reversed(function.assignments) if targets[0].deep_equals(last)), None)
    callee = last.func if isinstance(last, cst.Call) else None
    verb = callee.attr if isinstance(callee, cst.Attribute) else callee
    return isinstance(verb, cst.Name) and verb.value in _GIVE_A_TENSOR


def _only_computes_wider(dtype: DType | None, contract: Contract, walker: Walker, walk: Walk) -> bool:
    """As in `return a.float() @ b.float()`: the reference widens for precision, and never casts back."""
    reference = walker.reference
    theirs = getattr(walk.reference_result, "dtype", None)
    if not (dtype and dtype.is_float and reference and reference.kind != "catalogue"):
        return False
    if not isinstance(reference.definition.node, cst.FunctionDef):  # a module's replacement has to match it exactly
        return False
    if not isinstance(theirs, DType):  # it couldn't be followed
        source = " ".join(syntax.code(each) for each in reference.definition.calls)
        if not _WIDENS.search(source) or _NARROWS.search(source):
            return False
        theirs = DType("float32")
    if not theirs.is_float or isinstance(walk.reference_result, tuple | list | None):
        return False
    ours = contract.dtypes if dtype.follows_input else (dtype.name,)
    if theirs is dtype or min(DTYPE_BYTES.get(name, 8) for name in ours) >= DTYPE_BYTES[theirs.name]:
        return False
    returns = [each.value for each in reference.definition.body if isinstance(each, cst.Return)]
    if any(map(_states_dtype, returns)) or _WIDE_RESULT.search(walker.entry.docstring + reference.definition.docstring):
        return False
    given = [name for t in contract.tensors for name in ((t.dtype,) if t.dtype else contract.dtypes) if "float" in name]
    keeps_width = dtype.follows_input or any(DTYPE_BYTES[name] <= DTYPE_BYTES[dtype.name] for name in given)
    return "float8" in dtype.name or (keeps_width and not theirs.follows_input)


def _states_dtype(result: cst.BaseExpression | None) -> bool:
    if not isinstance(result, cst.Call):
        return False
    is_cast = isinstance(result.func, cst.Attribute) and result.func.attr.value in ("float", "double", "to", "type")
    return is_cast or any(argument.keyword and argument.keyword.value == "dtype" for argument in result.args)


def _follows(dtype: DType, contract: Contract, walker: Walker, walk: Walk, selected: int | None) -> bool:
    """Where a kernel is told its dtypes by name, only other inputs show whether the result's goes along."""
    others = [name for name in contract.dtypes if name != walk.reading.dtype]
    if not (dtype.follows_input and walk.trace.declared and others and walk.trace.result is not None):
        return dtype.follows_input
    result = walker.walk(replace(walk.reading, dtype=others[0]), enters_kernels=False).trace.result
    result = result[selected] if selected is not None and isinstance(result, tuple) else result
    return not (isinstance(result, Tensor) and result.dtype == dtype)


def _takes_gradient(tensor: TensorArgument, contract: Contract) -> bool:
    dtype = tensor.dtype or contract.dtypes[0]
    return "float" in dtype and "float8" not in dtype and tensor.values not in _NOT_DIFFERENTIABLE
