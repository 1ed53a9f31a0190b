"""Changes that bytewise mutation is slow to find: extreme numbers, odd words, long repeats."""

import re

MAX_LENGTH = 64 << 10
NUMBERS = (
    *("0", "-1", "007", "0.5", "65536", "2147483648", "4294967294", "9223372036854775808"),
    *("18446744073709551615", "9" * 400, "9" * 5000, "1e29", "1e99", "1e999", "1e-320", "²", "٣"),
    *("nan", "-inf", ".nan", ".inf", "0x" + "f" * 4000, "2025-13-45", "2025-01-01", "N/A"),
)
WORDS = (
    *("", " ", "\n", "\r\n", "\t", "\0", "\ufeff", "\xa0", "İ", "ß", "\\", "'", '"', "#", "$"),
    *("[", "]", "(", ")", "{", "}", "[]", "{}", ",", ":", "=", "-", "..", "*", "**", "%", "/"),
    *("null", "true", "(null)", '"\\u0000"', '"\\ud800"', "&a ", "*a", "[0-65535]", "{{ x }}"),
)
_PIECE = re.compile(rb"[0-9]+(?:\.[0-9]+)?|[A-Za-z_]+|.", re.DOTALL)
_NUMBER = re.compile(rb"[0-9]+(?:\.[0-9]+)?")
_LINE = re.compile(rb".+\n?")


def mutate(data, random):
    for _ in range(random.choice((1, 1, 2, 4))):
        kind = random.choice((_NUMBER, _NUMBER, _PIECE, _PIECE, _LINE))
        found = kind.search(data, random.randrange(len(data) + 1)) or kind.search(data)
        start, end = found.span() if found else (0, 0)
        old = data[start:end]
        if kind is _NUMBER:
            new = random.choice(NUMBERS).encode()
        elif kind is _LINE:
            new = old * random.choice((0, 2, 30))
        else:
            word = random.choice(WORDS).encode()
            new = random.choice((word, word, old + word, old.swapcase(), (old + word) * 300))
        data = (data[:start] + new + data[end:])[:MAX_LENGTH]
    return data
