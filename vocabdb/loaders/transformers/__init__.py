"""The loaders for transformers, emulated or installed.

Its AutoTokenizer lets tokenizer_config.json and the tokenizer class overrule the vocabulary file.
"""

from vocabdb.loaders.protocol import Library
from vocabdb.loaders.transformers.base import stops_of
from vocabdb.loaders.transformers.emulated import EmulatedTransformers
from vocabdb.loaders.transformers.installed import installed

LIBRARY = Library("transformers", "transformers==4.57.6", EmulatedTransformers, installed, stops=stops_of)
