"""Tables, audio, features, and the files of Kaldi, HTK, pyannote and speaker evaluations."""

from ..docstrings import expand_references
from .alignments import write_ctm, write_textgrid
from .arpa import Bigram, read_arpa
from .audio import AudioChannel, read_audio
from .data_directory import DataDirectory, read_data_directory
from .features import mfcc
from .htk import HTKFeatures, read_htk
from .kaldi_archives import read_archive, read_wav_scp, write_archive
from .kaldi_lists import Segment, read_segments, read_spk2utt, read_transcripts, read_utt2spk
from .kaldi_models import read_array, read_extractor, read_gmm, read_plda, write_gmm, write_plda
from .lexicons import read_lexicon
from .pyannote import write_pyannote_plda
from .rttm import Region, Turn, read_rttm, read_uem, write_rttm
from .tables import Table, read_table
from .trials import Trials, read_scores, read_trials, write_scores

__all__ = [
    "AudioChannel",
    "Bigram",
    "DataDirectory",
    "HTKFeatures",
    "Region",
    "Segment",
    "Table",
    "Trials",
    "Turn",
    "mfcc",
    "read_archive",
    "read_arpa",
    "read_array",
    "read_audio",
    "read_data_directory",
    "read_extractor",
    "read_gmm",
    "read_htk",
    "read_lexicon",
    "read_plda",
    "read_rttm",
    "read_scores",
    "read_segments",
    "read_spk2utt",
    "read_table",
    "read_transcripts",
    "read_trials",
    "read_uem",
    "read_utt2spk",
    "read_wav_scp",
    "write_archive",
    "write_ctm",
    "write_gmm",
    "write_plda",
    "write_pyannote_plda",
    "write_rttm",
    "write_scores",
    "write_textgrid",
]
expand_references(__name__)
