"""The commands that learn from transcripts, align them and recognise speech."""

from .options import (
    Commands,
    Parser,
    add_channel,
    add_checkpoint,
    add_command,
    add_model_output,
    add_output,
    add_seed,
    add_settings,
    parse_count,
)
from .paths import Input, Output


def add_aligner_commands(commands: Commands, kinds: Commands) -> None:
    """Add `align` and `decode` to `commands`, and the aligner to the `kinds` of `fit`."""
    fit = add_command(
        kinds, "aligner", "aligning.fit", "train an acoustic model for align and decode"
    )
    _add_corpus(fit)
    add_model_output(fit)
    add = fit.add_argument
    add(
        "--lexicon",
        type=Input,
        metavar="FILE",
        help="a pronouncing dictionary (default: none, and each word gets its own HMM)",
    )
    add(
        "--criterion",
        choices=["ml", "mmi"],
        default="ml",
        help="maximum likelihood (the default), or also maximum mutual information, which is "
        "slower but makes fewer recognition errors",
    )
    add(
        "-k",
        type=parse_count,
        help="the total number of Gaussians (default: set by the amount of data)",
    )
    add(
        "--sample-rate",
        type=parse_count,
        metavar="HZ",
        help="the highest rate at which to analyse audio",
    )
    add_checkpoint(fit)
    add_seed(fit)
    add_settings(fit)

    align = add_command(commands, "align", "aligning.align", "find when words and phones are said")
    decode = add_command(commands, "decode", "aligning.decode", "recognise speech")
    for parser in (align, decode):
        add = parser.add_argument
        add("model", type=Input, help="a model from 'fit aligner'")
        _add_corpus(parser)
        add(
            "--lexicon",
            type=Input,
            metavar="FILE",
            help="more words, written in the model's phones",
        )
        add("--phones", type=Output, metavar="FILE", help="also write the phones, as CTM")
        add("--textgrids", metavar="FOLDER", help="also write a TextGrid for each recording")
        add("--overwrite", action="store_true", help="replace existing TextGrids")
    add_output(align, "a .ctm, .TextGrid or table file (default: CTM on stdout)")
    add_output(
        decode,
        "a text, .ctm, .TextGrid or table file (default: each utterance's name and words on "
        "stdout)",
    )
    decode.add_argument(
        "--lm",
        type=Input,
        metavar="FILE",
        help="a bigram language model in ARPA format (default: any word may follow any other)",
    )
    add_settings(decode)
    for parser in (fit, align):
        parser.add_argument(
            "--allow-unknown",
            action="store_true",
            help="match words that are not in the lexicon with a general model of speech",
        )


def _add_corpus(parser: Parser) -> None:
    parser.add_argument(
        "data",
        type=Input,
        nargs="+",
        help="Kaldi data directories, or audio files or folders of them; a file's transcript is "
        "the .txt or .lab file of the same name",
    )
    add_channel(parser)
