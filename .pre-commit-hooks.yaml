- id: vocabdb-check
  name: vocabdb check
  description: Find faults in the tokenizers of this repository.
  entry: vocabdb --offline check
  language: python
  # A fault lies between files, so the folders in `args` are checked whole.
  args: [.]
  pass_filenames: false
  files: '(^|/)((tokenizer|vocab|merges|tekken|added_tokens|special_tokens_map|chat_template|config|generation_config)[^/]*|[^/]+\.(model|spm|tiktoken|gguf|jinja))$'
