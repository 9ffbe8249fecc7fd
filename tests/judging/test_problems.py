"""Each form of problem is read by its own rules."""

import json

import pytest
import torch
from safetensors.torch import save_file
from support import BARE, IMPORTS, KERNEL, WRAPPER, warm, write

FUNCTION = """
import torch


def frob(x, y):
    return x + 2 * y
"""
EXAMPLE = """

def test_frob():
    x = torch.tensor([1.0, 2.0, 3.0], device="cuda")
    return frob(x, x.flip(0))
"""
ONE_BLOCK = BARE.replace("(triton.cdiv(n, 64),)", "(1,)")
WRONG = BARE.replace("x + 2 * y", "x + 2 * x")


def judge(problem, *candidates, flags=()):
    paths = [write(problem.parent / f"candidate_{n}.py", source) for n, source in enumerate(candidates)]
    return warm("judge", problem, *paths, *flags)


def grades(outcome):
    return [result["grade"] for result in outcome.results]


def test_a_functions_own_calls_are_its_own_inputs(tmp_path):
    problem = write(tmp_path / "problem.py", FUNCTION, EXAMPLE)
    renamed = BARE.replace("def frob", "def fast")
    beside = f"{renamed}\n\n{FUNCTION}"
    outcome = judge(problem, BARE, ONE_BLOCK, WRONG, renamed, beside)
    assert grades(outcome) == ["correct", "fragile", "wrong", "correct", "no-kernel"]
    assert "length 3 made" in outcome.results[1]["findings"][0]["message"]
    assert outcome.exit_code == 1


def test_a_function_with_no_inputs_has_every_size_for_its_own(tmp_path):
    assert grades(judge(write(tmp_path / "problem.py", FUNCTION), ONE_BLOCK, BARE)) == ["wrong", "correct"]


def test_a_seed_is_fresh_and_can_be_replayed(tmp_path):
    problem = write(tmp_path / "problem.py", FUNCTION, "\nfrob(torch.randn(9).cuda(), torch.randn(9).cuda())\n")
    first, second = (judge(problem, WRONG).result for _ in range(2))
    again = judge(problem, WRONG, flags=("--seed", first["seed"])).result
    assert first["findings"][0]["message"] == again["findings"][0]["message"] != second["findings"][0]["message"]


@pytest.mark.parametrize(
    ("source", "status", "code"),
    [
        (FUNCTION.replace("x + 2 * y", "x.frobbed(y)"), "refused", "bad-reference"),
        (FUNCTION.replace("return", "retrun"), "refused", "syntax-error"),
        (FUNCTION.replace("return", "import absent_library\n    return"), "not_run", "missing-module"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_the_problem_has_no_grade(tmp_path, source, status, code):
    outcome = judge(write(tmp_path / "problem.py", source, EXAMPLE), BARE, "def (")
    assert (grades(outcome), outcome.status, outcome.codes) == ([None, None], status, {code})
    assert "no grade, for a fault of the problem" in outcome.findings[0]["message"]


@pytest.mark.slow
def test_a_random_reference_can_show_a_fault_but_vouches_for_nothing(tmp_path):
    problem = write(tmp_path / "problem.py", FUNCTION.replace("2 * y", "torch.rand_like(y)"), EXAMPLE)
    outcome = judge(problem, BARE, BARE.replace("return out", "return out[1:]"))
    assert [(each["grade"], each["status"]) for each in outcome.results] == [(None, "unverified"), ("wrong", "failed")]


def test_a_missing_candidate_is_nobodys_fault(tmp_path):
    outcome = warm("judge", write(tmp_path / "problem.py", FUNCTION, EXAMPLE), tmp_path / "absent.py")
    assert (outcome.result["grade"], outcome.verdict) == (None, "refused unreadable-file")


NORM = """
import torch


class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(features)

    def forward(self, x):
        return self.norm(x) + 2 * x


def get_inputs():
    return [torch.rand(8, 12)]


def get_init_inputs():
    return [12]
"""
NORM_ANSWER = f"""{BARE}

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(features)

    def forward(self, x):
        return frob(self.norm(x), x)
"""


@pytest.mark.slow
def test_kernelbench_is_in_train_mode_with_its_weights_as_built(tmp_path):
    in_eval = NORM_ANSWER.replace("self.norm(x)", "self.norm.eval()(x)")
    unweighted = NORM_ANSWER.replace("self.norm(x)", "torch.nn.functional.batch_norm(x, None, None, training=True)")
    outcome = judge(write(tmp_path / "problem.py", NORM), NORM_ANSWER, in_eval, unweighted)
    assert grades(outcome) == ["correct", "wrong", "fragile"]
    assert outcome.results[2]["findings"][0]["case_id"] == "other-weights"


@pytest.mark.slow
def test_dropout_puts_a_problem_in_eval_mode(tmp_path):
    problem = NORM.replace("BatchNorm1d(features)", "Dropout()")
    outcome = judge(write(tmp_path / "problem.py", problem), NORM_ANSWER.replace("BatchNorm1d(features)", "Identity()"))
    assert outcome.result["grade"] == "correct"
    assert "eval mode" in outcome.result["assumptions"][0]


STEP = """
import torch


class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.where(a @ b > 16, 1.0, 0.0)


def get_inputs():
    return [torch.rand(64, 64), torch.rand(64, 64)]
"""
STEP_ANSWER = f"""{IMPORTS}

@triton.jit
def step_kernel(a, b, out):
    i = 64 * tl.arange(0, 64)[:, None] + tl.arange(0, 64)[None, :]
    tl.store(out + i, tl.where(tl.dot(tl.load(a + i), tl.load(b + i)) > 16, 1.0, 0.0))


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        assert a.shape == b.shape == (64, 64)
        out = a.new_empty(64, 64)
        step_kernel[(1,)](a.contiguous(), b.contiguous(), out)
        return out
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_an_element_that_a_rounding_tips_over_a_step_is_no_fault(tmp_path, seed):
    problem = write(tmp_path / "problem.py", STEP)
    outcome = judge(problem, STEP_ANSWER, STEP_ANSWER.replace("> 16", "> 16.04"), flags=("--seed", seed))
    assert grades(outcome) == ["correct", "wrong"]


DEFINITION = {
    "name": "frob",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 32},
        "width": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {name: {"shape": ["rows", "width"], "dtype": "float32"} for name in "xy"},
    "outputs": {"out": {"shape": ["rows", "width"], "dtype": "float32"}},
    "reference": "import torch\n\ndef run(x, y):\n    return x + 2 * y\n",
}
RANDOM = {"x": {"type": "random"}, "y": {"type": "random"}}
RETURNING = BARE.replace("def frob", "def run")
HANDED = IMPORTS + KERNEL + WRAPPER.replace("frob(x, y)", "run(x, y, out)").replace("out = torch.empty_like(x)", "")
ADDING = HANDED.replace("x + 2 * y", "tl.load(out_ptr + i, mask=i < n) + x + 2 * y")


def defined(folder, *workloads, **changes):
    write(folder / "workload.jsonl", "\n".join(map(json.dumps, workloads)))
    return write(folder / "definition.json", json.dumps(DEFINITION | changes))


def test_a_definition_is_held_to_its_workloads(tmp_path):
    problem = defined(
        tmp_path, {"axes": {"rows": 4}, "inputs": RANDOM}, {"axes": {"rows": 2**25 + 8}, "inputs": RANDOM}
    )
    outcome = judge(problem, HANDED, RETURNING.replace(".to(tl.int64)", ""))
    assert grades(outcome) == ["correct", "wrong"]
    assert (outcome.findings[0]["code"], outcome.findings[0]["case_id"]) == ("offset-overflow", "workload-2")


@pytest.mark.slow
def test_outputs_start_as_each_harness_leaves_them(tmp_path):
    workload = {"axes": {"rows": 4}, "inputs": RANDOM}
    assert grades(judge(defined(tmp_path / "sol", workload), ADDING)) == ["correct"]
    write(tmp_path / "workloads/op/frob.jsonl", json.dumps({"definition": "frob", "workload": workload}))
    problem = write(tmp_path / "definitions/op/frob.json", json.dumps(DEFINITION))
    assert grades(judge(problem, ADDING, HANDED)) == ["wrong", "correct"]


@pytest.mark.slow
def test_inputs_come_from_a_file_or_from_the_definitions_own_code(tmp_path):
    save_file({"kept": torch.full((4, 64), 3.0)}, tmp_path / "x.safetensors")
    reference = DEFINITION["reference"] + "\ndef make(axes, device):\n    return {'y': torch.ones(axes['rows'], 64)}\n"
    inputs = {"x": {"type": "safetensors", "path": "x.safetensors", "tensor_key": "kept"}, "y": {"type": "custom"}}
    problem = defined(
        tmp_path, {"axes": {"rows": 4}, "inputs": inputs}, reference=reference, custom_inputs_entrypoint="make"
    )
    assert "is 9, expected 5" in judge(problem, WRONG).findings[0]["message"]


@pytest.mark.slow
def test_a_solution_file_names_its_entrypoint(tmp_path):
    problem = defined(tmp_path, {"axes": {"rows": 4}, "inputs": RANDOM})

    def solution(name, path, source):
        document = {"spec": {"entry_point": f"{path}::frob"}, "sources": [{"path": path, "content": source}]}
        return write(tmp_path / f"{name}.json", json.dumps(document))

    files = solution("a", "k.py", BARE), solution("b", "k.py", WRONG), solution("c", "../k.py", BARE)
    outcome = warm("judge", problem.parent, *files)
    assert grades(outcome) == ["correct", "wrong", "broken"]
    assert outcome.findings[0]["location"].endswith("b.json")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"rows": 4', '"rows": "4"', "must be a whole number"),
        ('"rows": 4', '"columns": 4', "'rows' is missing"),
        ('"random"', '"uniform"', "must be one of"),
        ("}}}", "}}", "isn't JSON"),
    ],
)
def test_a_bad_workload_is_refused_at_its_line(tmp_path, old, new, said):
    problem = defined(tmp_path, {"axes": {"rows": 2}, "inputs": RANDOM})
    file = tmp_path / "workload.jsonl"
    file.write_text(file.read_text() + "\n" + json.dumps({"axes": {"rows": 4}, "inputs": RANDOM}).replace(old, new))
    outcome = judge(problem, BARE)
    assert (outcome.status, outcome.result["grade"]) == ("refused", None)
    assert said in outcome.findings[0]["message"]
    assert outcome.findings[0]["location"].endswith("workload.jsonl:2")
