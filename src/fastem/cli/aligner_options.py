"""The commands that learn from transcripts, align them and recognise speech."""

from .options import (
    Commands,
    Parser,
    add_channel,
    add_command,
    add_model_output,
    add_output,
    add_seed,
    add_settings,
    parse_count,
)
from .paths import Input, ModelOutput, Output


def add_aligner_commands(commands: Commands, kinds: Commands) -> None:
    """Add the commands, and to the `kinds` of model that `fit` takes, the aligner."""
    fit = add_command(kinds, "aligner", "aligning.fit", "train what align and decode need")
    _add_corpus(fit)
    add_model_output(fit)
    add = fit.add_argument
    add("--lexicon", type=Input, metavar="FILE", help="default: an HMM for each word")
    add("--criterion", choices=["ml", "mmi"], default="ml", help="mmi recognises better")
    add("-k", type=parse_count, help="Gaussians in all (default: to suit the data)")
    add("--sample-rate", type=parse_count, metavar="HZ", help="the highest to analyse audio at")
    add(
        "--checkpoint", type=ModelOutput, metavar="FILE", help="resume from it, and keep it current"
    )
    add_seed(fit)
    add_settings(fit)

    align = add_command(commands, "align", "aligning.align", "find when words and phones are said")
    decode = add_command(commands, "decode", "aligning.decode", "recognise speech")
    for parser in (align, decode):
        add = parser.add_argument
        add("model", type=Input, help="from 'fit aligner'")
        _add_corpus(parser)
        add("--lexicon", type=Input, metavar="FILE", help="further words, in the model's phones")
        add("--phones", type=Output, metavar="FILE", help="also write the phones, as CTM")
        add("--textgrids", metavar="FOLDER", help="also write a TextGrid for each recording")
        add("--overwrite", action="store_true", help="replace TextGrids that are there")
    add_output(align, "CTM (default: stdout); or by its suffix, a .TextGrid or a table")
    add_output(decode, "lines of a key and words (default: stdout); or .ctm, .TextGrid, a table")
    decode.add_argument("--lm", type=Input, metavar="FILE", help="ARPA (default: a word loop)")
    add_settings(decode)
    for parser in (fit, align):
        parser.add_argument(
            "--allow-unknown", action="store_true", help="model unknown words as speech in general"
        )


def _add_corpus(parser: Parser) -> None:
    parser.add_argument(
        "data",
        type=Input,
        nargs="+",
        help="Kaldi data directories; or audio files or folders, with .txt or .lab files beside",
    )
    add_channel(parser)
