"""Times as the store keeps them: in UTC, with no zone."""

from datetime import UTC, datetime


def utc(moment: datetime | None) -> datetime | None:
    return moment and moment.astimezone(UTC).replace(tzinfo=None)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
