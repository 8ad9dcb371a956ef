"""The texts on which our encoders are compared with the reference libraries."""

import random

from vocabdb_data.probes import PROBES

_WORDS = [word for probe in PROBES.values() for word in probe.split()]
_GAPS = ["", " ", " ", " ", "  ", "   ", "\n", "\n\n", "\t", "\r\n", " \n ", "▁", "'s", "_", "."]
_BLOCKS = [(0x20, 0x7E), (0x20, 0x7E), (0, 0x24F), (0x370, 0x52F), (0x4E00, 0x9FA5), (0x1F600, 0x1F64F)]


def random_texts(inserts=(), count=20):
    """Seeded mixtures of words, white space, random characters and `inserts`."""
    chance = random.Random(0)

    def noise():
        block = chance.choice(_BLOCKS)
        return "".join(chr(chance.randint(*block)) for _ in range(chance.randint(1, 6)))

    makers = [noise, lambda: chance.choice(_WORDS), lambda: chance.choice(list(inserts) or _WORDS)]
    return [
        "".join(chance.choice(_GAPS) + chance.choice(makers)() for _ in range(chance.randint(1, 40)))
        for _ in range(count)
    ]


def sample_texts(inserts=()):
    edges = [text for token in list(inserts)[:3] for text in (token, f" {token} a{token}{token}b")]
    return ["", " ", *PROBES.values(), *edges, *random_texts(inserts)]


def differences(ours, reference, texts):
    """The first few texts on which two encoding functions differ, with both results."""
    results = ((text, ours(text), reference(text)) for text in texts)
    return [result for result in results if result[1] != result[2]][:3]
