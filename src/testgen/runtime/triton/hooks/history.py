"""Names that some Triton has and the installed one lacks. Using one is no bug, whereas a misspelt name is."""

import re
from collections.abc import Mapping
from types import ModuleType

import triton
from triton.language.extra import libdevice

# Those of 3.2 to 3.9 come from comparing the releases; the rest are Triton 2's, and the Ascend fork's.
_LANGUAGE = """
    advance aggregate_replace async_task atomic_load atomic_poll atomic_store bitonic_merge condition
    constexpr_function constexpr_type expect_zero function_type gather item load_tensor_descriptor make_block_ptr
    make_tensor_descriptor map_elementwise mul nv_tma_desc_type reduce_or slice squeeze store_tensor_descriptor sub
    target_info tensor_descriptor tensor_descriptor_type to_tensor topk tuple tuple_type unsqueeze _aggregate
    _experimental_descriptor_load _experimental_descriptor_store _experimental_make_tensor_descriptor
    _experimental_reinterpret_tensor_descriptor _experimental_tensor_descriptor
    libdevice float8 float8e4 float8e4b15x4 printf
    extract_slice insert_slice get_element compile_hint multibuffer parallel
"""
_NAMES = {
    "triton": "AsyncCompileMode FutureKernel aggregate constexpr_function experimental extension knobs must_use_result"
    " set_allocator ops common interpreter",
    "triton.backends": "ascend intel cpu",
    "triton.compiler": "IRSource get_cache_key max_shared_mem AttrsDescriptor instance_descriptor",
    "triton.compiler.compiler": "AttrsDescriptor triton_key",
    "triton.language": _LANGUAGE,
    "triton.language.core": _LANGUAGE,
    "triton.language.standard": _LANGUAGE,
    "triton.language.math": " ".join(["max min", *dir(libdevice)]),  # libdevice lived there until 3.0
    "triton.language.extra": "ascend cann intel",
    "triton.language.extra.libdevice": "fast_tanhf",
    "triton.language.extra.cuda": "gdc gdc_launch_dependents gdc_wait experimental_device_tensormap_create1d"
    " experimental_device_tensormap_create2d experimental_tensormap_fenceproxy_acquire",
    "triton.runtime.jit": "ConstexprFunction JITCallable TensorDescriptor constexpr_function get_cuda_stream",
    "triton.testing": "do_bench_cudagraph_proton do_bench_proton",
    "triton.tools": "LinearLayout experimental_descriptor mxfp ragged_tma tensor_descriptor",
    "tensor": "advance atomic_load atomic_poll atomic_store gather item reduce_or",
}
_ASCEND = ("triton.language.extra.cann", "triton.language.extra.ascend", "triton.backends.ascend")
FORK_ACCEPTS: list[str] = []  # errors that the emulated device's own Triton wouldn't raise
_KEYWORDS = {
    "__init__": "ir_override num_buffers_warp_spec num_consumer_groups reg_dec_producer reg_inc_consumer"
    " disable_licm disallow_acc_multi_buffer flatten warp_specialize",
    "autotune": "cache_results",
    "cat": "dim",
    "cumprod": "dtype",
    "cumsum": "dtype",
    "device_assert": "mask",
    "dot": "trans_a trans_b",
    "dot_scaled": "fast_math lhs_k_pack rhs_k_pack",
    "fdiv": "approx",
    "histogram": "mask",
    "jit": "interpret",
    "load": "boundary_check padding_option",
    "make_tensor_descriptor": "padding_option",
    "ravel": "can_reorder",
    "softmax": "dim keep_dims",
    "store": "boundary_check",
    "sum": "dtype",
    "topk": "descending",
}
_KEYWORD_ERROR = re.compile(r"(?:(\w+)\(\) )?got an unexpected keyword argument '(\w+)'")


def explain(error: BaseException, kernel_globals: Mapping[str, object]) -> str | None:
    """What the installed Triton lacks, if that is what the error shows."""
    text = str(error)
    installed = f"Triton {triton.__version__}"
    owner, name = _missing(error)
    if name in _NAMES.get(owner, "").split():
        return f"{installed} has no {owner}.{name}, which other versions of Triton have"
    if owner.startswith(_ASCEND):
        return f"{owner}.{name} isn't emulated: only Triton-Ascend has it"
    if any(re.search(pattern, text) for pattern in FORK_ACCEPTS):
        return f"{installed} says {text[:200]!r}, though the device's own Triton accepts that"
    if isinstance(error, TypeError) and (found := _KEYWORD_ERROR.search(text)):
        # Inside a kernel, binding a call to one of Triton's jitted functions fails without naming it.
        known = _KEYWORDS.get(found[1], "") if found[1] else "dtype can_reorder dim keep_dims descending"
        if found[2] in known.split() and (kernel_globals or re.match(r"Config\.|autotune\(|jit\(", text)):
            return f"{installed} doesn't take the argument {found[2]} here, which other versions of Triton do"
    if len(types := set(overload(error))) > 1 and types & {"fp32", "fp64"}:
        return f"{installed} doesn't promote libdevice's arguments of mixed types, which Triton 3.4 and older did"
    if "Block pointers have been removed" in text:
        return f"{installed} has no block pointers; Triton 3.8 was the last that did"
    if found := re.search(r"Cannot access global variable (\w+)", text):
        annotations = kernel_globals.get("__annotations__")
        if isinstance(annotations, dict) and "constexpr" in str(annotations.get(found[1])):
            return f"{installed} no longer accepts the annotated global {found[1]}: write `= tl.constexpr(...)`"
    return None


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
