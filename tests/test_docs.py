"""The manual and the skills name only what exists, and the guide's commands do what it says."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import warm, write

from testgen.cli.group import testgen as root_command
from testgen.model.failures import RULES
from testgen.model.findings import Code
from testgen.spec import read_spec

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *(page for name in ("docs", "references", "skills") for page in (ROOT / name).rglob("*.md")),
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_specs_are_valid(page, tmp_path):
    text = page.read_text()
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    links = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for example in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        if not re.search(r"^\W*(jobs|repos?|steps|run|uses|strategy):", example, re.MULTILINE):  # a CI file
            spec = read_spec(write(tmp_path / "spec.yaml", example))
            assert spec.arguments or spec.cases or spec.promises.assumptions


def without_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_anchors_name_a_heading(page):
    links = re.findall(r"\]\(([^)#:]*)#([^)]*)\)", without_code_blocks(page))
    broken = [
        f"{path}#{anchor}" for path, anchor in links if anchor not in anchors_of(page.parent / (path or page.name))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT) for name in ("docs", "references") for page in (ROOT / name).glob("*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_the_guides_commands_give_the_statuses_that_it_shows(tmp_path, monkeypatch):
    guide = (ROOT / "docs/getting-started.md").read_text()
    (copying,) = re.findall(r"^cp (.*) build/guide$", guide, re.MULTILINE)
    for pattern in copying.split():
        for example in ROOT.glob(pattern):
            shutil.copy(example, tmp_path)
    monkeypatch.chdir(tmp_path)
    shown = re.findall(r"^\$ testgen (.*)\n(\w+) ", guide, re.MULTILINE)
    assert len(shown) == guide.count("$ testgen ") > 0
    assert [(command, warm(*shlex.split(command)).status) for command, _ in shown] == shown


def test_every_code_is_listed():
    codes = (ROOT / "docs/findings.md").read_text().partition("\n## Codes\n")[2]
    listed = re.findall(r"^\| `([\w-]+)` \|", codes, re.MULTILINE)
    assert sorted(listed) == sorted(Code)


def test_every_diagnosis_is_listed():
    listed = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/repair.md").read_text(), re.MULTILINE)
    assert listed == [rule.name for rule in RULES]


def flags_of(command):
    own = {name for parameter in command.params for name in parameter.opts if name.startswith("--")}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_the_manual_has_every_command_and_flag_and_invents_none():
    page = (ROOT / "docs/commands.md").read_text()
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", page))
    real = flags_of(root_command)
    assert named <= real
    assert [name for name in root_command.commands if f"## `testgen {name}" not in page] == []
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [flag for flag in real - {"--output", "--version"} if not re.search(rf"{flag}(?![\w-])", manual)] == []
