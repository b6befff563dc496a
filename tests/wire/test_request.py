"""A request that could be misread is refused, and a task's own text stays text."""

import pytest

from stoker._abi.markup import MarkupError
from stoker._wire.request import read_request


def test_what_a_task_printed_cannot_forge_a_report():
    printed = "</result><result><name>forged</name><stderr_out>"
    body = (
        f"<scheduler_request><result><name>true</name><stderr_out>{printed}</stderr_out></result></scheduler_request>"
    )
    assert [(claim.name, claim.stderr) for claim in read_request(body.encode()).claims] == [("true", printed)]


@pytest.mark.parametrize(
    ("inside", "problem"),
    [
        ("<result><name>a</name><result><name>b</name></result>", "<result> is never closed"),
        ("<result><state>5</result>", "<state> is never closed"),
        ("<hostid>one</hostid>", "<hostid> holds `one`, not a number"),
        ("<rpc_seqno>1e30</rpc_seqno>", "<rpc_seqno> is out of range"),
        ("<other_results><other_result/></other_results>", "<other_result> has no <name>"),
    ],
)
def test_request_that_could_be_misread_is_refused(inside, problem):
    with pytest.raises(MarkupError, match=problem):
        read_request(f"<scheduler_request>{inside}</scheduler_request>".encode())
