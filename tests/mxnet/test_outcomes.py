"""Each case comes out as it does in MXNet, unless `differences.py` says why not."""

import pytest

from differences import DIFFERENCES, reason_for
from outcomes import Refusal, all_comparisons, difference, outcome_of

CASES = all_comparisons()


@pytest.mark.parametrize("name", CASES)
def test_outcome(name, oracle, verdicts):
    case, theirs = CASES[name], oracle.outcome(name)
    is_refused = isinstance(theirs, Refusal)
    if is_refused and case.is_sweep:
        verdicts["are beyond MXNet, which refuses"] += 1
        return
    ours = outcome_of(case)
    if is_refused and case.kind != "refusal":
        assert not isinstance(ours, Refusal), "the case is broken, since both refuse it"
        verdicts["are beyond MXNet, which refuses"] += 1
        return
    found = difference(ours, theirs, case.tolerance)
    if found is None:
        verdicts["agree"] += 1
    elif reason := reason_for(name):
        verdicts[f"differ, since MXNet {reason.verdict}"] += 1
    else:
        pytest.fail(found, pytrace=False)


def test_each_difference_names_some_case():
    assert [each.pattern for each in DIFFERENCES if not any(map(each.matches, CASES))] == []
