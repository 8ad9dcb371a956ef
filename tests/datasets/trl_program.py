"""Prints what trl's SFTTrainer makes of data sets: for each request, the rows' ids and labels, or its error."""

import json
import sys
import tempfile

import datasets
import transformers
import trl


def prepared(folder, rows, options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=2, n_head=1, n_layer=1)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = trl.SFTConfig(scratch, use_cpu=True, bf16=False, report_to="none", **options)
        data = datasets.Dataset.from_list(rows)
        trainer = trl.SFTTrainer(
            transformers.GPT2LMHeadModel(config), arguments, train_dataset=data, processing_class=tokenizer
        )
    rows = [*trainer.train_dataset]
    return {"rows": rows, "batch_labels": trainer.data_collator(rows)["labels"].tolist() if rows else []}


answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    try:
        answer = prepared(**json.loads(line))
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer), file=answers, flush=True)
