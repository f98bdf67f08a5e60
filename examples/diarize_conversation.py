"""Find who spoke when in a recording, and for how long each person spoke.

    python examples/diarize_conversation.py talk.wav [--speakers N] [--reference truth.rttm]

It writes turns.rttm and diarize_conversation.png. With a reference, in which the recording is
named as its file is, it also reports the diarization error rate.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fastem
from fastem.speech import detect_speech, diarization_error_rate, diarize_audio


def speaker_table(turns):
    table = pd.DataFrame(turns, columns=["start", "end", "speaker"])
    seconds = (table.end - table.start).groupby(table.speaker)
    table = seconds.agg(turns="size", seconds="sum", longest="max")
    return table.assign(percent=100 * table.seconds / table.seconds.sum())


def draw(samples, sample_rate, speech, turns):
    figure, (top, bottom) = plt.subplots(
        2, sharex=True, figsize=(9, 4), height_ratios=[1, 2], layout="constrained"
    )
    fastem.plot.speakers(turns, ax=bottom)
    fastem.plot.speech(speech, samples, sample_rate, ax=top)
    top.label_outer()
    figure.savefig("diarize_conversation.png", dpi=80)


def main(path, reference=None, speakers=None):
    name = "_".join(Path(path).stem.split())  # RTTM allows no spaces
    samples, sample_rate = fastem.io.read_audio(path)
    speech = detect_speech(samples, sample_rate)
    found = diarize_audio(samples, sample_rate, segments=speech.segments, n_speakers=speakers)
    fastem.io.write_rttm("turns.rttm", {name: found})
    table = speaker_table(found)
    print(table.round(1))

    turns = {"found": found}
    if reference:
        turns["reference"] = fastem.io.read_rttm(reference)[name]
        print(diarization_error_rate(turns["reference"], found, collar=0.25))
    draw(samples, sample_rate, speech, turns)
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("path")
    parser.add_argument("--reference")
    parser.add_argument("--speakers", type=int)
    main(**vars(parser.parse_args()))
