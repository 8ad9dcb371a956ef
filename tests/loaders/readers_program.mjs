// Run by test_readers: a bundle of transformers.js and folders in, and each folder's ids of a sentence, or null, out.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [bundle, text, ...folders] = process.argv.slice(2);
globalThis.self = globalThis;
const library = await import(pathToFileURL(bundle));
const answers = {};
for (const folder of folders) {
  try {
    const files = ["tokenizer.json", "tokenizer_config.json"].map((name) => JSON.parse(readFileSync(`${folder}/${name}`)));
    answers[folder] = library.Tokenizer
      ? new library.Tokenizer(...files).encode(text, { add_special_tokens: false }).ids
      : new library.PreTrainedTokenizer(...files).encode(text, null, { add_special_tokens: false });
  } catch {
    answers[folder] = null;
  }
}
console.log("\n" + JSON.stringify(answers));
