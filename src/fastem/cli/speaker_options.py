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
    """Add the commands, and to the `kinds` of model that `fit` takes, the verifier."""
    _add_verifier(kinds)
    _add_verification(commands)
    _add_segmentation(commands)


def _add_verifier(kinds: Commands) -> None:
    verifier = add_command(kinds, "verifier", "verifying.fit", "train what verify and diarize need")
    add_data(verifier)
    add_model_output(verifier)
    add = verifier.add_argument
    add("--method", choices=METHODS, default="gmm-ubm", help="plda is for your own embeddings")
    add("-k", type=parse_count, help="the UBM's components (default: to suit the data)")
    add(
        "--rank", type=parse_count, metavar="N", help="of the i-vectors (default: to suit the data)"
    )
    add("--cohort", type=Input, nargs="+", default=[], metavar="FILE", help="for adaptive s-norm")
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
        add_reading(parser)
    verify.add_argument("--num-utts", type=Input, metavar="FILE", help="behind each mean vector")
    add_output(verify, "lines of 'enrol test score' (default: stdout), or a table by its suffix")
    add_model_output(calibrate)


def _add_segmentation(commands: Commands) -> None:
    detect = add_command(
        commands, "detect-speech", "segmenting.detect_speech", "find speech in audio"
    )
    detect.add_argument("audio", type=Input, nargs="+", help="files, folders or a wav.scp")
    detect.add_argument(
        "--threshold", type=float, default=0.5, metavar="P", help="less finds more (default: 0.5)"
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
        help="audio or embeddings; before them, any model: an i-vector verifier, or a PLDA",
    )
    add_reading(diarize)
    add("--segments", type=Input, metavar="FILE", help="of the speech, or of each embedding")
    add("--plda", type=Input, metavar="FILE", help="if the model is from 'fit ivector'")
    for name in ("--speakers", "--min-speakers", "--max-speakers"):
        add(name, type=parse_count, metavar="N", help="default: the evidence decides")
    add_settings(diarize)
    add_output(diarize, "RTTM (default: stdout), or a table by its suffix")
