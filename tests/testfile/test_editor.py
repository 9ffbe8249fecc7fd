import pytest

from testgen.testfile.editor import Editor


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("C = [\n    1,\n]\n", "C = [\n    1,\n    2,\n]\n"),
        ("C = [\n    1  # about 1\n]\n", "C = [\n    1,  # about 1\n    2,\n]\n"),
        ("C = (\n    1,  # about 1\n)\n", "C = (\n    1,  # about 1\n    2,\n)\n"),
        ("C = [1]\n", "C = [1,\n    2,\n]\n"),
        ("C = []\n", "C = [\n    2,\n]\n"),
    ],
)
def test_an_added_item_leaves_no_blank_line_and_moves_no_comment(before, after):
    source = Editor(before)
    assert source.edited(source.appending(source.assigned("C"), "    2,")) == after
