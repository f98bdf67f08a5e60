"""Options that several commands share, and the parsing of their values."""

import argparse
import ast
import os
import re
from typing import Any, NoReturn, TypeAlias

from ..parameters.covariances import ALL_FORMS, FORMS
from .messages import UsageError
from .paths import SUFFIXES, Input, ModelOutput, Output

MOST_CANDIDATES = 1000

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Options: TypeAlias = "Parser | argparse._ArgumentGroup"


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def add_command(commands: Commands, name: str, run: str | None, purpose: str) -> Parser:
    """Add a command. `run` names its function, and is None for a group of commands."""
    parser = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:])
    if run:
        parser.set_defaults(run=run)
        parser.add_argument("-q", "--quiet", action="store_true", help="show no progress or notes")
        parser.add_argument(
            "--threads",
            type=parse_threads,
            metavar="N",
            help="the number of threads (default: all cores)",
        )
    return parser


def add_model(parser: Options) -> None:
    """Add the model to read."""
    parser.add_argument("model", type=Input, help="a model saved by fastem or by Kaldi")
    parser.add_argument(
        "--ubm",
        type=Input,
        metavar="FILE",
        help="the UBM, if the model is a Kaldi i-vector extractor (final.ie)",
    )


def add_output(parser: Options, kinds: str) -> None:
    """Add the file for results, whose `kinds` the help lists."""
    parser.add_argument("-o", "--output", type=Output, default="-", metavar="FILE", help=kinds)


def add_model_output(parser: Options) -> None:
    """Add the file for a model or statistics."""
    parser.add_argument(
        "-o",
        "--output",
        type=ModelOutput,
        required=True,
        metavar="FILE",
        help="the .npz file to write",
    )


def add_seed(parser: Options) -> None:
    """Add the random seed."""
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)"
    )


def add_checkpoint(parser: Options) -> None:
    """Add the file from which an interrupted fit resumes."""
    parser.add_argument(
        "--checkpoint",
        type=ModelOutput,
        metavar="FILE",
        help="save progress in this file, and resume from it if it exists",
    )


def add_settings(parser: Options) -> None:
    """Add `--set`, for settings that have no option of their own."""
    parser.add_argument(
        "--set",
        type=parse_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other setting, by its name in Python",
    )


def add_data(parser: Parser) -> None:
    """Add the data files, and the options for reading them."""
    parser.add_argument(
        "data", type=Input, nargs="+", help="tables ('-' is stdin), npy, ark, scp, HTK or audio"
    )
    add_reading(parser)


def add_reading(parser: Parser) -> None:
    """Add the options for reading data files."""
    group = parser.add_argument_group("reading data")
    add = group.add_argument
    add(
        "--columns",
        type=parse_names,
        help="the columns to model, by name, position from 1, or range: a,b or 2-5 or x1:x9",
    )
    add("--exclude", type=parse_names, default=[], metavar="COLUMNS", help="columns to leave out")
    add(
        "--sequence",
        "--speaker",
        metavar="COLUMN",
        help="the column that names each row's sequence or speaker",
    )
    add("--utt2spk", type=Input, metavar="FILE", help="the speaker of each key or file")
    add(
        "--format",
        choices=list(SUFFIXES),
        help="the file format (default: detected from the suffix or the content)",
    )
    add(
        "--delimiter",
        type=parse_delimiter,
        metavar="CHAR",
        help="the character between cells, or 'tab' or 'space' (default: detected)",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="CHAR",
        help="the decimal mark, '.' or ',' (default: detected)",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether tables have a row of column names (default: detected)",
    )
    add(
        "--empty-rows",
        choices=["skip", "missing"],
        help="skip a row such as ',,', or read it as missing values",
    )
    add("--totals", choices=["skip", "keep"], help="what to do with rows labelled Total or Mean")
    add(
        "--file-order",
        action="store_true",
        help="keep the rows' order even if their dates run backwards",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the one with a table)")
    add(
        "--encoding",
        type=parse_encoding,
        help="the text encoding, such as cp1251 (default: detected)",
    )
    add("--sample-rate", type=parse_count, metavar="HZ", help="the rate at which to analyse audio")
    add_channel(group)


def add_channel(parser: Options) -> None:
    """Add the choice of a recording's channel."""
    parser.add_argument(
        "--channel",
        type=int,
        metavar="N",
        help="the audio channel, counted from 0 (default: the mean of all)",
    )


def parse_count(text: str) -> int:
    """Read a whole number from 1."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def parse_threads(text: str) -> int:
    """Read a number of threads, up to the machine's cores."""
    return min(parse_count(text), os.cpu_count() or 1)


def parse_size(text: str) -> list[int]:
    """Read one model size, as a list like that of `parse_sizes`."""
    return [parse_count(text)]


def parse_sizes(text: str) -> list[int]:
    """Read model sizes, such as "1:10" or "2,4,8"."""
    sizes: list[int] = []
    for item in text.split(","):
        first, *last = map(parse_count, re.split("[:-]", item.strip(), maxsplit=1))
        span = range(first, (last or [first])[0] + 1)
        if not span or span[MOST_CANDIDATES:]:
            raise argparse.ArgumentTypeError(
                f"the range {item!r} must be increasing, with at most {MOST_CANDIDATES} sizes"
            )
        sizes += span
    return sorted(set(sizes))


def parse_covariances(text: str) -> list[str]:
    """Read covariance forms with commas between them, or "all"."""
    if text == "all":
        return list(ALL_FORMS)
    if not set(forms := parse_names(text)) <= set(FORMS):
        raise argparse.ArgumentTypeError(f"choose all, or among {', '.join(FORMS)}, not {text!r}")
    return forms


def parse_names(text: str) -> list[str]:
    """Split at commas, except inside double quotes."""
    names = [name.strip().strip('"') for name in re.findall(r'\s*"[^"]*"|[^,]+', text)]
    if not any(names):
        raise argparse.ArgumentTypeError("expected names with commas between them")
    return list(filter(None, names))


def parse_delimiter(text: str) -> str:
    """Read a delimiter, or the word for it."""
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def parse_encoding(text: str) -> str:
    """Read the name of a text encoding."""
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no encoding {text!r}") from None
    return text


def parse_job(text: str) -> slice:
    """Read "I/N" as the slice of the files that job I of N takes."""
    index, _, total = text.partition("/")
    if not (index.isdecimal() and total.isdecimal() and 1 <= int(index) <= int(total)):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, not {text!r}")
    return slice(int(index) - 1, None, int(total))


def parse_setting(text: str) -> tuple[str, object]:
    """Read "NAME=VALUE". A value that is not a Python literal is read as text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        literal = value.title() if value.lower() in ("true", "false", "none") else value
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value
