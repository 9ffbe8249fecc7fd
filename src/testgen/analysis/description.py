"""Everything else that follows from the choice of entrypoint."""

import re

from testgen.analysis import roles
from testgen.analysis.claims import claims_of
from testgen.analysis.demo import demo_lines
from testgen.analysis.device import device_of
from testgen.analysis.movement import only_moves_data
from testgen.analysis.ranking import Candidate
from testgen.model.operator import ApiKind, ComputeKind, Kernel, Operator
from testgen.model.words import words
from testgen.source import factories, kinds
from testgen.source.graph import CallGraph
from testgen.source.modules import Definition

_DRAWS_RANDOM = re.compile(
    r"^(triton\.language|torch|numpy\.random|random)\.(.*\.)?"
    r"(rand|philox|bernoulli|multinomial|normal$|poisson|.*dropout|uniform|getrandbits)|^(os\.urandom|secrets\.)"
)


def describe(chosen: Candidate, graph: CallGraph) -> Operator:
    entry = chosen.definition
    reached = graph.reached(entry)
    kernels = graph.kernels(entry)
    forward = graph.reach(entry, lambda d: [t for t in graph.callees(d) if not _is_backward(t, d, graph)])
    in_forward = set(forward)
    order = sorted(kernels, key=lambda name: (kernels[name].module.path, kernels[name].module.line(kernels[name].node)))
    return Operator(
        api_name=chosen.name,
        api_kind=_api_kind(entry, graph),
        compute_kind=ComputeKind.NON_COMPUTE if only_moves_data(entry, graph) else ComputeKind.COMPUTE,
        location=entry.location,
        device=device_of(entry, graph),
        kernels=tuple(
            Kernel(name, kernels[name].location, graph.language(kernels[name]), kernels[name] not in in_forward)
            for name in order
        ),
        device_helpers=tuple(d.name for d in reached if _is_helper(d, graph) and d.name not in kernels),
        references=tuple(d.name for d in graph.module.definitions if d is not entry and roles.is_reference(d, graph)),
        random=any(
            _DRAWS_RANDOM.match(d.external(call.func)) for d in forward if d.name != "__init__" for call in d.calls
        ),
        uses_atomics=any(".atomic_" in d.external(call.func) for d in reached for call in d.calls),
        has_backward=len(forward) < len(reached),
        demo_lines=demo_lines(entry, graph),
        claims=claims_of(entry, reached),
        kernel_inputs=tuple(factories.kernel_inputs(entry)),
    )


def _is_helper(definition: Definition, graph: CallGraph) -> bool:
    language = graph.language(definition)
    return kinds.is_tilelang_macro(definition) if language == "tilelang" else language is not None


def _is_backward(definition: Definition, user: Definition, graph: CallGraph) -> bool:
    if definition in graph.supports.get(user, ()):
        return bool({"backward", "bwd", "grad"}.intersection(words(definition.name)))
    return definition.name == "backward" and kinds.is_autograd_function(user)


def _api_kind(entry: Definition, graph: CallGraph) -> ApiKind:
    if kinds.is_module_class(entry):
        return ApiKind.TORCH_MODULE
    if factories.kernel_inputs(entry):
        return ApiKind.TILELANG_WRAPPER
    # Kernels that lie behind `torch.ops` are the dispatcher's to launch.
    direct = graph.reach(entry, lambda definition: list(graph.mentions(definition)))
    languages = {graph.language(kernel) or "triton" for kernel in graph.kernels(entry).values() if kernel in direct}
    if "tilelang" in languages:
        return ApiKind.TILELANG_WRAPPER
    return ApiKind.TRITON_WRAPPER if languages else ApiKind.TORCH_FUNCTION
