"""The commands and their options. Each names its function, which is imported only to run it."""

import argparse
import ast
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from .. import __version__, emissions
from ..parameters.covariances import FORMS
from .messages import UsageError
from .paths import SUFFIXES, Input, ModelOutput, Output

EMISSIONS: dict[str, Callable[..., emissions.Emission]] = {
    "gaussian": emissions.Gaussian,
    "student": emissions.StudentT,
    "poisson": emissions.Poisson,
    "gamma": emissions.Gamma,
    "bernoulli": emissions.Bernoulli,
    "categorical": emissions.Categorical,
}
METHODS = ("gmm-ubm", "ivector", "plda")
MOST_CANDIDATES = 1000

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Options: TypeAlias = "Parser | argparse._ArgumentGroup"


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and reads "@list" as one argument for each line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")

    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        return [line] if (line := arg_line.lstrip("\ufeff").strip()) else []


def build_parser() -> Parser:
    """Return the parser of the whole command line."""
    parser = Parser(
        prog="fastem",
        description="Fit and use mixtures, HMMs, factor analysers, i-vector extractors and PLDA.",
        epilog="Example: fastem fit gmm data.csv -k 1:10 -o model.npz. "
        "@FILE stands for the lines of FILE.",
        fromfile_prefix_chars="@",
    )
    parser.add_argument("--version", action="version", version=f"fastem {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    fit = _command(commands, "fit", None, "fit a model to data")
    _add_fits(fit.add_subparsers(dest="kind", metavar="KIND", required=True))
    _add_uses(commands)
    _add_steps(commands)
    _add_verification(commands)
    _add_segmentation(commands)
    return parser


def _command(commands: Commands, name: str, run: str | None, purpose: str) -> Parser:
    parser = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:])
    if run:
        parser.set_defaults(run=run)
        parser.add_argument("-q", "--quiet", action="store_true", help="show no progress or notes")
        parser.add_argument("--threads", type=_threads, metavar="N", help="default: every core")
    return parser


def _add_fits(kinds: Commands) -> None:
    gmm = _fit(kinds, "gmm", "a mixture, of Gaussians by default", "components")
    hmm = _fit(kinds, "hmm", "a hidden Markov model", "states")
    for parser, form in ((gmm, "full"), (hmm, "diag")):
        parser.add_argument(
            "--covariance",
            type=_covariances,
            metavar="TYPE",
            help=f"{', '.join(FORMS)}, or several to choose among (default: {form})",
        )
        parser.add_argument("--emission", choices=EMISSIONS, help="default: gaussian")
        parser.add_argument("--n-init", type=_count, metavar="N", help="repeats of the whole fit")
    hmm.add_argument("--mixtures", type=_count, metavar="M", help="Gaussians in each state")
    hmm.add_argument("--topology", choices=["left-to-right"], help="default: every transition")
    factors = _fit(kinds, "fa", "a factor analyser", "factors")
    factors.add_argument("--noise", choices=["diagonal", "isotropic"], help="default: diagonal")
    factors.add_argument("--rotation", choices=["varimax", "quartimax"])
    for parser in (gmm, hmm, factors):
        parser.add_argument(
            "--criterion",
            choices=["bic", "aic", "icl", "heldout"],
            default="bic",
            help="by which to choose among several models (default: bic)",
        )

    ivector = _fit(kinds, "ivector", "an i-vector extractor", None)
    ivector.add_argument("-k", type=_size, required=True, help="the size of an i-vector")
    ivector.add_argument("--ubm", type=Input, required=True, help="from 'fit gmm', or Kaldi's")

    plda = _fit(kinds, "plda", "PLDA, to vectors whose speakers are known", None)
    plda.add_argument("-k", type=_size, help="the rank of the speakers' subspace (default: full)")
    plda.add_argument("--lda", type=_count, metavar="N", help="first reduce to N dimensions")
    plda.add_argument("--whiten", action="store_true", default=None, help="then whiten")
    plda.add_argument(
        "--normalize-length", action="store_true", default=None, help="then equalise lengths"
    )

    verifier = _command(kinds, "verifier", "verifying.fit", "train what verify and diarize need")
    _add_data(verifier)
    _add_model_output(verifier)
    add = verifier.add_argument
    add("--method", choices=METHODS, default="gmm-ubm", help="plda is for your own embeddings")
    add("-k", type=_count, help="the UBM's components (default: to suit the data)")
    add("--rank", type=_count, metavar="N", help="of the i-vectors (default: to suit the data)")
    add("--cohort", type=Input, nargs="+", default=[], metavar="FILE", help="for adaptive s-norm")
    _add_seed(verifier)
    _add_settings(verifier)


def _fit(kinds: Commands, name: str, purpose: str, counted: str | None) -> Parser:
    parser = _command(kinds, name, "training.fit", f"fit {purpose}")
    _add_data(parser)
    _add_model_output(parser)
    if counted:
        parser.add_argument(
            "-k", type=_sizes, required=True, help=f"{counted}; 1:10 or 2,4,8 chooses the best"
        )
    group = parser.add_argument_group("fitting")
    _add_seed(group)
    group.add_argument("--max-iter", type=int, metavar="N", help="the most iterations")
    group.add_argument("--tol", type=float, help="0 runs exactly --max-iter iterations")
    group.add_argument("-v", "--verbose", action="store_true", help="log each iteration")
    group.add_argument(
        "--checkpoint", type=ModelOutput, metavar="FILE", help="resume from it, and keep it current"
    )
    _add_settings(group)
    return parser


def _add_uses(commands: Commands) -> None:
    score = _command(commands, "score", "applying.score", "give the log-likelihood of data")
    predict = _command(
        commands, "predict", "applying.predict", "give components, states, factors or i-vectors"
    )
    sample = _command(commands, "sample", "applying.sample", "draw data from a model")
    for parser in (score, predict, sample):
        _add_output(parser, ".csv, .tsv, .parquet, .npy or .ark (default: CSV on stdout)")
    sample.add_argument("model", type=Input)
    for parser in (score, predict):
        _add_model(parser)
        _add_data(parser)
        parser.add_argument(
            "--keep", type=_names, default=[], metavar="COLUMNS", help="copy them to the output"
        )
    score.add_argument("--per", choices=["row", "sequence"], help="default: the total")
    predict.add_argument("--probabilities", action="store_true", help="add the posteriors")
    sample.add_argument("-n", type=_count, required=True, help="rows")
    sample.add_argument("--labels", action="store_true", help="add each row's component or state")
    _add_seed(sample)

    info = _command(commands, "info", "applying.info", "describe a model or statistics")
    _add_model(info)
    info.add_argument("--all", action="store_true", help="do not shorten large tables")


def _add_steps(commands: Commands) -> None:
    accumulate = _command(
        commands, "accumulate", "training.accumulate", "do the E-step on a part of the data"
    )
    _add_model(accumulate)
    _add_data(accumulate)
    _add_model_output(accumulate)
    accumulate.add_argument(
        "--job", type=_job, metavar="I/N", help="read every Nth file, from the Ith (1 to N)"
    )
    update = _command(commands, "update", "training.update", "add statistics, and do the M-step")
    _add_model(update)
    update.add_argument("statistics", type=Input, nargs="+", help="from 'accumulate'")
    _add_model_output(update)


def _add_verification(commands: Commands) -> None:
    verify = _command(commands, "verify", "verifying.verify", "score speaker verification trials")
    calibrate = _command(
        commands, "calibrate", "verifying.calibrate", "make a verifier give log-likelihood ratios"
    )
    for parser in (verify, calibrate):
        add = parser.add_argument
        add("model", type=Input, help="from 'fit verifier' or 'fit plda', or Kaldi's PLDA")
        files: dict[str, Any] = {"type": Input, "nargs": "+", "metavar": "FILE"}
        add("--enrol", "--enroll", **files, required=True, help="audio, features or embeddings")
        add("--test", **files, help="default: the same files")
        add(
            "--trials",
            type=Input,
            metavar="FILE",
            required=parser is calibrate,
            help="pairs of keys",
        )
        add("--spk2utt", type=Input, metavar="FILE", help="the utterances that each speaker enrols")
        _add_reading(parser)
    verify.add_argument("--num-utts", type=Input, metavar="FILE", help="behind each mean vector")
    _add_output(verify, "lines of 'enrol test score' (default: stdout), or a table by its suffix")
    _add_model_output(calibrate)


def _add_segmentation(commands: Commands) -> None:
    detect = _command(commands, "detect-speech", "segmenting.detect_speech", "find speech in audio")
    detect.add_argument("audio", type=Input, nargs="+", help="files, folders or a wav.scp")
    _add_settings(detect)
    _add_output(detect, "a table (default: CSV on stdout), .rttm, or Kaldi's 'segments'")

    diarize = _command(commands, "diarize", "segmenting.diarize", "find who spoke when")
    add = diarize.add_argument
    add("model", type=Input, help="from 'fit verifier --method ivector'; for embeddings, a PLDA")
    _add_data(diarize)
    add("--segments", type=Input, metavar="FILE", help="of the speech, or of each embedding")
    add("--plda", type=Input, metavar="FILE", help="if the model is from 'fit ivector'")
    for name in ("--speakers", "--min-speakers", "--max-speakers"):
        add(name, type=_count, metavar="N", help="default: the evidence decides")
    _add_settings(diarize)
    _add_output(diarize, "RTTM (default: stdout), or a table by its suffix")


def _add_model(parser: Options) -> None:
    parser.add_argument("model", type=Input, help="fastem's file, or Kaldi's")
    parser.add_argument(
        "--ubm", type=Input, metavar="FILE", help="if the model is Kaldi's final.ie"
    )


def _add_output(parser: Options, kinds: str) -> None:
    parser.add_argument("-o", "--output", type=Output, default="-", metavar="FILE", help=kinds)


def _add_model_output(parser: Options) -> None:
    parser.add_argument(
        "-o", "--output", type=ModelOutput, required=True, metavar="FILE", help="an .npz file"
    )


def _add_seed(parser: Options) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_settings(parser: Options) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other setting, by its name in Python",
    )


def _add_data(parser: Parser) -> None:
    parser.add_argument(
        "data", type=Input, nargs="+", help="tables ('-' is stdin), npy, ark, scp, HTK or audio"
    )
    _add_reading(parser)


def _add_reading(parser: Parser) -> None:
    add = parser.add_argument_group("reading data").add_argument
    add("--columns", type=_names, help="names, positions from 1, or ranges: a,b or 2-5 or x1:x9")
    add("--exclude", type=_names, default=[], metavar="COLUMNS", help="columns to leave out")
    add("--sequence", "--speaker", metavar="COLUMN", help="names each row's sequence or speaker")
    add("--utt2spk", type=Input, metavar="FILE", help="the speaker of each key or file")
    add("--format", choices=list(SUFFIXES), help="default: from the suffix, or else the content")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="or tab, or space (default: found)")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="'.' or ',' (default: found)")
    add("--header", action=argparse.BooleanOptionalAction, help="default: found")
    add("--empty-rows", choices=["skip", "missing"], help="what a row such as ',,' is")
    add("--totals", choices=["skip", "keep"], help="what to do with rows labelled Total or Mean")
    add("--sheet", metavar="NAME", help="of a workbook (default: the one with a table)")
    add("--encoding", type=_encoding, help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sample-rate", type=_count, metavar="HZ", help="at which to analyse audio")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def _threads(text: str) -> int:
    return min(_count(text), os.cpu_count() or 1)


def _size(text: str) -> list[int]:
    return [_count(text)]


def _sizes(text: str) -> list[int]:
    sizes: list[int] = []
    for item in text.split(","):
        first, *last = map(_count, re.split("[:-]", item.strip(), maxsplit=1))
        span = range(first, (last or [first])[0] + 1)
        if not span or span[MOST_CANDIDATES:]:
            raise argparse.ArgumentTypeError(f"{item!r} must rise, by under {MOST_CANDIDATES}")
        sizes += span
    return sorted(set(sizes))


def _covariances(text: str) -> list[str]:
    if not set(forms := _names(text)) <= set(FORMS):
        raise argparse.ArgumentTypeError(f"choose among {', '.join(FORMS)}, not {text!r}")
    return forms


def _names(text: str) -> list[str]:
    """Split at commas, except inside double quotes."""
    names = [name.strip().strip('"') for name in re.findall(r'\s*"[^"]*"|[^,]+', text)]
    if not any(names):
        raise argparse.ArgumentTypeError("expected names with commas between them")
    return list(filter(None, names))


def _delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no encoding {text!r}") from None
    return text


def _job(text: str) -> slice:
    index, _, total = text.partition("/")
    if not (index.isdecimal() and total.isdecimal() and 1 <= int(index) <= int(total)):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, not {text!r}")
    return slice(int(index) - 1, None, int(total))


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        literal = value.title() if value.lower() in ("true", "false", "none") else value
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value
