import itertools
from collections import defaultdict

import pytest
from support import write

from testgen import analysis
from testgen.source.graph import CallGraph
from testgen.source.modules import Project

_STRIDE = 3


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run all of the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --all; or, if it has parameters, with every third set")


def pytest_collection_modifyitems(config, items):
    numbers = defaultdict(itertools.count)

    def is_left_out(item):
        if config.getoption("--all") or not item.get_closest_marker("slow"):
            return False
        return not hasattr(item, "callspec") or next(numbers[item.path, item.originalname]) % _STRIDE > 0

    left_out = dict.fromkeys(filter(is_left_out, items))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Or the user's would gain a record for every test that these tests generate."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def analyse(tmp_path):
    """Gives the Operator that some source describes, or else the Resolution that refuses it."""

    def analysed(*parts, api=None, name="op.py", **options):
        graph = CallGraph(Project().load(write(tmp_path / name, *parts)))
        resolution = analysis.resolve(graph, api, **options)
        return analysis.describe(resolution.chosen, graph) if resolution.chosen else resolution

    return analysed
