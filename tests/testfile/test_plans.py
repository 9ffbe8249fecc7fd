"""A plan is the working form: it survives the trip through text, and its cases run with no file."""

import random
from dataclasses import replace

import pytest
from support import CORRECT, PAIRS, WRONG, write

from testgen.model.case import Case
from testgen.model.header import is_edited, sealed
from testgen.model.repair import Change, Repair
from testgen.model.run import RunOptions
from testgen.pipeline.build import build
from testgen.pipeline.job import Job
from testgen.pipeline.setup import prepare
from testgen.pipeline.subject import subject_of
from testgen.pipeline.validation import Validator
from testgen.project.recipe import Recipe
from testgen.runner import Runner
from testgen.testfile.loader import load
from testgen.testfile.patch import with_plan

AWKWARD = ['a "quote"', "a\\backslash", "two\nlines", "naïve", "'''", "word " * 40]


def built(operator):
    recipe = Recipe(operator, operator.with_name("test_op.py"), "standalone")
    setup = prepare(subject_of(recipe), recipe)
    return setup, build(setup, next(iter(setup.references), None))


def table_of(plan):
    return plan.cases, plan.repairs, plan.optional_fields, plan.families, plan.stated, plan.unread


@pytest.mark.parametrize("operator", sorted(PAIRS.glob("*/good/*.py")), ids=lambda path: path.parts[-3])
def test_loading_a_test_gives_the_plan_that_it_was_rendered_from(operator):
    _, test = built(operator)
    assert table_of(load(test.text).plan) == table_of(test.plan)


@pytest.mark.parametrize("operator", sorted(PAIRS.glob("*/good/*.py")), ids=lambda path: path.parts[-3])
def test_building_after_a_test_gives_that_test_again(operator):
    setup, test = built(operator)
    assert build(setup.after(test.text), next(iter(setup.references), None)).text == test.text


@pytest.mark.parametrize("seed", range(8))
def test_editing_a_file_and_rendering_agree(tmp_path, seed):
    draw = random.Random(seed)
    _, test = built(write(tmp_path / "op.py", CORRECT))
    kept = [case for case in test.plan.cases if draw.random() < 0.7]
    cases = [replace(case, sizes=case.sizes | {"N": draw.randint(1, 999)}, dtype="float16") for case in kept]
    cases.append(replace(draw.choice(test.plan.cases), id="minimal", reason="it showed a fault"))
    repairs = [Repair(Change.WITHOUT_CASE, text, "a reason", "emulator", text) for text in draw.sample(AWKWARD, 2)]
    plan = replace(test.plan, cases=tuple(cases), repairs=tuple(repairs))
    rendered = replace(test, plan=plan).text
    edited = with_plan(load(test.text), plan)
    assert table_of(load(rendered).plan) == table_of(plan)
    assert sealed(edited) == rendered and is_edited(edited)


def test_any_case_can_be_tried_with_no_file_written(tmp_path):
    operator = write(tmp_path / "op.py", WRONG)
    setup, test = built(operator)
    with Runner() as runner, Job(operator, RunOptions(), runner) as job:
        probe = job.prober(Validator(setup, job).request(test))
        outcome = probe(Case("mine", "", "float32", {"batch": (3,), "N": 1234}), checks=False, alone=False)
        assert list(job.folder.iterdir()) == []
    assert [(case.id, case.status, case.values) for case in outcome.cases] == [("mine", "failed", 3 * 1234)]
    assert (outcome.findings[0].difference.output, outcome.findings[0].difference.aspect) == ("output", "values")
    assert list(tmp_path.iterdir()) == [operator]
