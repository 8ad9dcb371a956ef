"""What the Hub's refusals mean: by X-Error-Code first, and by status second."""

from collections.abc import Mapping

from vocabdb_ingest.errors import HubAccountError, SourceError, VocabdbError


def classify(status: int, headers: Mapping[str, str]) -> VocabdbError:
    code, message = headers.get("X-Error-Code"), headers.get("X-Error-Message", "")
    if status == 402 or code == "EgressLimitReached":
        return HubAccountError("the Hub account's download allowance is spent; run again when it renews")
    if status == 401 and message.startswith("Invalid credentials"):
        return HubAccountError("the Hub rejects the token; set a valid HF_TOKEN, or run `hf auth login`")
    if code == "GatedRepo":
        return SourceError("gated", "the repo is gated; accept its terms on the Hub and set HF_TOKEN")
    if message.startswith("Access to this resource is disabled"):
        return SourceError("disabled", "the Hub has disabled this repo; use a copy that you have")
    if code == "RevisionNotFound":
        return SourceError("no-revision", "the repo has no such revision; check the text after @")
    if code == "RepoNotFound" or status in (401, 404):
        return SourceError("not-found", "the Hub has no such repo, or it is private; check the id and HF_TOKEN")
    return SourceError("refused", f"the Hub answered {status}; check the id, or try again later")
