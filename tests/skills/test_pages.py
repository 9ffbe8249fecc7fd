"""The skills are valid and self-contained, and say only what is true of the tool."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support import run, write

from testgen.cli.group import testgen as root_command
from testgen.model.contract import Values
from testgen.model.failures import RULES, Remedy, rule_for
from testgen.model.findings import Code
from testgen.model.run import Phase, RunOptions
from testgen.runner.endings import timed_out

ROOT = Path(__file__).parents[2]
SKILLS = sorted(path for path in (ROOT / "skills").iterdir())
GUIDES = [ROOT / "skills" / f"{language}-repair-guide" for language in ("triton", "tilelang")]
ONLY_IN = {
    "triton-repair-guide": {"tile-too-small", "no-allocator"},
    "tilelang-repair-guide": {"argument-mismatch", "tile-indivisible", "tile-layout", "data-race"},
}
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"
each_skill = pytest.mark.parametrize("skill", SKILLS, ids=lambda skill: skill.name)
each_guide = pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.name)


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| `")]


def flags_of(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("-")}


def all_flags(command):
    return flags_of(command).union(*map(all_flags, getattr(command, "commands", {}).values()))


@each_skill
def test_the_format_is_valid(skill):
    process = subprocess.run([Path(sys.executable).with_name("agentskills"), "validate", skill], capture_output=True)
    assert process.returncode == 0, process.stderr


@each_skill
def test_links_stay_inside_and_every_file_is_linked(skill):
    linked = {skill / "SKILL.md"}
    for page in skill.rglob("*.md"):
        for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text())):
            linked.add(path := (page.parent / target).resolve())
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
    assert linked == {path for path in skill.rglob("*") if path.is_file()}


@each_skill
def test_every_command_and_flag_exists(skill):
    text = "\n".join(page.read_text() for page in skill.rglob("*.md"))
    lines = re.findall(r"^ *testgen (.*)", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE)
    mentions = [" ".join(words.split()) for words in re.findall(r"`testgen\s([^`]+)`", text)]
    assert lines
    for line in lines + mentions:
        command, words = root_command, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        assert set(re.findall(FLAG, line)) <= flags_of(command), line
        if line in lines:  # a whole command, which must parse
            command.make_context("testgen", words)
    assert set(re.findall(r"(?<=`)" + FLAG, text)) <= all_flags(root_command)


@each_guide
def test_a_guide_has_every_code_under_its_status(guide):
    sections = (guide / "references/codes.md").read_text().split("\n## ")[1:]
    listed = [(code, quoted(section)[0]) for section in sections for row in rows(section) for code in quoted(row[0])]
    assert sorted(listed) == sorted((code.value, code.status.value) for code in Code)


def test_the_guides_copies_of_the_codes_agree():
    assert len({(guide / "references/codes.md").read_text() for guide in GUIDES}) == 1


def diagnosis_of(message):
    """A slow test is the one failure here whose words are testgen's own, so it names its rule itself."""
    slow = timed_out(Phase.TEST, None, RunOptions(), "", advancing=False)
    return slow.diagnosis if message == slow.message else rule_for(message).name


@each_guide
def test_a_guide_reads_messages_as_the_rules_do(guide):
    table = rows((guide / "references/messages.md").read_text())
    foreign = set().union(*(names for name, names in ONLY_IN.items() if name != guide.name))
    rules = [rule for rule in RULES if rule.name not in foreign]
    assert [quoted(row[0])[0] for row in table] == [rule.name for rule in rules]
    for rule, (_, on_cuda, on_ascend, whose, _) in zip(rules, table, strict=True):
        assert {diagnosis_of(message) for message in quoted(on_cuda + on_ascend)} == {rule.name}, rule.name
        if rule.remedy is not Remedy.NONE or rule.code.status == "refused" or rule.code is Code.OPERATOR_ERROR:
            assert whose.startswith("the test's"), rule.name
        else:
            assert whose == ("the operator's" if rule.code.status == "failed" else "the environment's"), rule.name


def test_the_page_on_specs_has_every_kind_of_values():
    table = (ROOT / "skills/operator-test-gen/references/spec.md").read_text().partition("| `values` |")[2]
    assert {name for row in rows(table) for name in quoted(row[0])} == {kind.value for kind in Values} - {Values.BUILT}


def test_the_hand_written_examples_pass(tmp_path):
    page = (ROOT / "skills/operator-test-gen/references/by-hand.md").read_text()
    operator = write(tmp_path / "softmax.py", (ROOT / "examples/softmax/softmax.py").read_text())
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert [run(write(tmp_path / "test.py", text), operator).verdict for text in examples] == ["passed", "passed"]


def test_the_marketplace_offers_every_skill():
    marketplace = json.loads((ROOT / ".claude-plugin/marketplace.json").read_text())
    (plugin,) = marketplace["plugins"]
    assert marketplace["name"] and marketplace["owner"]["name"]
    assert [ROOT / plugin["source"] / path for path in plugin["skills"]] == SKILLS
