"""A check in KernelBench's style: one aligned contiguous shape, `torch.rand`, 5 trials, and a tolerance of 1e-4.

It borrows a generated test's calling code and reference, and sees nothing of testgen's watchers.
"""

import itertools
from dataclasses import replace
from pathlib import Path

from testgen.model.findings import MEMORY, Code
from testgen.model.plan import Plan
from testgen.model.run import RunRequest
from testgen.mutation.mutants import Mutant
from testgen.pipeline.build import with_other_cases
from testgen.pipeline.job import Job
from testgen.pipeline.witnesses import SearchModel
from testgen.testfile.table import tabulated

_ALIGNED = ("several-tiles", "long", "one-tile", "aligned")
_WATCHED = (*MEMORY, Code.INPUT_MUTATED, Code.NOTHING_COMPARED, Code.NEVER_LAUNCHED)
_CHECK = """

def main(operator_api):
    import runpy
    from functools import partial

    expect = {expect}
    for trial in range(5):
        case = CASES[0]._replace(id=f"trial-{{trial}}")
        golden, actual = expect(*make_inputs(case)), run_operator(operator_api, *make_inputs(case))
        for a, b in zip(*(each if isinstance(each, tuple) else (each,) for each in (actual, golden)), strict=True):
            assert a.shape == b.shape and torch.allclose(a, b, atol=1e-4, rtol=1e-4)
"""
_ORIGINAL = "partial(run_operator, build_operator_api(type('module', (), runpy.run_path({path!r}))))"
_numbers = itertools.count()


class KernelBenchStyle:
    """Against PyTorch; or, where there is no reference or 1e-4 fails the correct operator, against that operator."""

    def __init__(self, job: Job, model: SearchModel, request: RunRequest, device: str) -> None:
        self._job = job
        test = model.trial.test
        case = next((test.plan.by_id[name] for name in _ALIGNED if name in test.plan.by_id), test.plan.cases[0])
        given = {tensor.name: True for tensor in test.contract.tensors if tensor.optional}
        plan = tabulated(Plan((replace(case, options=given),)), test.contract, test.oracle)
        one_case = with_other_cases(model.setup, model.trial.reference, test, test.contract, plan)
        text = replace(one_case, device=device).text.replace("torch.randn(", "torch.rand(")
        header = replace(test.header, mode="standalone", format=None, oracle=None)
        request = replace(request, header=header, checks=False, compare_with=None, stops_at_first_fault=False)
        original = _ORIGINAL.format(path=str(job.operator))
        for expect in ["reference", original] if test.oracle else [original]:
            self._request = replace(request, test_text=text + _CHECK.format(expect=expect))
            if not self._fails(job.operator):
                self.uses_pytorch = expect == "reference"
                return
        raise RuntimeError(f"the check fails the unmutated {job.operator.name}")

    def kills(self, mutant: Mutant) -> bool:
        path = self._job.folder / f"mutant-{next(_numbers)}" / mutant.path.name
        path.parent.mkdir()
        path.write_bytes(mutant.source)
        return self._fails(path)

    def _fails(self, operator: Path) -> bool:
        run = self._job.try_out(replace(self._request, operator_path=str(operator)))
        return any(finding.code not in _WATCHED for finding in run.findings)
