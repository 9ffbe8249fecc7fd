"""The ids of a differential test's cases, where only building them can tell. No case is run."""

import sys

from testgen.model.findings import Code
from testgen.model.run import CaseResult, Phase, RunRequest
from testgen.model.status import Status
from testgen.runtime.backend import Variation
from testgen.runtime.formats.differential import Differential
from testgen.runtime.harness.random_state import seed_everything
from testgen.runtime.harness.session import Session
from testgen.runtime.jobs import device
from testgen.runtime.process.channel import Channel


def list_cases(request: RunRequest, channel: Channel) -> None:
    with channel.phase(Phase.DEVICE):
        session = Session(request, device.open_for(request), channel)
    sys.dont_write_bytecode = True  # leave nothing beside the operator
    with channel.phase(Phase.TEST):
        differential = Differential(session)
        operator = session.load_operator()
        seed_everything()
        api = differential.entrypoint(operator)
        seed_everything()
        with session.blaming(Code.BAD_TEST), session.backend.watch({}, Variation()):
            for case in differential.test.build_differential_test_cases(api):
                channel.send("cases", CaseResult(str(case["id"]), Status.OK))
