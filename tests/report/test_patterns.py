"""Saying and showing where an output is wrong."""

from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from support import CORRECT, edited, gen, run, write

from testgen.model.launch import Launch
from testgen.runtime.accuracy import Standard, compare, pattern

LAUNCHES = [Launch("k", (1,), {"BLOCK_M": 64, "BLOCK_N": 64, "num_warps": 4})]
ALL = slice(None)


def described(shape, place, spoil=lambda values: values + torch.rand_like(values) + 1):
    torch.manual_seed(0)
    golden = torch.randn(shape)
    actual = golden.clone()
    actual[place] = spoil(actual[place])
    return pattern.describe(compare(actual, golden, Standard()).miss, LAUNCHES)


@pytest.mark.parametrize(
    ("shape", "place", "words"),
    [
        ((5, 131), (ALL, slice(128, None)), "the last 3 columns of every row; BLOCK_N is 64"),
        ((69, 7), slice(64, None), "the last 5 rows; BLOCK_M is 64"),
        ((200,), slice(63, None, 64), "the last element of every 64; BLOCK_M is 64"),
        ((4, 300), (ALL, slice(64, None)), "the last 236 columns of every row; BLOCK_N is 64"),
        ((3, 4, 9), slice(1, None), "every row of the last 2 dimension-0 slices"),
        ((8, 8), (2, 5), "column 5 of row 2"),
        ((8, 8), torch.ones(8, 8).triu(1).bool(), "above the diagonal"),
        ((3, 45), (torch.arange(135) >= 80).view(3, 45), "the last 55 elements, counted flat"),
        ((6, 6), ALL, "everywhere"),
    ],
)
def test_places(shape, place, words):
    assert described(shape, place) == words


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (torch.zeros_like, "all are 0"),
        (lambda values: values * torch.nan, "all are NaN"),
        (lambda values: values * 2, "each is 2 times what it should be"),
        (lambda values: values - 3, "each is too low by 3"),
    ],
)
def test_values(spoil, words):
    assert described((6, 6), ALL, spoil) == f"everywhere; {words}"


def test_the_wrong_softmax_opens_with_its_simplest_case_and_blames_no_columns(tmp_path):
    examples = Path(__file__).parents[2] / "examples/softmax"
    test = tmp_path / "test_softmax.py"
    gen(examples / "softmax.py", "-o", test, "--no-validate")
    (finding,) = run(test, examples / "softmax_wrong.py").findings
    assert finding["case_id"] == "n_rows-is-1" and "where: everywhere" in finding["message"]
    (finding,) = run(test, examples / "softmax_wrong.py", "--case", "minus-inf").findings
    assert "where: wherever the expected value isn't 0; each is" in finding["message"]


def test_one_wrong_element_survives_the_scaling_of_the_map():
    actual = torch.ones(300, 1000)
    actual[299, 0] = torch.nan
    errors = pattern.error_map(compare(actual, torch.ones(300, 1000), Standard()).miss)
    assert (errors.shape, "".join(errors.rows).replace(".", ""), errors.rows[-1][0]) == ((300, 1000), "4", "4")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_users_text_stays_text(tmp_path):
    markup = "</pre><script>alert(1)</script><img src=x onerror=alert(2)>"
    source = edited(CORRECT, "x + 2 * y, mask=i < n)", f"x + 2 * y + (i > 127), mask=i < n)  # {markup}")
    operator = write(tmp_path / '<img src="y">' / "op.py", source)
    assert gen(operator, "--html", tmp_path / "page.html").verdict == "failed mismatch"
    page = Page((tmp_path / "page.html").read_text())
    assert markup in page.text and str(operator) in page.text and "BLOCK is 64" in page.text
    assert {"svg", "rect", "table"} <= page.tags and not {"script", "img", "link"} & page.tags
    assert not {"src", "href", "onerror"} & page.attributes
