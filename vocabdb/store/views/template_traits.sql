-- What each chat template does, found by rendering a matrix of conversations.
-- The traits are NULL where no conversation renders, and until `vocabdb recheck` has run on an older store.
-- name: `default`, or a name such as `tool_use`.
-- template_hash: Equal for copies, also if their comments, quotes or line breaks differ.
-- roles: Those of system, developer, user, assistant and tool whose text comes out.
-- tools: Whether the definition of a tool, or a call, comes out.
-- reasoning: Whether it reads a message's reasoning, or has a switch for thinking.
-- default_system_prompt: What it says by itself when there is no system message. A date in it is 1 January 2000.
-- turn_end: The token that ends an answer.
-- loss_mask: none, right or wrong: what its generation blocks mark.
-- prefix_stable: Whether the text of each prompt is the start of its answered chat and of the next prompt.
-- failing_shapes: The conversations on which it crashes, or loses or garbles a text, such as `null content`.
-- crashing_shapes: Those of them on which it crashes.
-- trigger_words: Words of a message that make it add prose of its own, or leave a message out.
-- error: Why no conversation renders.
CREATE VIEW template_traits AS
SELECT model, entry.name, entry.file, t.template_hash, t.roles, t.tools, t.reasoning, t.default_system_prompt, t.turn_end,
    t.loss_mask, t.prefix_stable, t.failing_shapes, t.crashing_shapes, t.trigger_words, t.error
FROM (
    SELECT model, entry, list_filter(traits, lambda each: each.name = entry.name)[1] AS t
    FROM (
        SELECT model, unnest(b.templates) AS entry, h.templates AS traits
        FROM _latest JOIN _stored_bundles b USING (bundle_hash) LEFT JOIN _stored_handlings h USING (bundle_hash)
    )
)
