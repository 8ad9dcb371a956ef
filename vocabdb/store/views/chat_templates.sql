-- Chat templates, as text.
-- name: `default`, or a name such as `tool_use`.
-- template: The Jinja source.
CREATE VIEW chat_templates AS
SELECT m.model, m.entry.name, t.template, m.entry.file
FROM _stored_templates t JOIN (
    SELECT model, unnest(templates) AS entry FROM _latest JOIN _stored_bundles USING (bundle_hash)
) m ON m.entry.template_hash = t.template_hash
