"""A `*_token_id` is out of range or names another token than its role, or a role is an empty string.

config.json and generation_config.json hold ids, and the tokenizer holds names. When a fine-tune changes one and
not the other, generation stops at the wrong token or pads with a real word.

Healthy look-alike: a pad id of -1; Qwen's BOS id, with no BOS token; a list of stop ids that includes the EOS
token; ids that name the chat template's own markers.
"""

from collections.abc import Iterator

from vocabdb.display import listed, quoted
from vocabdb.rules._subject import Report, Subject
from vocabdb_ingest.records import Claim

ERROR_TEXTS = (
    "Padding_idx must be within num_embeddings",
    "maximum recursion depth exceeded",
    "bad special token",
    "Special token id",
    "never stops generating",
)


def check(subject: Subject) -> Iterator[Report]:
    claims = [claim for claim in subject.bundle.claims if claim.by_id and (claim.id or 0) >= 0]
    if outside := [claim for claim in claims if _is_out_of_range(claim, subject)]:
        yield Report(
            "error",
            f"{listed([_stated(claim) for claim in outside])}, and no token has that id "
            f"(the highest is {subject.tokenizer.highest_id}).",
            hurts="Everyone who generates or pads: the model crashes on that id, or never stops.",
            fix="Set each id to that of the token which holds the role.",
            evidence=_evidence(outside),
        )
    if crossed := [(c, holder) for c in claims if (holder := _contradicted_holder(c, claims, subject))]:
        examples = [
            f"{_stated(claim)} ({quoted(claim.token or '')}), but the {claim.role} token is "
            f"{quoted(holder.token or '')} ({holder.id}, by {holder.claimed_by})"
            for claim, holder in crossed
        ]
        yield Report(
            "warning",
            f"{'; '.join(examples[:3])}.",
            hurts="Anyone who mixes the two: training on one id and generating or padding with the other.",
            fix="Find out which one the weights were trained with, and put it in both places.",
            evidence=_evidence([claim for claim, _ in crossed]),
        )
    if empty := [claim for claim in subject.bundle.claims if claim.token == "" and not claim.by_id]:
        yield Report(
            "warning",
            f"{empty[0].claimed_by} sets {listed([f'{claim.role}_token' for claim in empty])} to the empty string.",
            hurts="transformers users: the roles resolve to the unknown id, or loading recurses without end.",
            fix="Name the real tokens, such as <s>, </s> and <unk>.",
            evidence=_evidence(empty),
        )


def _is_out_of_range(claim: Claim, subject: Subject) -> bool:
    config, token_id = subject.bundle.config, claim.id or 0
    # Such models define ids that no tokenizer file lists, as RWKV does with 0.
    has_own_ids = config.has_custom_code or config.has_other_modalities or subject.tokenizer.scheme.raw
    return claim.token is None and not (
        has_own_ids and token_id < (subject.bundle.embedding_rows or token_id + 1)
    )


def _contradicted_holder(claim: Claim, id_claims: list[Claim], subject: Subject) -> Claim | None:
    named = (c for c in subject.bundle.claims if c.role == claim.role and not c.by_id and c.id is not None)
    holder = next(named, None)
    listed_with_it = {c.id for c in id_claims if (c.role, c.claimed_by) == (claim.role, claim.claimed_by)}
    if holder is None or claim.token is None or holder.id in listed_with_it:
        return None
    is_marker = any(token.id == claim.id for token in subject.tokenizer.layer) and subject.in_template(
        claim.token
    )
    return None if is_marker and claim.role != "pad" else holder


def _stated(claim: Claim) -> str:
    return f"{claim.claimed_by} sets {claim.role}_token_id to {claim.id}"


def _evidence(claims: list[Claim]) -> dict[str, object]:
    return {
        "ids": [claim.id for claim in claims if claim.id is not None],
        "claims": [{"file": claim.claimed_by, "role": claim.role, "id": claim.id} for claim in claims],
    }
