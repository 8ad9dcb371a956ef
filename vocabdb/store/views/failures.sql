-- What a run could not read.
-- source: The path, or the model's name.
-- file: The file at fault; NULL if the whole source failed.
-- reason: A short, stable word, such as lfs-pointer, cut-off or gated.
-- message: The cause and the next step.
CREATE VIEW failures AS
SELECT * FROM _stored_failures
