"""Lexicons, ARPA models, CTM files and TextGrids."""

import gzip
import re

import numpy as np
import pytest

from fastem import io

ARPA = """made for a test
\\data\\
ngram 1=3
ngram  2 = 1

\\1-grams:
-99 <s> -1
-1\t</s>
-2\tyes\t-0.5

\\2-grams:
-0.25 <s> yes

\\end\\
"""


@pytest.mark.parametrize(
    "text",
    [
        "to T UW\nto T AH\n",
        "\ufeff;;; a note\r\nto  T UW # common\r\n\r\nto(2)\tT AH\r\n",
        "to\t1\t0.5\t1.2\t0.9\tT UW\nto 0.25 T AH\n",
    ],
)
def test_lexicons(text, tmp_path):
    (path := tmp_path / "words").write_bytes(text.encode())
    assert io.read_lexicon(path) == {"to": [["T", "UW"], ["T", "AH"]]}


@pytest.mark.parametrize(("name", "pack"), [("lm", bytes), ("lm.gz", gzip.compress)])
def test_arpa(name, pack, tmp_path):
    (path := tmp_path / name).write_bytes(pack(ARPA.encode()))
    found = io.read_arpa(path)
    assert found.words == ["<s>", "</s>", "yes"] and found.pairs.tolist() == [[0, 2]]
    np.testing.assert_allclose(np.exp(found.unigrams), [0, 0.1, 0.01])
    np.testing.assert_allclose(np.exp(found.backoffs), [0.1, 1, 10**-0.5])
    np.testing.assert_allclose(np.exp(found.bigrams), [10**-0.25])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (io.read_arpa, ARPA.partition("-0.25")[0], "cut short"),
        (io.read_arpa, ARPA.replace("<s> yes", "<s> no"), "line 12: 'no' is not among"),
        (io.read_arpa, ARPA.replace("-2", "nan"), "line 9"),
        (io.read_arpa, "yes no", "expected an ARPA file"),
        (io.read_lexicon, "a A\nb\n", "line 2"),
        (io.read_lexicon, "", "no words"),
    ],
)
def test_bad_files_are_named(read, text, message, tmp_path):
    (path := tmp_path / "bad").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_ctm(tmp_path):
    io.write_ctm(path := tmp_path / "a.ctm", {"r": [(0.1, 0.35, "hi"), (1, 2, "é", 0.5)]})
    assert path.read_text("utf-8") == "r 1 0.100 0.250 hi\nr 1 1.000 1.000 é 0.50\n"
    with pytest.raises(ValueError, match="without spaces"):
        io.write_ctm(path, {"r": [(0, 1, "two words")]})


def test_a_textgrid_fills_its_gaps_and_quotes_its_text(tmp_path):
    io.write_textgrid(path := tmp_path / "a", {"words": [(0.5, 1, 'a "b"')]}, 2)
    found = re.findall(r"xmin = (.*)\s+xmax = (.*)\s+text = (.*)", path.read_text())
    assert found == [("0.0", "0.5", '""'), ("0.5", "1.0", '"a ""b"""'), ("1.0", "2.0", '""')]
    with pytest.raises(ValueError, match="overlaps"):
        io.write_textgrid(path, {"words": [(0, 2, "a"), (1, 3, "b")]})
