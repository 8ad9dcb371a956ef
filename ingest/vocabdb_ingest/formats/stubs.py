"""Files that stand where a real one belongs."""

import codecs
import re

from vocabdb_ingest.errors import InputError

_HUB_REFUSAL = re.compile(
    rb"(Entry not found|Repository not found|Invalid username or password|Access to model |404: Not Found)"
)


def error_page(text: str) -> InputError:
    return InputError(
        "error-page",
        f"this is a server's error message ({text[:60]!r}); check your access and download it again",
    )


def refuse_stub(head: bytes) -> None:
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not start.strip(b"\0"):
        raise InputError("empty", "the file is empty; download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("lfs-pointer", "this is a git-LFS pointer, not the file; run `git lfs pull`")
    if start[:15].lower().startswith((b"<!doctype html", b"<html")):
        raise InputError("html-page", "this is an HTML page; download the raw file (/resolve/, not /blob/)")
    if _HUB_REFUSAL.match(start):
        raise error_page(start.decode(errors="replace").strip())
