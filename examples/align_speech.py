"""Train an aligner on transcribed recordings, and measure how long each vowel lasts.

    python examples/align_speech.py path/to/speakers lexicon.txt

The path is a folder that holds a folder for each speaker. In those, each wav file has its
transcript in a txt file of the same name. This writes phones.csv and align_speech.png.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import scipy.stats

import fastem

VOWELS = list("AEIOU")  # the first letters of the vowels' names in ARPAbet


def phone_table(files, alignments):
    """Return a row for each phone, except in recordings whose transcript seems to be wrong."""
    rows = [
        (file.parent.name, file.stem, *phone)
        for file, alignment in zip(files, alignments, strict=True)
        if alignment.problem is None
        for phone in alignment.phones
    ]
    table = pd.DataFrame(rows, columns=["speaker", "recording", "start", "end", "phone"])
    return table.assign(ms=1000 * (table.end - table.start))


def vowel_durations(phones):
    """Return means and 95% margins over speakers, since one speaker's vowels are alike."""
    vowels = phones[phones.phone.str[0].isin(VOWELS)]
    by_speaker = vowels.groupby(["phone", "speaker"]).ms.mean()
    table = by_speaker.groupby("phone").agg(speakers="size", ms="mean", error="sem")
    table["margin"] = scipy.stats.t.ppf(0.975, table.speakers - 1) * table.error
    return table.sort_values("ms")


def draw(file, alignment, durations):
    figure, (top, bottom) = plt.subplots(2, figsize=(9, 4.6), layout="constrained")
    samples, sample_rate = fastem.io.read_audio(file)
    words = [(word.start, word.end) for word in alignment.words]
    fastem.plot.speech(words, samples, sample_rate, ax=top).get_legend().remove()
    style = {"ha": "center", "parse_math": False, "transform": top.get_xaxis_transform()}
    for start, end, text in alignment.words:
        top.text((start + end) / 2, 1.03, text, **style)
        top.axvline(start, color="0.2", linewidth=0.8)
    for start, end, text in alignment.phones:
        top.text((start + end) / 2, 0.03, text, size=7, **style)
        top.axvline(start, color="0.6", linewidth=0.5, zorder=0)
    top.margins(y=0.2)
    bottom.errorbar(durations.index, durations.ms, durations.margin, fmt="o")
    bottom.set(xlabel="vowel", ylabel="duration (ms),\nwith 95% interval", ylim=0)
    figure.savefig("align_speech.png", dpi=80)


def main(folder, lexicon):
    files = sorted(Path(folder).glob("*/*.wav"))
    transcripts = [file.with_suffix(".txt").read_text("utf-8") for file in files]
    speakers = [file.parent.name for file in files]

    model = fastem.speech.AcousticModel(lexicon, random_state=0)
    model.fit(files, transcripts, speakers=speakers)
    alignments = model.align(files, transcripts, speakers=speakers)

    phones = phone_table(files, alignments)
    phones.round(2).to_csv("phones.csv", index=False)
    n_doubtful = sum(alignment.problem is not None for alignment in alignments)
    print(f"{len(files)} recordings, {n_doubtful} left out as doubtful, {len(phones)} phones")
    durations = vowel_durations(phones)
    print(durations.round(1))

    # A recording of about 15 phones has room for their names.
    shown = min(range(len(files)), key=lambda i: abs(len(alignments[i].phones) - 15))
    draw(files[shown], alignments[shown], durations)
    return durations


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
