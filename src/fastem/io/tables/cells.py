"""What one cell of a text table holds. The patterns serve both Python's `re` and Arrow's RE2."""

import re

Row = list[str]
_NO_VALUE = (
    r"- -- . .. ? \n missing nil none null na n/a n.a. <na> nan -nan k.a. n.d. #n/a #nv #div/0! "
    "#value! #num! #ref! #name? #null! #wert! #zahl! #valeur! err:502 err:503 \u2013 \u2014"
)
_SPELLINGS = f"{_NO_VALUE} {_NO_VALUE.upper()} {_NO_VALUE.title()} NaN -NaN k.A. N/a".split()
MISSING = frozenset(["", *_SPELLINGS]) - {"Na"}  # "Na" is sodium
SPACES = " \u00a0\u2009\u202f"
MINUSES = "\u2212\u2013"
_CURRENCY = f"[{SPACES}]?[$€£¥₹][{SPACES}]?"


def number_pattern(decimal: str) -> str:
    """Match a number that has this decimal mark, as a program or a spreadsheet writes it."""
    group = f"[{',' if decimal == '.' else '.'}'\u2019{SPACES}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if decimal == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # Indian grouping, as in 12,34,567
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"
    digits = f"(?:(?:{whole})(?:{fraction})?|[{decimal}][0-9]+)(?:[eEdD][-+]?[0-9]+)?"
    amount = f"(?:{_CURRENCY})?{digits}(?:{_CURRENCY}|[{SPACES}]?%)?"
    return rf"^(?:(?:{_CURRENCY})?[-+{MINUSES}]?{amount}|\({amount}\)|[-+]?(?i:inf|infinity))$"


_NUMBER = re.compile(f"-?[0-9]+(?:[.,][0-9]+)?$|{number_pattern('.')}|{number_pattern(',')}")


def is_number(cell: str) -> bool:
    """Return whether a trimmed cell is a number, with either decimal mark."""
    return bool(_NUMBER.match(cell))


def is_text(cell: str) -> bool:
    """Return whether a trimmed cell is neither a number nor missing."""
    return cell not in MISSING and not is_number(cell)
