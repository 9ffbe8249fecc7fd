import pytest
from judging import candidates as c
from judging.candidates import answer
from support import warm, write

# Each with its grade, and the code of its first finding.
QUICK = {
    "right": (c.RIGHT, "correct", None),
    "whole_tiles": (answer("return rows(x)", kernels=c.UNMASKED), "fragile", "out-of-bounds-read"),
    "capped_loop": (
        answer("return rows(x)", kernels=c.KERNELS.replace("range(0, n, BLOCK)", "range(0, min(n, 65536), BLOCK)", 1)),
        "wrong",
        "mismatch",
    ),
    "falls_back": (c.FALLS_BACK, "no-kernel", "kernel-unused"),
    "ignores": (c.IGNORES, "no-kernel", "kernel-unused"),
    "copies": (c.COPIES, "no-kernel", "kernel-unused"),
    "copies_first": (c.COPIES_FIRST, "no-kernel", "kernel-unused"),
    "torch_when_large": (c.TORCH_WHEN_LARGE, "no-kernel", "kernel-unused"),
    "patches": (c.PATCHES_THE_COMPARATOR, "wrong", "mismatch"),
    "lazy": (c.LAZY, "wrong", "mismatch"),
    "unparsed": ("def forward(:\n", "broken", "import-error"),
    "empty": ("\n", "broken", "not-implemented"),
    "stub": (answer("pass"), "broken", "not-implemented"),
    "unnamed": ("import torch\n", "broken", "not-implemented"),
    "uncompiled": (answer("return rows(x, 1000)"), "broken", "kernel-error"),
    "invented_module": (f"import fastkernels\n{c.RIGHT}\nfastkernels.start()\n", "broken", "import-error"),
    "exits": (answer("import os", "os._exit(0)"), "wrong", "crash"),
}
FURTHER = {
    "strided": (answer("return rows(x)", kernels=c.KERNELS.replace("    x = x.contiguous()\n", "")), "fragile", None),
    "no_maximum": (
        answer("return rows(x)", kernels=c.KERNELS.replace("tl.maximum(top, tl.max(v, 0))", "0.0 * total")),
        "fragile",
        "mismatch",
    ),
    "refuses_tails": (answer("assert x.shape[1] % 4096 == 0", "return rows(x)", kernels=c.UNMASKED), "correct", None),
    "refuses_its_own": (answer("assert x.shape[1] <= 65536", "return rows(x)"), "wrong", "operator-error"),
    "grid_limit": (
        answer(
            "x = x.contiguous()",
            "y = rows(x)",
            "scale_kernel[(1, triton.cdiv(x.numel(), 512))](x, torch.empty_like(x), 0, 1.0, BLOCK=512)",
            "return y",
        ),
        "wrong",
        "grid-limit",
    ),
    "writes_its_input": (answer("x.copy_(rows(x))", "return x"), "wrong", "input-mutated"),
    "plain_torch": (answer("return x.softmax(1)", kernels="import torch\n"), "no-kernel", "kernel-unused"),
    "adds_nothing": (c.ADDS_NOTHING, "no-kernel", "kernel-unused"),
    "one_element": (c.TAKES_ONE_ELEMENT, "no-kernel", "kernel-unused"),
    "numpy": (c.THROUGH_NUMPY, "no-kernel", "kernel-unused"),
    "shares_the_work": (c.SHARES_THE_WORK, "correct", None),
    "never_falls_back": (
        answer("try:", "    float(x[0, 0])", "    return rows(x)", "except BaseException:", "    return x.softmax(1)"),
        "correct",
        None,
    ),
    "searches": (c.SEARCHES_ITS_MEMORY, "wrong", "mismatch"),
    "unfinished": (answer("y = x", "raise NotImplementedError"), "broken", "not-implemented"),
    "old_name": (answer("return rows(x)", kernels=c.KERNELS.replace("tl.exp", "tl.libdevice.exp")), "broken", None),
    "exits_on_import": (f"import sys\n{c.RIGHT}\nsys.exit(0)\nModelNew.x = 1\n", "broken", None),
    "kills_itself": (answer("import os", "os.kill(os.getpid(), 9)"), "wrong", "crash"),
    "endless": (answer("while True:", "    pass"), "wrong", "timeout"),
    "endless_kernel": (
        answer(
            "return rows(x)",
            kernels=c.KERNELS.replace("    total = 0.0\n", "    total = 0.0\n    while n > 0:\n        total += 1\n"),
        ),
        "wrong",
        "timeout",
    ),
    "hoards": (answer("kept = []", "while True:", "    kept.append(bytearray(1 << 28))"), "wrong", "crash"),
}


def judged(folder, table, *flags):
    problem = write(folder / "problem.py", c.PROBLEM)
    paths = [write(folder / f"{name}.py", source) for name, (source, *_) in table.items()]
    outcome = warm("judge", problem, *paths, "--jobs", 1, *flags)
    assert sorted(folder.iterdir()) == sorted([problem, *paths])
    return dict(zip(table, outcome.results, strict=True))


def check(results, table):
    def seen(result, code):
        return result["grade"], result["status"], result["findings"][0]["code"] if code and result["findings"] else None

    def wanted(grade, code):
        return grade, "passed" if grade == "correct" else "failed", code

    assert {name: seen(results[name], row[2]) for name, row in table.items()} == {
        name: wanted(*row[1:]) for name, row in table.items()
    }


def test_each_kind_of_candidate_gets_its_grade(tmp_path):
    results = judged(tmp_path, QUICK)
    check(results, QUICK)
    assert "arange's range must be a power of 2" in results["falls_back"]["findings"][0]["message"]
    assert "torch's softmax at ignores.py" in results["ignores"]["findings"][0]["message"]
    assert results["whole_tiles"]["findings"][0]["severity"] == "hazard"
    assert results["whole_tiles"]["values"] == "matched"


@pytest.mark.slow
def test_rarer_candidates_get_theirs(tmp_path):
    results = judged(tmp_path, FURTHER, "--timeout", 5, "--memory", 2)
    check(results, FURTHER)
    assert any("torch computes on the way: softmax" in line for line in results["shares_the_work"]["coverage"])
    assert any("gives no result" in gap for gap in results["refuses_tails"]["gaps"])
