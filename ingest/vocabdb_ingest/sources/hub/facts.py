"""What the Hub says of a repo, in its model info and in its entry of the listing alike."""

from datetime import UTC, datetime
from typing import Any

from huggingface_hub import get_token


def parse_time(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value).astimezone(UTC)
    except (TypeError, ValueError):
        return None


def base_model_of(info: dict[str, Any]) -> str | None:
    return _declared(info, "base_model")


def license_of(info: dict[str, Any]) -> str | None:
    return _declared(info, "license")


def _declared(info: dict[str, Any], key: str) -> str | None:
    """From the model card, or the `key:[relation:]value` tag that the Hub makes of it."""
    card = info.get("cardData")
    declared = card.get(key) if isinstance(card, dict) else None
    tags = (tag.rpartition(":")[2] for tag in info.get("tags") or () if str(tag).startswith(f"{key}:"))
    values = [*(declared if isinstance(declared, list) else [declared]), *tags]
    return next((value for value in values if value and isinstance(value, str)), None)


def access_of(info: dict[str, Any]) -> str | None:
    """None where a mirror does not say, and a token may be what opened the repo."""
    for closed in ("private", "disabled", "gated"):
        if info.get(closed):
            return closed
    return "public" if {"private", "gated"} <= info.keys() or get_token() is None else None
