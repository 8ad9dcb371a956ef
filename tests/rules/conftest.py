import itertools

import pytest

from tests.support.builders import write


@pytest.fixture
def folder_of(tmp_path):
    """Writes files into a folder of their own."""
    numbers = itertools.count()
    return lambda files: write(tmp_path / f"model-{next(numbers)}", files)


@pytest.fixture
def findings(db, folder_of):
    """One rule's findings on a path, or on files to write. A crash fails the test."""

    def check(rule, model, **options):
        found = db.check(folder_of(model) if isinstance(model, dict) else model, select=[rule], **options)
        assert [finding.message for finding in found if finding.evidence.get("crashed")] == []
        return found

    return check


@pytest.fixture
def finding(findings):
    """The one finding of a rule, which must have this severity."""

    def check(rule, severity, model, **options):
        found = findings(rule, model, **options)
        assert [each.severity for each in found] == [severity], found
        return found[0]

    return check
