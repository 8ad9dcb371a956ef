"""What the Hub's refusals mean: by X-Error-Code first, and by status second."""

import re
from collections.abc import Mapping

from vocabdb_ingest.errors import HubAccountError, SourceError, VocabdbError

_BAD_TOKEN = r"(?i)invalid credentials|\btoken\b.*\b(expired|invalid|revoked)|\b(expired|invalid|revoked)\b.*\btoken\b"


def classify(status: int, headers: Mapping[str, str], has_token: bool) -> VocabdbError:
    code, message = headers.get("X-Error-Code"), headers.get("X-Error-Message", "")
    if status == 402 or code == "EgressLimitReached":
        return HubAccountError("the Hub account's download allowance is spent; run again when it renews")
    if status == 401 and code != "GatedRepo" and re.search(_BAD_TOKEN, message):
        return HubAccountError("the Hub rejects the token; set a valid HF_TOKEN, or run `hf auth login`")
    if code == "GatedRepo":
        return SourceError("gated", "the repo is gated; accept its terms on the Hub and set HF_TOKEN")
    if message.startswith("Access to this resource is disabled"):
        return SourceError("disabled", "the Hub has disabled this repo; use a copy that you have")
    if code == "RevisionNotFound":
        return SourceError("no-revision", "the repo has no such revision; check the text after @")
    # A missing repo is a bare 401 to a stranger, and a 404 to whom the Hub has recognised.
    if status == 401 and has_token and code != "RepoNotFound":
        return SourceError("refused", "the Hub answered 401 to the token; check HF_TOKEN and the id")
    if code == "RepoNotFound" or status in (401, 404):
        return SourceError("not-found", "the Hub has no such repo, or it is private; check the id and HF_TOKEN")
    return SourceError("refused", f"the Hub answered {status}; check the id, or try again later")
