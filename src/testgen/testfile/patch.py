"""Put a changed Plan into a test that a person may have edited, and leave every other byte as it is."""

import libcst as cst

from testgen.model.case import Case
from testgen.model.plan import Plan
from testgen.testfile import code, table
from testgen.testfile.editor import Edit, Editor, Unrepairable
from testgen.testfile.loader import StoredTest


def with_plan(stored: StoredTest, plan: Plan) -> str:
    """Cases may have gone, been added, or got other sizes or dtypes. Repairs may have been added."""
    text = _with_changed_cases(stored, plan)
    if added := [case for case in plan.cases if case.id not in stored.plan.by_id]:
        editor = Editor(text)
        text = editor.edited(editor.appending(_list(editor, "CASES"), "\n".join(map(table.case_row, added))))
    if repairs := plan.repairs[len(stored.plan.repairs) :]:
        text = _with_repairs(Editor(text), "\n".join(map(table.repair_row, repairs)))
    return text


def _with_changed_cases(stored: StoredTest, plan: Plan) -> str:
    changed = [case for case in stored.plan.cases if plan.by_id.get(case.id) != case]
    if not changed:
        return stored.text
    editor = Editor(stored.text)
    rows = _list(editor, "CASES").elements
    edits = []
    for old in changed:
        call = cst.ensure_type(rows[stored.positions[old.id]].value, cst.Call)
        if old.id in plan.by_id:
            edits += _changes(editor, call, stored.fields, old, plan.by_id[old.id])
        else:
            edits.append(editor.removing(call))
    return editor.edited(edits)


def _changes(editor: Editor, call: cst.Call, fields: tuple[str, ...], old: Case, new: Case) -> list[Edit]:
    different = {name: code.literal(size) for name, size in new.sizes.items() if size != old.sizes[name]}
    if new.dtype != old.dtype:
        different["dtype"] = f"torch.{new.dtype}"
    edits = []
    for position, argument in enumerate(call.args):
        name = argument.keyword.value if argument.keyword else fields[position]
        if name in different:
            edits.append(editor.replacing(argument.value, different[name]))
    return edits


def _with_repairs(editor: Editor, rows: str) -> str:
    if editor.assigned("REPAIRS"):
        return editor.edited(editor.appending(_list(editor, "REPAIRS"), rows))
    block = f"{table.REPAIRS_COMMENT}\nREPAIRS = [\n{rows}\n]"
    return editor.edited([editor.lines_after(_list(editor, "CASES"), block)])


def _list(editor: Editor, name: str) -> cst.List | cst.Tuple:
    found = editor.assigned(name)
    if isinstance(found, cst.List) or (isinstance(found, cst.Tuple) and found.rpar):
        return found
    raise Unrepairable(f"{name} isn't written out as a list")
