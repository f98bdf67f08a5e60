"""The commands that detect speech and recognise speakers."""

from typing import Any

from .options import (
    Commands,
    add_channel,
    add_command,
    add_data,
    add_model_output,
    add_output,
    add_reading,
    add_seed,
    add_settings,
    parse_count,
)
from .paths import Input

METHODS = ("gmm-ubm", "ivector", "plda")


def add_speaker_commands(commands: Commands, kinds: Commands) -> None:
    """Add the speaker commands to `commands`, and the verifier to the `kinds` of `fit`."""
    _add_verifier(kinds)
    _add_verification(commands)
    _add_segmentation(commands)


def _add_verifier(kinds: Commands) -> None:
    verifier = add_command(
        kinds, "verifier", "verifying.fit", "train a speaker model for verify and diarize"
    )
    add_data(verifier)
    add_model_output(verifier)
    add = verifier.add_argument
    add(
        "--method",
        choices=METHODS,
        default="gmm-ubm",
        help="gmm-ubm (the default) and ivector take audio or features; plda takes embeddings",
    )
    add(
        "-k",
        type=parse_count,
        help="the number of Gaussians in the background model (default: set by the amount of data)",
    )
    add(
        "--rank",
        type=parse_count,
        metavar="N",
        help="the size of an i-vector (default: set by the amount of data)",
    )
    add(
        "--cohort",
        type=Input,
        nargs="+",
        default=[],
        metavar="FILE",
        help="other speakers' utterances, for normalising the scores (adaptive s-norm)",
    )
    add_seed(verifier)
    add_settings(verifier)


def _add_verification(commands: Commands) -> None:
    verify = add_command(
        commands, "verify", "verifying.verify", "score speaker verification trials"
    )
    calibrate = add_command(
        commands, "calibrate", "verifying.calibrate", "make a verifier give log-likelihood ratios"
    )
    for parser in (verify, calibrate):
        add = parser.add_argument
        add("model", type=Input, help="from 'fit verifier' or 'fit plda', or Kaldi's PLDA")
        files: dict[str, Any] = {"type": Input, "nargs": "+", "metavar": "FILE"}
        add(
            "--enrol",
            "--enroll",
            **files,
            required=True,
            help="the known speakers' audio, features or embeddings",
        )
        add("--test", **files, help="the utterances to test (default: the --enrol files)")
        add(
            "--trials",
            type=Input,
            metavar="FILE",
            required=parser is calibrate,
            help="the pairs to score, as lines of 'enrol test [target|nontarget]'",
        )
        add(
            "--spk2utt",
            type=Input,
            metavar="FILE",
            help="lists the enrolment utterances of each speaker",
        )
        add_reading(parser)
    verify.add_argument(
        "--num-utts",
        type=Input,
        metavar="FILE",
        help="how many utterances each enrolment vector is the mean of",
    )
    add_output(verify, "lines of 'enrol test score' (default: stdout), or a table by its suffix")
    add_model_output(calibrate)


def _add_segmentation(commands: Commands) -> None:
    detect = add_command(
        commands, "detect-speech", "segmenting.detect_speech", "find speech in audio"
    )
    detect.add_argument("audio", type=Input, nargs="+", help="files, folders or a wav.scp")
    detect.add_argument(
        "--threshold",
        type=float,
        default=0.5,
        metavar="P",
        help="a lower threshold finds more speech (default: 0.5)",
    )
    add_channel(detect)
    add_settings(detect)
    add_output(detect, "a table (default: CSV on stdout), .rttm, or Kaldi's 'segments'")

    diarize = add_command(commands, "diarize", "segmenting.diarize", "find who spoke when")
    add = diarize.add_argument
    add(
        "data",
        type=Input,
        nargs="+",
        metavar="FILE",
        help="audio or embeddings, optionally preceded by a model: an i-vector verifier or a PLDA",
    )
    add_reading(diarize)
    add(
        "--segments",
        type=Input,
        metavar="FILE",
        help="a Kaldi segments file with the times of the speech, or of each embedding",
    )
    add("--plda", type=Input, metavar="FILE", help="the PLDA, if the model is from 'fit ivector'")
    add(
        "--speakers",
        type=parse_count,
        metavar="N",
        help="the number of speakers (default: estimated)",
    )
    add("--min-speakers", type=parse_count, metavar="N", help="a lower limit on the estimate")
    add("--max-speakers", type=parse_count, metavar="N", help="an upper limit on the estimate")
    add_settings(diarize)
    add_output(diarize, "RTTM (default: stdout), or a table by its suffix")
