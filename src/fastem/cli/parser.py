"""The commands and their options. Each names its function, which is imported only to run it."""

from .. import __version__
from ..parameters.covariances import PLAIN_FORMS
from ..subspace.rotation import ROTATIONS
from ..uncertainty.methods import METHODS
from .aligner_options import add_aligner_commands
from .families import add_families
from .options import (
    Commands,
    Parser,
    add_checkpoint,
    add_command,
    add_data,
    add_model,
    add_model_output,
    add_output,
    add_reading,
    add_seed,
    add_settings,
    parse_count,
    parse_covariances,
    parse_job,
    parse_names,
    parse_size,
    parse_sizes,
)
from .paths import Input
from .speaker_options import add_speaker_commands


def build_parser() -> Parser:
    """Return the parser of the whole command line."""
    parser = Parser(
        prog="fastem",
        description="Fit and use mixtures, HMMs, factor analysers and models of speech.",
        epilog="Example: fastem fit gmm data.csv -k 1:10 -o model.npz. "
        "@FILE stands for the lines of FILE.",
    )
    parser.add_argument("--version", action="version", version=f"fastem {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    fit = add_command(commands, "fit", None, "fit a model to data")
    kinds = fit.add_subparsers(dest="kind", metavar="KIND", required=True)
    _add_fits(kinds)
    _add_uses(commands)
    _add_steps(commands)
    add_speaker_commands(commands, kinds)
    add_aligner_commands(commands, kinds)
    return parser


def _add_fits(kinds: Commands) -> None:
    gmm = _fit(kinds, "gmm", "a mixture, of Gaussians by default", "components")
    hmm = _fit(kinds, "hmm", "a hidden Markov model", "states")
    for parser, form in ((gmm, "full"), (hmm, "diag")):
        parser.add_argument(
            "--covariance",
            type=parse_covariances,
            metavar="TYPE",
            help=f"the covariance type: {', '.join(PLAIN_FORMS)}, or an mclust name such as VEV. "
            f"Give several with commas, or 'all', to choose the best (default: {form})",
        )
        add_families(parser, parser is hmm)
        parser.add_argument(
            "--n-init",
            type=parse_count,
            metavar="N",
            help="repeat the fit N times, and keep the best",
        )
    hmm.add_argument("--mixtures", type=parse_count, metavar="M", help="Gaussians in each state")
    hmm.add_argument(
        "--topology",
        choices=["left-to-right"],
        help="restrict the transitions (default: all are allowed)",
    )
    factors = _fit(kinds, "fa", "a factor analyser", "factors")
    factors.add_argument(
        "--noise",
        choices=["diagonal", "isotropic"],
        help="a noise variance for each column (diagonal, the default), or one for all",
    )
    factors.add_argument(
        "--rotation", choices=ROTATIONS, help="how to rotate the loadings (default: no rotation)"
    )
    for parser in (gmm, hmm, factors):
        parser.add_argument(
            "--criterion",
            choices=["bic", "aic", "icl", "heldout"],
            default="bic",
            help="how to choose among several models (default: bic)",
        )

    ivector = _fit(kinds, "ivector", "an i-vector extractor", None)
    ivector.add_argument("-k", type=parse_size, required=True, help="the size of an i-vector")
    ivector.add_argument(
        "--ubm",
        type=Input,
        required=True,
        help="the universal background model, from 'fit gmm' or from Kaldi",
    )

    plda = _fit(kinds, "plda", "PLDA, to vectors whose speakers are known", None)
    plda.add_argument(
        "-k", type=parse_size, help="the rank of the speakers' subspace (default: full)"
    )
    plda.add_argument("--lda", type=parse_count, metavar="N", help="first reduce to N dimensions")
    plda.add_argument("--whiten", action="store_true", default=None, help="then whiten")
    plda.add_argument(
        "--normalize-length",
        action="store_true",
        default=None,
        help="then scale all vectors to the same length",
    )


def _fit(kinds: Commands, name: str, purpose: str, counted: str | None) -> Parser:
    parser = add_command(kinds, name, "training.fit", f"fit {purpose}")
    add_data(parser)
    add_model_output(parser)
    if counted:
        parser.add_argument(
            "-k",
            type=parse_sizes,
            required=True,
            help=f"the number of {counted}; give 1:10 or 2,4,8 to try several and keep the best",
        )
    group = parser.add_argument_group("fitting")
    add_seed(group)
    group.add_argument("--max-iter", type=int, metavar="N", help="the maximum number of iterations")
    group.add_argument(
        "--tol", type=float, help="the convergence tolerance; 0 runs exactly --max-iter iterations"
    )
    group.add_argument("-v", "--verbose", action="store_true", help="log each iteration")
    add_checkpoint(group)
    add_settings(group)
    return parser


def _add_uses(commands: Commands) -> None:
    score = add_command(commands, "score", "applying.score", "give the log-likelihood of data")
    predict = add_command(
        commands, "predict", "applying.predict", "give components, states, factors or i-vectors"
    )
    sample = add_command(commands, "sample", "applying.sample", "draw data from a model")
    for parser in (score, predict, sample):
        add_output(parser, ".csv, .tsv, .parquet, .npy or .ark (default: CSV on stdout)")
    sample.add_argument("model", type=Input, help="a mixture, an HMM or a factor analyser")
    for parser in (score, predict):
        add_model(parser)
        add_data(parser)
        parser.add_argument(
            "--keep",
            type=parse_names,
            default=[],
            metavar="COLUMNS",
            help="columns to copy to the output",
        )
    score.add_argument(
        "--per",
        choices=["row", "sequence"],
        help="score each row or each sequence (default: only the total)",
    )
    predict.add_argument(
        "--probabilities",
        action="store_true",
        help="add the probability of each component or state",
    )
    amount = sample.add_mutually_exclusive_group(required=True)
    amount.add_argument("-n", type=parse_count, help="the number of rows to draw")
    amount.add_argument(
        "--covariates", type=Input, metavar="TABLE", help="draw one row for each row of this table"
    )
    sample.add_argument(
        "--groups",
        metavar="COLUMN",
        help="the column of that table that names the groups (default: as in the fit)",
    )
    sample.add_argument("--labels", action="store_true", help="add each row's component or state")
    add_seed(sample)

    info = add_command(commands, "info", "applying.info", "describe a model or statistics")
    add_model(info)
    info.add_argument("--all", action="store_true", help="do not shorten large tables")
    add = info.add_argument
    add(
        "--errors",
        type=Input,
        nargs="+",
        metavar="DATA",
        help="add standard errors, given these training data",
    )
    add("--method", choices=METHODS, help="how to compute the standard errors (default: observed)")
    add_seed(info)
    add_reading(info)


def _add_steps(commands: Commands) -> None:
    accumulate = add_command(
        commands, "accumulate", "training.accumulate", "do the E-step on a part of the data"
    )
    add_model(accumulate)
    add_data(accumulate)
    add_model_output(accumulate)
    accumulate.add_argument(
        "--job",
        type=parse_job,
        metavar="I/N",
        help="act as job I of N, which reads files I, I+N, I+2N and so on",
    )
    update = add_command(commands, "update", "training.update", "add statistics, and do the M-step")
    add_model(update)
    update.add_argument("statistics", type=Input, nargs="+", help="files from 'accumulate'")
    add_model_output(update)
