"""Names that some Triton has and the installed one lacks. Using one is no bug, whereas a misspelt name is."""

import re
from collections.abc import Mapping
from types import ModuleType

import triton
from triton.language.extra import libdevice

from testgen.model.findings import Code, Finding
from testgen.runtime.triton.hooks import VERSION

# The tables give the first and the last release that has each name, from comparing those of 3.2 to 3.9. The names under
# _NONE are Triton 2's, or a vendor's.
_NONE = ""
_FOREIGN = "libdevice float8 float8e4 float8e4b15x4 printf"
_FOREIGN += " extract_slice insert_slice get_element compile_hint multibuffer parallel"
_CORE = {
    "3.2 3.2": "function_type",
    "3.2 3.3": "nv_tma_desc_type _experimental_descriptor_load _experimental_descriptor_store",
    "3.2 3.8": "advance make_block_ptr",
    "3.3 3.3": "_experimental_make_tensor_descriptor _experimental_reinterpret_tensor_descriptor"
    " _experimental_tensor_descriptor",
    "3.3 3.9": "gather slice tuple tuple_type",
    "3.4 3.4": "constexpr_function",
    "3.4 3.5": "async_task",
    "3.4 3.9": "load_tensor_descriptor make_tensor_descriptor store_tensor_descriptor tensor_descriptor"
    " tensor_descriptor_type",
    "3.5 3.9": "condition constexpr_type map_elementwise",
    "3.8 3.9": "aggregate_replace expect_zero",
    "3.9 3.9": "atomic_load atomic_poll atomic_store",
    _NONE: _FOREIGN,
}
_STANDARD = {"3.4 3.9": "bitonic_merge reduce_or topk", "3.7 3.9": "squeeze unsqueeze"}
_NAMES = {
    "triton": [
        {"3.3 3.9": "set_allocator", "3.4 3.9": "experimental knobs must_use_result", "3.8 3.9": "aggregate"},
        {"3.5 3.9": "AsyncCompileMode FutureKernel constexpr_function", _NONE: "extension ops common interpreter"},
    ],
    "triton.backends": [{_NONE: "ascend intel cpu"}],
    "triton.compiler": [
        {"3.3 3.9": "IRSource", "3.5 3.9": "get_cache_key", "3.7 3.9": "max_shared_mem"},
        {_NONE: "AttrsDescriptor instance_descriptor"},
    ],
    "triton.compiler.compiler": [{"3.2 3.2": "AttrsDescriptor", "3.2 3.4": "triton_key"}],
    "triton.language": [_CORE, _STANDARD, {"3.5 3.9": "target_info", "3.6 3.9": "mul sub", "3.7 3.9": "to_tensor"}],
    "triton.language.core": [_CORE, {"3.4 3.9": "item _aggregate"}],
    "triton.language.standard": [_STANDARD, {"3.5 3.9": "constexpr_function"}],
    "triton.language.math": [{_NONE: " ".join(["max min", *dir(libdevice)])}],  # libdevice lived there until 3.0
    "triton.language.extra": [{_NONE: "ascend cann intel"}],
    "triton.language.extra.libdevice": [{"3.5 3.9": "fast_tanhf"}],
    "triton.language.extra.cuda": [
        {"3.4 3.9": "gdc gdc_launch_dependents gdc_wait"},
        {"3.2 3.3": "experimental_device_tensormap_create1d experimental_device_tensormap_create2d"},
        {"3.2 3.3": "experimental_tensormap_fenceproxy_acquire"},
    ],
    "triton.runtime.jit": [
        {"3.4 3.5": "TensorDescriptor", "3.5 3.9": "ConstexprFunction JITCallable constexpr_function"},
        {_NONE: "get_cuda_stream"},
    ],
    "triton.testing": [{"3.8 3.9": "do_bench_cudagraph_proton do_bench_proton"}],
    "triton.tools": [
        {"3.2 3.3": "experimental_descriptor", "3.3 3.9": "mxfp", "3.4 3.9": "tensor_descriptor"},
        {"3.5 3.9": "ragged_tma", "3.6 3.9": "LinearLayout"},
    ],
    "tensor": [
        {"3.2 3.8": "advance", "3.3 3.9": "gather", "3.4 3.9": "item reduce_or"},
        {"3.9 3.9": "atomic_load atomic_poll atomic_store"},
    ],
}
_KEYWORDS = {
    "3.2 3.3": "__init__.num_buffers_warp_spec __init__.num_consumer_groups __init__.reg_dec_producer"
    " __init__.reg_inc_consumer",
    "3.2 3.8": "load.boundary_check load.padding_option store.boundary_check",
    "3.3 3.9": "__init__.disallow_acc_multi_buffer __init__.flatten dot_scaled.fast_math ravel.can_reorder sum.dtype",
    "3.4 3.9": "__init__.ir_override __init__.warp_specialize autotune.cache_results cumsum.dtype dot_scaled.lhs_k_pack"
    " dot_scaled.rhs_k_pack histogram.mask softmax.dim softmax.keep_dims",
    "3.5 3.9": "__init__.disable_licm device_assert.mask make_tensor_descriptor.padding_option",
    "3.7 3.9": "cat.dim",
    "3.8 3.9": "topk.descending",
    "3.9 3.9": "cumprod.dtype fdiv.approx",
    _NONE: "dot.trans_a dot.trans_b jit.interpret",
}
# Inside a kernel, binding a call to one of Triton's jitted functions fails without naming it. These suit them all.
_UNNAMED = {"3.3 3.9": "can_reorder", "3.4 3.9": "dim keep_dims", "3.8 3.9": "descending", "3.9 3.9": "dtype"}
_KEYWORD_ERROR = re.compile(r"(?:(\w+)\(\) )?got an unexpected keyword argument '(\w+)'")
_ASCEND = ("triton.language.extra.cann", "triton.language.extra.ascend", "triton.backends.ascend")
_ON_THE_DEVICE = "No release that --triton installs has it: run on the device, with the vendor's Triton."
FORK_ACCEPTS: list[str] = []  # errors that the emulated device's own Triton wouldn't raise


def explain(error: BaseException, kernel_globals: Mapping[str, object]) -> Finding | None:
    """What the installed Triton lacks and where to get it, if that is what the error shows."""
    text = str(error)
    owner, name = _missing(error)
    if (span := _span_of(name, *_NAMES.get(owner, ()))) is not None:
        return _lack(f"has no {owner}.{name}, which other versions of Triton have", span)
    if owner.startswith(_ASCEND):
        message = f"{owner}.{name} isn't emulated: only Triton-Ascend has it"
        return Finding(Code.TRITON_VERSION, message, next=_ON_THE_DEVICE)
    if any(re.search(pattern, text) for pattern in FORK_ACCEPTS):
        message = f"Triton {triton.__version__} says {text[:200]!r}, though the device's own Triton accepts that"
        return Finding(Code.TRITON_VERSION, message, next=_ON_THE_DEVICE)
    if isinstance(error, TypeError) and (found := _KEYWORD_ERROR.search(text)):
        span = _span_of(f"{found[1]}.{found[2]}", _KEYWORDS) if found[1] else _span_of(found[2], _UNNAMED)
        if span is not None and (kernel_globals or re.match(r"Config\.|autotune\(|jit\(", text)):
            return _lack(f"doesn't take the argument {found[2]} here, which other versions of Triton do", span)
    if len(types := set(overload(error))) > 1 and types & {"fp32", "fp64"}:
        return _lack("doesn't promote libdevice's arguments of mixed types, which Triton 3.4 and older did", "3.2 3.4")
    if "Block pointers have been removed" in text:
        return _lack("has no block pointers; Triton 3.8 was the last that did", "3.2 3.8")
    if found := re.match(r"key contains names that are not kernel arguments: ([^.]*)", text):
        return _lack(f"rejects an autotune key that is no argument ({found[1]}), which older ones ignore", "3.2 3.8")
    if found := re.search(r"Cannot access global variable (\w+)", text):
        annotations = kernel_globals.get("__annotations__")
        if isinstance(annotations, dict) and "constexpr" in str(annotations.get(found[1])):
            return _lack(f"no longer accepts the annotated global {found[1]}: write `= tl.constexpr(...)`", "3.2 3.2")
    return None


def _span_of(name: str, *tables: Mapping[str, str]) -> str | None:
    return next((span for table in tables for span, names in table.items() if name in names.split()), None)


def _lack(what: str, span: str) -> Finding:
    """It names the nearest release that will do, since the least else differs there."""
    advice = "No release that --triton installs (3.2 or newer) has it: port the code, or use the vendor's Triton."
    if span != _NONE:
        first, last = span.split()
        advice = f"Add --triton {first if tuple(map(int, first.split('.'))) > VERSION else last}."
    return Finding(Code.TRITON_VERSION, f"Triton {triton.__version__} {what}", next=advice, is_obsolete=span == _NONE)


def overload(error: BaseException) -> list[str]:
    """The argument types that a libdevice function was not found for: Triton lets the look-up's KeyError escape."""
    key = error.args[0] if isinstance(error, KeyError) and error.args else ""
    types = list(key) if type(key).__name__ == "tuple" else []  # Python's or Triton's
    return [str(each) for each in types if isinstance(each, triton.language.dtype)]


def _missing(error: BaseException) -> tuple[str, str]:
    if isinstance(error, ModuleNotFoundError):
        owner, _, name = (error.name or "").rpartition(".")
        return owner, name or "?"
    if isinstance(error, ImportError) and (found := re.match(r"cannot import name '(\w+)'", str(error))):
        return error.name or "", found[1]
    if isinstance(error, AttributeError) and error.name:
        return error.obj.__name__ if isinstance(error.obj, ModuleType) else type(error.obj).__name__, error.name
    return "", "?"
