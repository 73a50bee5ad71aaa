"""What the cells of a table of observations mean, however they are spelt."""

import math
import string
from collections.abc import Hashable

import numpy as np

from ..delimited import composed

#: The marks of a missing value, as `meaning` spells them.
BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "<null>", "\\n", "?", "."}
    | {"#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}  # from spreadsheets and SPSS
    | {f".{letter}" for letter in "_" + string.ascii_lowercase}  # from Stata and SAS
)


def meaning(value: object) -> Hashable:
    """What different spellings of one value share: 1, 1.0 and "1,0" are 1, and "Yes" is "yes"."""
    if isinstance(value, bool | np.bool_):
        return int(value)
    text = composed(str(value)).strip().casefold()
    try:
        number = math.nan if "_" in text else float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() else number
