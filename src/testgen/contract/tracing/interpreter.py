"""Calls and statements. A branch that the sizes decide is walked on both sides."""

from dataclasses import dataclass

import libcst as cst

from testgen.contract.tracing import builtins, gradients, objects, operators, symbols, torch_calls, triton_host
from testgen.contract.tracing.command_line import TracedParser
from testgen.contract.tracing.errors import SKIPPABLE, call_model, reason_for
from testgen.contract.tracing.expressions import Evaluator
from testgen.contract.tracing.layers import Forward
from testgen.contract.tracing.symbols import Size, Sym
from testgen.contract.tracing.tilelang import host as tilelang
from testgen.contract.tracing.tilelang.language import TileLanguage
from testgen.contract.tracing.tilelang.values import Factory, FactoryEntry, TracedKernel
from testgen.contract.tracing.trace import WouldRaise, learn
from testgen.contract.tracing.values import (
    UNKNOWN,
    Instance,
    Launcher,
    Library,
    Method,
    OpenRange,
    Partial,
    Tensor,
    TracedFrame,
    TracedFunction,
    TracedRecord,
    Value,
)
from testgen.model.contract import Certainty
from testgen.source import factories, kinds, syntax
from testgen.source.modules import Definition

_MAX_CALL_DEPTH = 24
_MAX_RECURSION = 2  # a scan that calls itself on its partial sums never ends on symbolic sizes
# Statements that may check or change something, and that the walk passes over.
_IGNORED = {
    cst.Match: "`match` statements aren't followed",
    cst.TryStar: "`try` with `except*` isn't followed",
    cst.ClassDef: "a class defined inside a function isn't followed",
    cst.Nonlocal: "assignments to a `nonlocal` name aren't seen outside this function",
}


@dataclass(frozen=True)
class Exit:
    """A `return`; or a `break` or `continue`, which only end the loop's body."""

    value: Value
    from_function: bool = True


class Reached(Exception):
    """The function that the walk was to stop at has been called."""

    def __init__(self, arguments: dict[str, Value]) -> None:
        self.arguments = arguments


class Interpreter(Evaluator):
    def run_script(self, module: cst.Module, frame: TracedFrame) -> None:
        for statement in syntax.statements(module):
            if not isinstance(statement, cst.FunctionDef):
                self._run_or_skip(statement, frame)

    def call(self, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        match callee:
            case TracedFunction():
                return self._call_function(callee, args, kwargs)
            case Partial():
                return self.call(callee.callee, [*callee.args, *args], callee.kwargs | kwargs)
            case Launcher():
                return triton_host.launch(self, callee, args, kwargs)
            case Factory():
                return tilelang.call_factory(self, callee, args, kwargs)
            case FactoryEntry():
                return tilelang.build_and_run(self, callee, kwargs)
            case Method(receiver=TracedParser() as parser):
                return parser.call(callee.name, args, kwargs)
            case Library(name="argparse.ArgumentParser"):
                return TracedParser()
            case TracedKernel():
                return tilelang.launch(self, callee, args)
            case Method(receiver=TracedFunction() as function, name="compile" | "get_tir"):
                return tilelang.compile_jit(self, function, args, kwargs)
            case Definition() if objects.fields_of(callee):
                return self._fill(callee, args, kwargs)
            case Definition():
                return self._construct(callee, args, kwargs)
            case Instance(attributes={"forward": Forward() as forward}):
                return forward(self.trace, args)
            case Instance(cls=Definition()):
                return self.call(self.attribute(callee, "forward"), args, kwargs)
            case Method(receiver=Tensor() as tensor):
                return torch_calls.call(self.trace, callee.name, [tensor, *args], kwargs)
            case Method(receiver=receiver) if self.language and not isinstance(receiver, list | tuple | dict | str):
                return self.language.call(callee.name, [receiver, *args], kwargs)
            case Method(receiver=Instance() as instance, name="register_buffer" | "register_parameter") if (
                len(args) > 1
            ):
                instance.attributes[args[0]] = args[1]
                self.trace.has_parameters = True
            case Method():
                return builtins.method(callee.receiver, callee.name, args)
            case Library(name=name):
                return self._call_library(name, args, kwargs)
        return UNKNOWN

    def _call_library(self, name: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
        parts = name.split(".")
        if parts[0] == "tilelang" and parts[-1] in tilelang.FUNCTIONS:
            return call_model(parts[-1], tilelang.FUNCTIONS[parts[-1]], args, kwargs)
        if self.language and (parts[0] != "builtins" or parts[-1] == "range"):
            return self.language.library(name, args, kwargs)
        if parts[:2] == ["torch", "ops"] and (found := self.graph.library_ops.get((*parts, "", "")[3])):
            return self.call(self.value_of(found[0]), args, kwargs)
        if name == "builtins.map" and len(args) > 1:
            columns = [builtins.known_items(each, "what `map` is given") for each in args[1:]]
            return [self.call(args[0], list(row), {}) for row in zip(*columns, strict=False)]
        return builtins.call(self.trace, name, args, kwargs)

    def _construct(self, cls: Definition, args: list[Value], kwargs: dict[str, Value]) -> Instance:
        instance = Instance(cls)
        for ancestor in reversed(cls.lineage()):  # stands in for the calls to super().__init__
            if constructor := ancestor.members.get("__init__"):
                given = args if ancestor is cls else []
                self.call(self.value_of(constructor), [instance, *given], kwargs)
        return instance

    def _fill(self, cls: Definition, args: list[Value], kwargs: dict[str, Value]) -> Value:
        """A dataclass or a named tuple."""
        fields = objects.fields_of(cls)
        given = dict(zip(fields, args, strict=False)) | kwargs
        instance = Instance(cls)
        for name, field in fields.items():
            default = field.default if name not in given else None
            frame = TracedFrame(cls, {})
            instance.attributes[name] = self.evaluate(default, frame) if default else given.get(name, UNKNOWN)
        if check := cls.method("__post_init__"):
            self.call(self.value_of(check), [instance], {})
        if not objects.is_named_tuple(cls):
            return instance
        record = TracedRecord(instance.attributes.values())
        record.instance = instance
        return record

    def _call_function(self, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]) -> Value:
        if len(self.stack) >= _MAX_CALL_DEPTH or self.stack.count(function.node) >= _MAX_RECURSION:
            self.trace.skip(f"the call of `{function.scope.name}` is nested too deeply to follow")
            return UNKNOWN
        if self.language is None and isinstance(function.node, cst.FunctionDef) and self.graph.language(function.scope):
            if kinds.is_tilelang_jit(function.scope):
                return tilelang.call_jit(self, function, args, kwargs)
            self.trace.skip(
                f"the kernel `{function.scope.name}` is called without a grid, so its launch isn't followed"
            )
            return UNKNOWN  # a vendor's decorator makes the launch
        if self.language is None:
            self._note_own_decorators(function)
        return self.run_body(function, self.bind(function, args, kwargs))

    def _note_own_decorators(self, function: TracedFunction) -> None:
        """A library's decorator leaves a call as it is. The project's own may change or check the arguments."""
        for decorator in function.decorators:
            callee = decorator.decorator.func if isinstance(decorator.decorator, cst.Call) else decorator.decorator
            targets = function.scope.resolve(callee)
            if any(isinstance(target, Definition) and isinstance(target.node, cst.FunctionDef) for target in targets):
                with self.trace.inside(function.scope, decorator):
                    self.trace.skip("the function is followed, but not what this decorator does around it")

    def note_call(self, function: TracedFunction, given: dict[str, Value]) -> None:
        if function.scope is self.stops_at and function.node is function.scope.node:
            raise Reached(given)

    def bind(self, function: TracedFunction, args: list[Value], kwargs: dict[str, Value]) -> TracedFrame:
        frame = TracedFrame(function.scope, {}, function.closure)
        declared = function.node.params
        positional = [*declared.posonly_params, *declared.params]
        given = dict(zip((param.name.value for param in positional), args, strict=False)) | kwargs
        self.note_call(function, given)
        if function.scope.name == "forward" and function.scope.parent:
            self.trace.differentiable |= gradients.differentiable(function.scope, given, args[len(positional) :])
        elif any(
            "back" in helper.name or "bwd" in helper.name for helper in self.graph.supports.get(function.scope, ())
        ):
            self.trace.differentiable |= gradients.owners(list(given.values())[:1])
        for param in syntax.named_parameters(declared):
            name = param.name.value
            default = UNKNOWN if name in given or not param.default else self.evaluate(param.default, frame)
            frame.variables[name] = given.pop(name, default)
            if param.annotation and syntax.dotted(param.annotation.annotation) == ("float",) and not self.language:
                learn(frame.variables[name], "float")
        if isinstance(declared.star_arg, cst.Param):
            frame.variables[declared.star_arg.name.value] = tuple(args[len(positional) :])
        if declared.star_kwarg:
            frame.variables[declared.star_kwarg.name.value] = given
        return frame

    def run_body(self, function: TracedFunction, frame: TracedFrame) -> Value:
        place = self.trace.place
        self.stack.append(function.node)
        try:
            if isinstance(function.node, cst.Lambda):
                with self.trace.inside(function.scope, function.node):
                    return self.evaluate(function.node.body, frame)
            outcome = self._run_block(function.node.body, frame)
        finally:
            self.stack.pop()
        self.trace.place = place
        return outcome.value if outcome else None

    def _run_block(self, block: cst.BaseSuite, frame: TracedFrame) -> Exit | None:
        statements = list(syntax.statements(block))
        for statement in statements:
            self.trace.place = frame.scope, statement
            if isinstance(statement, cst.If) and statement in statements[-2:-1] and _else_fails(*statements[-2:]):
                condition = operators.truth(self.evaluate(_without_constants(statement.test), frame))
                if isinstance(condition, Sym):  # follow the inputs that the predicate holds for
                    self.trace.demand(condition)
                    return self._run_block(statement.body, frame)
            if outcome := self._run_or_skip(statement, frame):
                return outcome
        return None

    def _run_or_skip(self, statement: cst.CSTNode, frame: TracedFrame) -> Exit | None:
        with self.trace.inside(frame.scope, statement):
            try:
                self._note_ignored_parts(statement, frame)
                return self._run(statement, frame)
            except SKIPPABLE as error:
                self.trace.skip(reason_for(error))
                return None

    def _note_ignored_parts(self, node: cst.CSTNode, frame: TracedFrame) -> None:
        if type(node) in _IGNORED:
            self.trace.skip(_IGNORED[type(node)])
        if isinstance(node, cst.For | cst.While | cst.Try) and node.orelse:
            with self.trace.inside(frame.scope, node.orelse):
                self.trace.skip("the `else` of a loop or a `try` isn't followed")
        if isinstance(node, cst.Try) and node.finalbody:
            with self.trace.inside(frame.scope, node.finalbody):
                self.trace.skip("`finally` isn't followed")

    def _run(self, node: cst.CSTNode, frame: TracedFrame) -> Exit | None:
        if assigned := syntax.assignment(node):
            value = self.evaluate(assigned[1], frame)
            for target in assigned[0]:
                self.assign(target, value, frame)
            return None
        match node:
            case cst.Expr(value=expression):
                self.evaluate(expression, frame)
            case cst.AugAssign():
                self._augment(node, frame)
            case cst.Assert(test=test):
                self._assert(test, frame)
            case cst.Raise() if frame.fallback and not self.trace.path:  # the end of a search for a block that fits
                self.trace.demand(frame.fallback[1], Certainty.INFERRED)
                return Exit(frame.fallback[0])
            case cst.Raise():
                raise WouldRaise
            case cst.Return(value=expression):
                return Exit(self.evaluate(expression, frame) if expression else None)
            case cst.Break() | cst.Continue():
                return Exit(None, from_function=False)
            case cst.If():
                return self._branch(node, frame)
            case cst.For():
                return self._loop(node, frame)
            case cst.While():
                self._loop_once(node.body, frame, None)
            case cst.AnnAssign(target=cst.Name(value=name)) if isinstance(self.language, TileLanguage):
                tilelang.declare(self, name, node.annotation.annotation, frame)
            case cst.With() if isinstance(self.language, TileLanguage):
                for item in node.items:
                    value = self.evaluate(item.item, frame)
                    if item.asname:
                        self.assign(item.asname.name, value, frame)
                return self._run_block(node.body, frame) if self.enters_kernels else None
            case cst.With(items=items, body=body):
                if any(item.asname for item in items):
                    self.trace.skip("the block is followed, but not the value that `as` names")
                return self._run_block(body, frame)
            case cst.Try(body=body) | cst.Else(body=body):
                return self._run_block(body, frame)
            case cst.FunctionDef(name=cst.Name(value=name)):
                frame.variables[name] = TracedFunction(frame.scope.members.get(name, frame.scope), node, frame)
        return None

    def _augment(self, node: cst.AugAssign, frame: TracedFrame) -> None:
        current, operand = self.evaluate(node.target, frame), self.evaluate(node.value, frame)
        op = operators.BINARY[type(node.operator).__name__.removesuffix("Assign")]
        try:
            result = operators.binary(op, current, operand, self.trace)
        except SKIPPABLE as error:
            self.trace.skip(reason_for(error))
            result = UNKNOWN
        if isinstance(current, Tensor):
            self.trace.write(current)
        else:
            self.assign(node.target, result, frame)

    def _assert(self, test: cst.BaseExpression, frame: TracedFrame) -> None:
        # One part at a time, so that a part we can't follow doesn't hide the others.
        if isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.And):
            self._assert(test.left, frame)
            self._assert(test.right, frame)
        else:
            condition = operators.truth(self.evaluate(test, frame))
            if condition is UNKNOWN:
                self._skip_check(test)
            self.trace.demand(condition)

    def _skip_check(self, test: cst.BaseExpression) -> None:
        # Every input is put on the one device, so a check of that passes without being understood.
        if not any(isinstance(node, cst.Attribute) and node.attr.value == "device" for node in syntax.walk(test)):
            self.trace.skip("what this check asks of the inputs isn't known")

    def _branch(self, node: cst.If, frame: TracedFrame) -> Exit | None:
        condition = operators.truth(self.evaluate(node.test, frame))

        def run_side(taken: bool) -> Exit | None:
            if taken:
                return self._run_block(node.body, frame)
            if node.orelse is None:
                return None
            with self.trace.inside(frame.scope, node.orelse):
                return self._run(node.orelse, frame)

        if isinstance(condition, bool):
            return run_side(condition)
        self.trace.note_skipping(condition)
        before = frame.variables
        place = self.trace.place
        launches = len(self.trace.launches)
        sides: list[tuple[Exit | None, dict[str, Value]]] = []
        for taken, holds in (True, condition), (False, operators.negation(condition)):
            frame.variables = dict(before)
            self.trace.path.append(holds)
            try:
                sides.append((run_side(taken), frame.variables))
                rejected = False
            except WouldRaise:
                rejected = True
            finally:
                self.trace.path.pop()
            if rejected:
                self.trace.place = place
                if holds is UNKNOWN and any(isinstance(inner, cst.Raise) for inner in syntax.statements(node.body)):
                    self._skip_check(node.test)
                self.trace.demand(operators.negation(holds))
        if not sides:
            raise WouldRaise
        if len(sides) == 2 and (left := sides[0][0]) and type(left.value) is int and symbols.is_uniform(condition):
            frame.fallback = left.value, condition
        matters = len(self.trace.launches) > launches or any(outcome for outcome, _ in sides)
        if len(sides) == 2 and matters and self.language is None and symbols.is_uniform(condition):
            self.trace.branches.append(condition)
        return self._join(condition, sides, frame)

    @staticmethod
    def _join(condition: Value, sides: list[tuple[Exit | None, dict[str, Value]]], frame: TracedFrame) -> Exit | None:
        going_on = [variables for outcome, variables in sides if outcome is None]
        if not going_on:
            values = [outcome.value for outcome, _ in sides if outcome]
            return Exit(
                operators.choose(condition, values[0], values[-1]), all(o and o.from_function for o, _ in sides)
            )
        first, last = going_on[0], going_on[-1]
        frame.variables = last | {k: operators.choose(condition, v, last.get(k, v)) for k, v in first.items()}
        return None

    def _loop(self, node: cst.For, frame: TracedFrame) -> Exit | None:
        iterable = self.evaluate(node.iter, frame)
        known = builtins.items(iterable)
        if known is not None:
            if len(known) > builtins.MAX_UNROLLED:
                self.trace.skip(f"only the first {builtins.MAX_UNROLLED} turns of the loop are followed")
            for item in known[: builtins.MAX_UNROLLED]:
                self.assign(node.target, item, frame)
                if (outcome := self._run_block(node.body, frame)) and outcome.from_function:
                    return outcome
            return None
        turn = None
        self.assign(node.target, UNKNOWN, frame)
        if self.language and isinstance(iterable, OpenRange):
            ends = [iterable.start, iterable.stop, iterable.step]
            if all(isinstance(end, Size) for end in ends):
                turn = self.language.index("loop", symbols.apply("cdiv", symbols.apply("-", ends[1], ends[0]), ends[2]))
                position = symbols.apply("+", ends[0], symbols.apply("*", ends[2], turn))
                self.assign(node.target, position, frame)
                if ends[2] != 1 or symbols.atoms(ends[0], "loaded"):  # over blocks, across the grid, or over a segment
                    operators.compare("<", position, ends[1], self.trace, in_kernel=True)
        self._loop_once(node.body, frame, turn)
        return None

    def _loop_once(self, body: cst.BaseSuite, frame: TracedFrame, turn: Sym | None) -> None:
        """Walk a loop's body for an arbitrary turn: `pointer += step` in it means `pointer + turn * step`."""
        before = dict(frame.variables)
        accesses = self.language.launch.accesses if self.language else []
        bounds = self.language.launch.bounds if self.language else []
        seen, bounded = len(accesses), len(bounds)
        self._run_block(body, frame)
        after = frame.variables
        moving = [name for name, old in before.items() if isinstance(old, Size) and after.get(name) != old]
        if not moving:
            return
        for name in moving:
            step = operators.binary("-", after[name], before[name], self.trace)
            steady = turn is not None and isinstance(step, Size) and not symbols.atoms(step, *symbols.INDICES)
            shift = operators.binary("*", step, turn, self.trace) if steady else UNKNOWN
            before[name] = operators.binary("+", before[name], shift, self.trace)
        del accesses[seen:], bounds[bounded:]
        frame.variables = before
        if self.language:
            self._run_block(body, frame)
        else:
            frame.variables = after | dict.fromkeys(moving, UNKNOWN)

    def entrypoint(self, definition: Definition, init_arguments: list[Value]) -> Value:
        """What a test would call."""
        if kinds.is_autograd_function(definition):
            return self.attribute(definition, "apply")
        if kinds.is_module_class(definition):
            return self.call(definition, init_arguments, {})
        if inputs := factories.kernel_inputs(definition):
            return FactoryEntry(self.value_of(definition), tuple(inputs))
        return self.value_of(definition)


def _else_fails(branch: cst.CSTNode, last: cst.CSTNode) -> bool:
    """`if fits: continue` and then `return False`, which end the loop of a predicate on all axes."""
    skips = isinstance(branch, cst.If) and not branch.orelse and syntax.code(branch.body) == "continue"
    return skips and isinstance(last, cst.Return) and syntax.code(last) == "return False"


def _without_constants(test: cst.BaseExpression) -> cst.BaseExpression:
    """Of `a == 1 or a == b`, the side that leaves the size free."""
    if not (isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.Or)):
        return test
    return test.right if syntax.code(test.left).endswith("== 1") else test
