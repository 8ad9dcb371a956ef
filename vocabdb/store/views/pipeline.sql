-- The stages that text goes through, in tokenizer.json's words whatever the format. Sequences are flattened.
-- stage: normalizer, pre_tokenizer, model, post_processor, decoder, truncation or padding.
-- position: The order within the stage, from 0.
-- type: The component, such as NFC, Split or ByteLevel.
-- config: Its settings.
CREATE VIEW pipeline AS
SELECT model, step.stage, step.position, step.type, step.config::JSON AS config
FROM (SELECT model, unnest(stages) AS step FROM _latest JOIN _stored_tokenizers USING (tokenizer_hash))
