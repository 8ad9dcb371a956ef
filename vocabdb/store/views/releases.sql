-- The stored releases of each well-known family in order, each with what changed from the stored one before it. `vocabdb demo` and `vocabdb sync --landmarks` fill it. A wheel has no configs and no template, so its releases are compared with each other, and so are the Hub's.
-- family: Such as Llama or Qwen.
-- position: The release's place in its family, from 1.
-- release: Such as Llama 3.
-- month: When it came out, or only the year; model-labelled.
-- previous: The release that it is compared with; NULL for the first that is stored from the Hub, and from a wheel.
-- algorithm: BPE, Unigram or WordPiece.
-- vocab_size: The number of ids in use.
-- added: How many tokens are new, as `diff` counts them.
-- removed: How many are gone.
-- moved: How many have another id.
-- relabelled: How many ids have a new special or added token, or had one.
-- changed: What else differs, such as pre_tokenizer, eos or template. `diff_settings` gives the values.
-- previous_model: The model of the previous release, for `diff` and `diff_settings`.
-- source: Where the model came from, such as hub or package.
-- license: As in `models`.
CREATE VIEW releases AS
SELECT family, position, release, month, model, previous, algorithm, vocab_size,
    CASE WHEN previous IS NOT NULL THEN coalesce(added, 0) END AS added,
    CASE WHEN previous IS NOT NULL THEN coalesce(removed, 0) END AS removed,
    CASE WHEN previous IS NOT NULL THEN coalesce(moved, 0) END AS moved,
    CASE WHEN previous IS NOT NULL THEN coalesce(changed, []) END AS changed, previous_model,
    CASE WHEN previous IS NOT NULL THEN coalesce(relabelled, 0) END AS relabelled, source, license
FROM _releases JOIN (SELECT model, license FROM models) USING (model)
LEFT JOIN (
    SELECT pair.family, pair.position, count(*) FILTER (change = 'added') AS added,
        count(*) FILTER (change = 'removed') AS removed, count(*) FILTER (change = 'moved') AS moved,
        count(*) FILTER (change = 'relabelled') AS relabelled
    FROM CHANGES_BETWEEN(
        SELECT {family: family, position: position} AS pair, NOT is_after AS in_a, id, token, bytes, kind
        FROM _release_sides JOIN tokens USING (model) WHERE NOT (kind = 'unused' AND token = '[PAD' || id || ']')
    ) GROUP BY ALL
) USING (family, position)
LEFT JOIN (
    SELECT family, position, list_sort(list(DISTINCT CASE WHEN part = 'template' THEN part ELSE name END)) AS changed
    FROM (
        SELECT family, position, part, name FROM _release_sides JOIN _settings USING (bundle_hash) GROUP BY ALL
        HAVING max(value) FILTER (NOT is_after) IS DISTINCT FROM max(value) FILTER (is_after)
    ) GROUP BY ALL
) USING (family, position)
ORDER BY family, position
