import pytest

from nox_layers.evidence.records import Record
from nox_layers.evidence.verdict import reasons_to_fail


def record(status, **fields):
    return Record(name="layer", status=status, **fields)


PASSED = record("passed")


@pytest.mark.parametrize(
    ("records", "green"),
    [
        ([PASSED, record("passed-serially"), record("unaffected"), record("not-selected")], True),
        ([PASSED, record("failed", optional=True)], False),
        ([PASSED, record("incomplete")], False),
        ([PASSED, record("gated")], True),
        ([PASSED, record("gated", named=True)], False),
        ([record("gated", named=True, optional=True)], True),
        ([PASSED, record("gated", strict=True, optional=True)], False),
        ([PASSED, record("empty", strict=True)], False),
        ([PASSED, record("empty", strict=True, filtered=True)], True),
        ([record("empty", filtered=True), record("empty", filtered=True)], False),
        ([record("passed", is_check=True), record("gated")], False),
        ([record("gated"), record("gated", optional=True)], False),
        ([record("not-selected")], False),
        ([], False),
    ],
)
def test_the_verdict(records, green):
    assert (reasons_to_fail(records) == []) is green
