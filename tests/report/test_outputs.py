"""Severity, values and notices in every format; and what `--sarif`, `--brief` and a batch's page promise."""

import json
import os
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from support import BARE, CORRECT, IMPORTS, KERNEL, WRAPPER, WRONG, edited, gen, launch, run, warm, write

from testgen import report
from testgen.cli.group import testgen as root_command
from testgen.model.findings import Code, Finding
from testgen.model.location import Location
from testgen.model.result import Result, ValueCheck
from testgen.model.run import BackendInfo, CaseResult
from testgen.model.status import Status
from testgen.report.brief import as_brief
from testgen.report.ci import annotations, as_junit
from testgen.report.html import as_html
from testgen.report.sarif import as_sarif

SCHEMA = os.environ.get("SARIF_SCHEMA")  # the absolute path of OASIS's schema, which isn't ours to ship
STRAY = edited(CORRECT, "x + 2 * y, mask=i < n)", "x + 2 * y)")
STRIDED = edited(CORRECT, "x.contiguous(), y.contiguous()", "x.contiguous(), y")
TIED = BARE + WRAPPER.replace("frob", "other")
REASON = "callers pass contiguous tensors"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def found(code, **fields):
    return Finding(code, f"about {code}", "ragged", where=Location.of("ops/add.py", 8), key=code, **fields)


def judged(status, *findings, notices=(), values=ValueCheck.MATCHED, operator="ops/add.py"):
    write(Path(operator), CORRECT)
    ran = {"cases": (CaseResult("ragged", status),), "backend": BackendInfo("cuda", True)}
    return Result(operator, status, "add", findings=findings, notices=notices, values=values, **ran)


def accepting(**fields):
    return judged(Status.PASSED, notices=(found(Code.LAYOUT_DEPENDENT, accepted=REASON),), **fields)


def sarif_run(text):
    log = json.loads(text)
    assert log["version"] == "2.1.0"
    if SCHEMA:
        jsonschema.validate(log, json.loads(Path(SCHEMA).read_bytes()), format_checker=jsonschema.FormatChecker())
    (only,) = log["runs"]
    return only


def place(entry):
    (physical,) = (location["physicalLocation"] for location in entry["locations"])
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def test_the_first_line_tells_a_hazard_from_wrong_values():
    hazard, mismatch = found(Code.LAYOUT_DEPENDENT), found(Code.MISMATCH)
    results = [
        judged(Status.FAILED, hazard),
        judged(Status.FAILED, mismatch, hazard, found(Code.MASKED_LANE_USED), values=ValueCheck.WRONG),
        accepting(),
        judged(Status.UNVERIFIED, values=ValueCheck.UNCHECKED),
        Result.of(found(Code.NO_ENTRYPOINT), "ops/add.py"),
    ]
    assert [report.as_text(result).splitlines()[0] for result in results] == [
        "failed  ops/add.py (add): values match; 1 hazard",
        "failed  ops/add.py (add): values wrong; 1 wrong, 2 hazards",
        "passed  ops/add.py (add): values match; 1 accepted",
        "unverified  ops/add.py (add): values unchecked",
        "refused  ops/add.py",
    ]


def test_findings_are_printed_in_their_order_and_an_accepted_one_takes_a_line():
    findings = found(Code.WRITE_RACE, also=("cases wide and long", "mismatch in output")), found(Code.MISMATCH)
    notices = found(Code.LAYOUT_DEPENDENT, accepted=f"{REASON}\n\x1b[2J"), found(Code.MASKED_LANE_USED)
    lines = report.as_text(judged(Status.FAILED, *findings, notices=notices)).splitlines()
    assert [line for line in lines if line.startswith(("  [", "    also"))] == [
        "  [wrong] write-race: ops/add.py:8, case ragged",
        "    also: cases wide and long; mismatch in output",
        "  [wrong] mismatch: ops/add.py:8, case ragged",
        f"  [hazard, accepted] layout-dependent: ops/add.py:8: {REASON} \\x1b[2J",
        "  [hazard, notice] masked-lane-used: ops/add.py:8, case ragged",
    ]


def test_a_green_batch_shows_its_notices_and_tells_entrypoints_apart():
    plain = judged(Status.PASSED, notices=(found(Code.STALE),), operator="ops/mul.py")
    text = report.summarised([accepting(), replace(judged(Status.PASSED), api_name="add_"), plain])
    assert re.search(r"^passed +ops/add.py \(add\) +values match; 1 accepted\n +\[hazard, accepted\]", text, re.M)
    assert REASON in text and "ops/add.py (add_)" in text and "about stale" in text and Code.STALE.advice in text
    assert text.splitlines()[-2:] == [
        "values match in 3; findings: 1 notice, 1 accepted",
        "3 passed; emulated on the CPU",
    ]


def test_junit_and_annotations_know_notices():
    results = [accepting(), judged(Status.PASSED, notices=(found(Code.MASKED_LANE_USED),))]
    suite = ElementTree.fromstring(as_junit(results))[0]
    assert suite.get("failures") == suite.get("skipped") == "0"
    assert suite[0].find("properties/property").attrib == {"name": "values", "value": "matched"}
    assert f"accepted: {REASON}" in suite[0].findtext("system-out")
    assert "notice: [hazard] masked-lane-used at ops/add.py:8" in suite[1].findtext("system-out")
    lines = list(annotations([*results, judged(Status.FAILED, found(Code.LAYOUT_DEPENDENT))]))
    assert [line.split(",title")[0] for line in lines] == [
        f"::{level} file=ops/add.py,line=8" for level in ("notice", "warning", "error")
    ]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self.choices, self.text = set(), [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attributes = dict(attrs)
        if attributes.get("class") == "row":
            self.rows.append(attributes)
        if tag == "input" and "id" in attributes:
            self.choices.add(attributes["id"])

    def handle_data(self, data):
        self.text += data


def test_a_batch_from_a_subfolder_in_every_format(tmp_path):
    sources = {"a": CORRECT, "bare": BARE, "stray #1": STRAY, "strided": STRIDED, "tied": TIED}
    for name, source in (sources | {"absent": "import no_such_module\n" + CORRECT}).items():
        write(tmp_path / f"src/ops/{name}.py", source)
    files = ["--sarif", "r.sarif", "--html", "r.html"]
    process = launch("gen", "ops", "--mode", "standalone", "--jobs", 1, *files, cwd=tmp_path / "src")
    assert process.returncode == 1
    assert re.search(r"^unverified +ops/bare.py .*\n +gap: there is no reference", process.stdout, re.M)
    assert "  [wrong] out-of-bounds-write: ops/stray #1.py:11, case" in process.stdout

    scan = sarif_run((tmp_path / "src/r.sarif").read_text())
    alerts = {(each["ruleId"], each["level"], place(each)[0]) for each in scan["results"]}
    assert alerts == {
        ("out-of-bounds-write", "error", "src/ops/stray%20%231.py"),
        ("layout-dependent", "warning", "src/ops/strided.py"),
    }
    assert place(scan["results"][0])[1] == 11
    assert all(scan["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] == each["ruleId"] for each in scan["results"])
    (invocation,) = scan["invocations"]
    assert invocation["executionSuccessful"]
    assert [(each["descriptor"]["id"], place(each)[0]) for each in invocation["toolExecutionNotifications"]] == [
        ("missing-module", "src/ops/absent.py"),
        ("unverified", "src/ops/bare.py"),
        ("ambiguous-entrypoint", "src/ops/tied.py"),
    ]

    page = Page((tmp_path / "src/r.html").read_text())
    assert [(row["data-status"], row["data-severity"]) for row in page.rows] == [
        *[("failed", "wrong"), ("failed", "hazard")],
        *[("refused", ""), ("not_run", ""), ("unverified", ""), ("passed", "")],
    ]
    assert page.choices >= {"status-not_run", "severity-hazard", "code-out-of-bounds-write"}
    assert not any("open" in row for row in page.rows) and "tl.store(out_ptr + i, x + 2 * y)" in page.text


def test_every_filter_of_the_page_has_its_rule_and_users_text_stays_text():
    markup = "</style><script>alert(1)</script><img src=x>"
    odd = judged(Status.PASSED, notices=(found(Code.MISMATCH, accepted=markup, also=(markup,)),), operator='"><img>.py')
    text = as_html([odd, accepting(), judged(Status.FAILED, found(Code.WRITE_RACE))])
    page = Page(text)
    assert not {"script", "img", "link"} & page.tags and markup in page.text and REASON in page.text
    for name, choice in (each.split("-", 1) for each in page.choices):
        assert f'(#{name}-{choice}:checked) .row:not([data-{name}~="{choice}"])' in text
        assert any(choice in row[f"data-{name}"].split() for row in page.rows)
    assert {"severity-accepted", "values-matched"} <= page.choices


def test_a_fingerprint_survives_moved_lines_and_tells_operators_apart():
    def fingerprint(path, source):
        run("test_op.py", write(Path(path), source), "--case", "size-1", "--sarif", "r.sarif")
        (alert,) = sarif_run(Path("r.sarif").read_text())["results"]
        return alert["partialFingerprints"]

    gen(write(Path("op.py"), CORRECT), "--no-validate")
    first = fingerprint("op.py", STRAY)
    assert fingerprint("op.py", "# moved\n\n" + STRAY) == first != fingerprint("other/op.py", STRAY)
    twice = edited(STRAY, "    tl.store(", "    tl.store(out_ptr + i, x + 2 * y, mask=i < n)\n    tl.store(0 + ")
    assert fingerprint("op.py", twice) != first


def test_sarif_suppresses_what_is_accepted_and_places_everything_in_the_repository():
    nowhere = Finding(Code.CRASH, "kernel[grid](x) with {0}", key="a")
    library = Finding(Code.OPERATOR_ERROR, "raised", where=Location.of(json.__file__, 3), key="b")
    failed = judged(Status.FAILED, nowhere, library)
    accepted, *others = sarif_run(as_sarif([accepting(), failed, failed, replace(failed, api_name="add_")]))["results"]
    assert accepted["suppressions"] == [{"kind": "external", "status": "accepted", "justification": REASON}]
    assert [(each["suppressions"], place(each)) for each in others] == 4 * [([], ("ops/add.py", 1))]
    assert "kernel[grid] (x) with {{0}}" in others[0]["message"]["text"]


def test_every_code_has_its_place_in_sarif():
    scan = sarif_run(as_sarif([Result.of(found(code), "ops/add.py") for code in Code]))
    assert len(scan["results"]) + len(scan["invocations"][0]["toolExecutionNotifications"]) == len(Code)


def test_a_command_that_is_cut_short_leaves_no_earlier_pass():
    Path("r.sarif").write_text(as_sarif([accepting()]))
    Path("r.html").write_text(as_html([accepting()]))
    assert sarif_run(Path("r.sarif").read_text())["invocations"][0]["executionSuccessful"]
    assert warm("gen", "ops", "--exclude", "*.py", "--sarif", "r.sarif", "--html", "r.html").status == "refused"
    scan = sarif_run(Path("r.sarif").read_text())
    assert not scan["invocations"][0]["executionSuccessful"] and not scan["results"]
    assert "didn't finish" in Page(Path("r.html").read_text()).text


def test_sarif_replaces_no_source_and_none_of_the_other_files():
    operator = write(Path("op.py"), CORRECT)
    for flags in ["--sarif", operator], ["--sarif", "r", "--junit-xml", "r"]:
        assert gen(operator, *flags).verdict == "refused cannot-write"
    assert operator.read_text() == CORRECT


def test_commands_have_the_flags_that_go_together():
    for command in [*root_command.commands.values(), root_command.commands["skills"].commands["install"]]:
        flags = {name for parameter in command.params for name in parameter.opts}
        assert {"--json", "--brief"} <= flags and ("--sarif" in flags) == ("--html" in flags), command


def test_brief_is_json_with_what_decides_the_next_step():
    process = launch("gen", write(Path("ops/op.py"), WRONG), "--mode", "standalone", "--brief")
    document = json.loads(process.stdout)
    assert (process.returncode, document["schema_version"], document["status"]) == (1, 1, "failed")
    (result,) = document["results"]
    finding = result["findings"][0]
    assert (finding["code"], finding["severity"], finding["location"]) == ("mismatch", "wrong", "ops/op.py:7")
    assert finding["case_id"] and finding["next"] and result["test_file"] == "ops/test_op.py"
    assert len(process.stdout.encode()) < 2000


def test_a_brief_refusal_has_its_candidates_and_bad_usage_is_json_too():
    names = [f"entrypoint_number_{n}" for n in range(120)]
    operator = write(Path("op.py"), IMPORTS, KERNEL, *(WRAPPER.replace("frob", name) for name in names))
    (result,) = json.loads(launch("inspect", operator, "--print-spec", "--brief").stdout)["results"]
    assert sorted(result["candidates"]) == sorted(names)
    assert json.loads(launch("gen", "--brief").stdout)["results"][0]["findings"][0]["code"] == "usage"


@pytest.mark.parametrize("letter", ["x", '"', "\N{GRINNING FACE}"])
@pytest.mark.parametrize("length", [1, 150, 5000])
@pytest.mark.parametrize("tests", [1, 2])
def test_brief_stays_under_2_kb_and_counts_what_it_leaves_out(letter, length, tests):
    text = letter * length
    finding = Finding(
        Code.CRASH, f"first {text} last", text, argument=text, next=text, where=Location(f"/{text}.py", 7)
    )
    lists = {"findings": 50 * (finding,), "notices": 40 * (replace(finding, accepted=text),), "gaps": 30 * (text,)}
    result = Result(text, Status.FAILED, text, test_file=text, backend=BackendInfo(text, True), output=text, **lists)
    printed = as_brief(tests * [result])
    entry = json.loads(printed)["results"][0]
    assert len(printed.encode()) < 2000
    assert {key: len(entry.get(key, [])) + entry["left_out"][key] for key in lists} == {
        key: len(items) for key, items in lists.items()
    }
    first = entry["findings"][0]
    assert re.fullmatch("first .* last", first["message"]) and first["location"].endswith(".py:7")


def test_brief_cuts_a_message_before_a_path():
    path = "deep/" * 70 + "op.py"
    finding = Finding(Code.CRASH, "word " * 1000, where=Location.of(path, 7))
    (entry,) = json.loads(as_brief([Result(path, Status.FAILED, test_file=path, findings=(finding,))]))["results"]
    assert (entry["operator"], entry["findings"][0]["location"]) == (path, f"{path}:7")
