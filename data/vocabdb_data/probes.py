"""Built-in test texts ("probes"), by name, on which tokenizers tend to differ or to go wrong, and everyday text."""

import tomllib
from functools import cache

from vocabdb_data import ROOT

PROBES = {
    "plain": "The quick brown fox jumps over the lazy dog.",
    "one word": "hello",
    "contractions": "I'm sure they'll say it's fine, but DON'T ask what we've done.",
    "punctuation": 'Wait , what ? No . (Really!) "Yes" -- it\'s [sic] a/b; 50% & more...',
    "case": "camelCase HTTPServer iPhone snake_case McDonald",
    "leading space": " indented by one",
    "runs of spaces": "a  b   c    d        e",
    "trailing spaces": "end of line  ",
    "spaces alone": "  ",
    "one trailing space": "the end ",
    "blank edges": "\n\tin it \n",
    "newlines": "first\nsecond\n\nthird\n",
    "windows lines": "first\r\nsecond\r\n\r\n",
    "tabs": "name\tvalue\n\t\tnested",
    "odd spaces": "no\u00a0break thin\u2009space wide\u3000space",
    "digits": "1 12 123 1234 1234567 3.14159 2,048 2031-07-04",
    "numbers in words": "In 2023, Paris had 100 more cafés.",
    "python": 'def area(r):\n    if r < 0:\n        raise ValueError(f"{r!r}")\n    return 3.14 * r**2\n',
    "json": '{"ids": [1, 20, 300], "ok": true, "path": "C:\\\\tmp"}',
    "markup": '<p class="x">a &amp; b</p>\n//\n/* c */ https://example.org/a?b=c#d',
    "accents": "café naïve Größe señor Łódź İstanbul",
    "combining marks": "cafe\u0301 A\u030a Vie\u0323\u0302t",
    "compatibility forms": "ﬁne ½ ２０ ㎏ x² ™",
    "greek and cyrillic": "Καλημέρα κόσμε. Съешь ещё этих булок.",
    "chinese": "今天下午三点开会，请准时到。",
    "japanese": "東京でラーメンを食べました。",
    "korean": "오늘 날씨가 정말 좋네요.",
    "arabic and hebrew": "صباح الخير בוקר טוב",
    "indic and thai": "नमस्ते दुनिया வணக்கம் สวัสดีครับ",
    "emoji": "ok 👍🏽 👩\u200d🔬 🇧🇷 ❤\ufe0f 🦙",
    "rare characters": "𠜎 ꙮ 𝔘 \ue000 \ufffd",
    "control characters": "a\x00b\x04c\x1b[0md\x7f",
    "invisible characters": "zero\u200bwidth soft\u00adhyphen \u202eflip\u202c \ufeffmark",
}
# The probes that are everyday text. The others count as unusual, and a difference on them matters less.
ORDINARY = frozenset(
    PROBES[name]
    for name in (
        *("plain", "one word", "contractions", "punctuation", "case", "digits", "numbers in words", "accents"),
        *("greek and cyrillic", "chinese", "japanese", "korean", "arabic and hebrew", "indic and thai"),
    )
)


@cache
def everyday() -> tuple[str, ...]:
    """Return passages like those that models get: chats, Markdown, code, JSON, logs and prose in ten languages."""
    kinds = tomllib.loads((ROOT / "everyday.toml").read_text(encoding="utf-8"))
    return (*sorted(ORDINARY), *(passage for passages in kinds.values() for passage in passages))
