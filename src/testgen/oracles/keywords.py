"""What an operator's name and docstring settle about a variant, and what in them casts doubt on a match."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import libcst as cst

from testgen.model.case import Scalar
from testgen.model.words import words
from testgen.oracles.binding import is_called
from testgen.oracles.entries import Entry
from testgen.oracles.self_description import SelfDescription, literal
from testgen.source import syntax


@dataclass(frozen=True)
class _Keyword:
    parameter: str
    value: Scalar
    in_name: str = ""  # words
    in_docstring: str = ""  # a pattern
    in_wrapper: str = ""  # a pattern, for what only the host code's own names and checks can show


_ALONG = r"\b(over|along|across|on|of) (the |its |their )?"
_AXIS = r"[- ]?(dim|axis)"
_AS_IN_TORCH = r"def scaled_dot_product_attention\("
_BATCH = r"[(\[](b|z|batch\w*)"
_KEYWORDS = (
    _Keyword("dim", -1, "row rowwise last lastdim", rf"{_ALONG}(last|final|innermost){_AXIS}|\b(dim|axis) ?= ?-1\b"),
    _Keyword("dim", 0, "", rf"{_ALONG}(first|leading){_AXIS}(ension)?\b|\b(dim|axis) ?= ?0\b"),
    _Keyword("dim", 1, "", r"\b(dim|axis) ?= ?1\b"),
    _Keyword("keepdim", True, "keepdim", r"keepdims? ?= ?true"),
    _Keyword("keepdim", False, "", r"keepdims? ?= ?false|torch\.\w+\(\w+, (dim=)?-?\d\)(?!\.\w|\[)"),
    _Keyword("approximate", "tanh", "tanh", r"\btanh\b"),
    _Keyword("approximate", "none", "erf exact", r"\berf\b|\bexact (gelu|form)|approximate ?= ?.none"),
    _Keyword("correction", 0, "biased population", r"\b(biased|population)\b|unbiased ?= ?false|correction ?= ?0"),
    _Keyword("correction", 1, "unbiased sample", r"\bunbiased\b(?! ?= ?false)|bessel|correction ?= ?1"),
    _Keyword("causal", True, "causal", r"(?<!non-)(?<!non )\bcausal\b(?! ?= ?false)"),
    _Keyword("causal", False, "noncausal bidirectional", r"\bnon[- ]?causal|bidirectional|causal ?= ?false"),
    _Keyword("from_end", True, "", r"bottom[- ]right|last query with the last key|flash_attn_varlen"),
    _Keyword("from_end", False, "", r"top[- ]left|first query with the first key"),
    _Keyword("heads_first", True, "bhsd", rf"{_BATCH}, *(h|\w*heads?), *(?!k, *v\b)\w+, *\w+[)\]]", _AS_IN_TORCH),
    _Keyword("heads_first", False, "bshd", rf"{_BATCH}, *\w+, *(h|\w*heads?), *\w+[)\]]"),
    _Keyword("grouped", True, "gqa mqa", "", r"(?i)kv_?h|h(eads?)?_?kv?\b|\bk_heads|group|gqa|% k\w*\.s"),
    _Keyword("interleaved", True, "interleaved gptj", r"(?<!non-)\binterleaved\b|gpt-?j|adjacent pairs"),
    _Keyword("interleaved", False, "neox", r"non-interleaved|neox|rotate[-_ ]half|half[- ]rotat|split[- ]hal(f|ves)"),
    _Keyword("reduction", "mean", "", r"^(the )?(mean|average)\b(?! (squared?|absolute))|reduction ?= ?.mean"),
    _Keyword("reduction", "none", "", r"\bunreduced\b|reduction ?= ?.none"),
    _Keyword("scale", None, "sdpa scaled", r"scaled dot|sqrt"),
    _Keyword("largest", 448, "", r"/ ?(448|fp8_max)\b"),
    _Keyword("per_tensor", True, "tensor", r"per[- ]tensor"),
    _Keyword("per_tensor", False, "token row rowwise", r"per[- ](token|row)"),
    _Keyword("renormalize", True, "renorm", r"\bre-?normali[sz]|sum to (1|one)\b"),
    _Keyword("channels_last", True, "", rf"{_BATCH}, *(t|l|s|seq\w*|time), *(d|c|dim|channels)[)\]]"),
    _Keyword("channels_last", False, "", rf"{_BATCH}, *(d|c|dim|channels), *(t|l|s|seq\w*|time)[)\]]"),
    _Keyword("shared_keys", True, "gva", r"\bgva\b|grouped[- ]value", r"\bHV\b|num_v(alue)?_heads"),
    _Keyword("log_gates", True, "", r"\blog[- ](space|domain|decay|gate)|\bexp\(g", r"\boutput_final_state\b"),
    _Keyword("log_gates", False, "", r"\bh\S* = [ag]\S* ?\* ?h\S*( ?- ?1\S)? \+ "),
    _Keyword("descending", True, "descending", r"\bdescending\b"),
    _Keyword("descending", False, "ascending", r"\bascending\b"),
)
# Words that leave the choice of a parameter open, yet say nothing else: `sum_rows` may sum each row, or add them up.
_OPEN_WORDS = {
    "dim": {"rows", "col", "cols", "column", "columns", "columnwise", "colwise", "wise", "dim", "axis", "per"}
}
# Steps that a plain operation may have been combined with.
_EXTRAS = re.compile(
    r"relu|gelu|silu|swish|sigmoid|tanh|softmax|softcap|causal|scal(?=ed|ing)|quant|packed|dropout|residual|sparse"
    r"|mask(?=ed(?! (load|store|tail|edge)))|int[248]|fp[48]|window|alibi|segment|varlen|paged|weighted|exclusive"
    r"|revers|clamp|clip|approx|stochastic|triangular|saturat|smooth|gemma|abs(?=olute)|squar(?=ed)|temperature"
    r"|shift(?=ed)|partial|per[-_ ](?:block|head|group)|\b1 ?\+ ?(?:w|gamma)"
)
# What a description may well mention, of an entry whose source has this word.
_IMPLIED = {
    "silu": "sigmoid swish",
    "swish": "sigmoid silu",
    "mish": "tanh",
    "relu": "clamp clip",
    "hard": "clamp clip relu sigmoid",
    "softmax": "shift mask",
    "cross_entropy": "softmax mask",
    "weight": "scal weighted",
    "bias": "shift",
    "norm": "scal squar",
    "var": "squar",
    "std": "squar",
    "mse": "squar",
    "l1": "abs",
    "gemma": "1 + w 1+w 1 + gamma",
    "attention": "weighted",
}
_LIKENESS = r"\b(as( in)?|like|match(es|ing)?|equals|equivalent (to|of)|follows|replace(s|ment for)|implementation of) "
NEGATED = re.compile(r"\b(not|no|never|without|unlike|instead|rather|optional(ly)?|if|unless|when)\b|n't")


def explains(entry: Entry, word: str) -> bool:
    """Whether a word beside the entry's name only chooses among its variants."""
    if word in ("act", "activation"):  # `relu_activation`, but not `add_activation`
        return entry.file.path.stem == "activations" or any(formal.name == "activation" for formal in entry.formals)
    is_keyword = any(keyword.parameter in entry.variants and word in keyword.in_name.split() for keyword in _KEYWORDS)
    return is_keyword or any(word in _OPEN_WORDS.get(name, ()) for name in entry.variants)


def settled(entry: Entry, name: str, description: SelfDescription) -> dict[str, Scalar]:
    """The parameters for which the name, or else the docstring, gives one value and no other."""
    found: dict[str, Scalar] = {}
    plain = plain_clauses(description)
    for parameter in entry.variants:
        keywords = [keyword for keyword in _KEYWORDS if keyword.parameter == parameter]
        values = {keyword.value for keyword in keywords if set(keyword.in_name.split()).intersection(words(name))}
        values = values or {
            c.value for c in keywords if c.in_docstring and any(re.search(c.in_docstring, s) for s in plain)
        }
        values = values or {
            c.value for c in keywords if c.in_wrapper and re.search(c.in_wrapper, host_code(description))
        }
        if len(values) == 1:
            found[parameter] = values.pop()
    return found


def cites(name: str, description: SelfDescription) -> bool:
    """The docstring says that the operator is torch's function of this name, and so has its conventions."""
    pattern = rf"\b(torch|f)\.(\w+\.)*{name.lower()}_?\b(?![.\[]\w)(?!\([^)]*\) *[-+*/.\[])"
    return any(re.search(rf"{_LIKENESS}`*{pattern}|^`*{pattern}", clause) for clause in plain_clauses(description))


def departs_from_torch(description: SelfDescription) -> bool:
    """It may then differ only at ties or edges, which no trial of a hint would tell from a bug."""
    name = re.escape(description.name.lower().strip("_"))
    unlike = rf"\b(unlike|differs? from|different from|not (as|like|the same as)) `*(torch|f)\.(\w+\.)*{name}_?\b"
    return bool(re.search(unlike, description.docstring.lower()))


def disowns(word: str, description: SelfDescription) -> bool:
    """The docstring has it in a clause such as "no broadcasting"."""
    return any(word in clause and NEGATED.search(clause) for clause in _clauses(description))


def plain_clauses(description: SelfDescription) -> list[str]:
    return [clause.strip() for clause in _clauses(description) if not NEGATED.search(clause)]


def _clauses(description: SelfDescription) -> list[str]:
    return re.split(r"\.\s|[;\n]|,? (?=not |never |unlike |rather than |instead of )", description.docstring.lower())


def host_code(description: SelfDescription) -> str:
    return " ".join(syntax.code(host.node) for host in description.hosts)


def hidden_values(parameter: str, description: SelfDescription) -> list[Scalar]:
    """Values for a constant that the operator doesn't take. Nothing says what it should be, so its own will do."""
    found: list[Scalar] = []
    for definition in description.reached:
        pairs: list[tuple[str, cst.CSTNode | None]] = [(definition.name, definition.value)]
        for node in definition.body:
            if assigned := syntax.assignment(node):
                pairs.append(("".join(syntax.dotted(assigned[0][0])[-1:]), assigned[1]))
            elif isinstance(node, cst.Arg) and node.keyword:
                pairs.append((node.keyword.value, node.value))
            elif isinstance(node, cst.Param):
                pairs.append((node.name.value, node.default))
            elif isinstance(node, cst.Float) and 0 < node.evaluated_value <= 1e-3:
                pairs.append(("eps", node))
        found += [literal(value, definition)[0] for name, value in pairs if is_called(parameter, name)]
    return list(dict.fromkeys(value for value in found if isinstance(value, float)))


def casts_doubt(entry: Entry, description: SelfDescription) -> bool:
    """Whether the operator's own words suggest that it isn't quite what its name says."""
    # A fast sine or exponential is allowed to be a rough one.
    rough = "fast" in words(description.name) and entry.file.path.stem in ("elementwise", "activations")
    said = host_code(description).lower().replace(" dot", "_dot") if entry.says else ""
    is_silent = bool(entry.says) and not any(word in said for word in entry.says)
    return rough or is_silent or does_more(entry.aliases, entry.source, description)


def does_more(aliases: Sequence[str], source: str, description: SelfDescription) -> bool:
    """A docstring's first sentence, a kernel's name or the file's speaks of a step that the entry knows nothing of."""
    known = " ".join((*aliases, source, *(slot.name for slot in description.slots))).lower()
    known += " ".join(implied for word, implied in _IMPLIED.items() if word in known)
    summaries = [re.split(r"\.\s|\n\n", docstring.lower())[0] for docstring in description.docstrings]
    clauses = [clause for summary in summaries for clause in re.split(r"[;,]\s", summary) if not NEGATED.search(clause)]
    own = [name.lower() for name in description.launched if any(alias in name.lower() for alias in aliases)]
    return any(found[0] not in known for found in _EXTRAS.finditer(" ".join((*clauses, *own))))
