"""Kaldi's monophone recipe, as its steps/train_mono.sh has it, with each stage's CPU time."""

import collections
import math
import os
import subprocess
from pathlib import Path

import scipy.io.wavfile

REALIGNED = {*range(1, 11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38}
SCALES = "--transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1"
LOG_HALF = math.log(2)  # the cost of a silence, and of none


class Monophones:
    """Three states for each phone and for silence, in a folder of Kaldi's files."""

    def __init__(self, folder, lexicon):
        self.folder = Path(folder)
        entries = [line.split() for line in Path(lexicon).read_text().splitlines()]
        self.phones = ["<eps>", "SIL", *sorted({p for _, *phones in entries for p in phones})]
        self.words = ["<eps>", *sorted({word for word, *_ in entries}), "#0", "<s>", "</s>"]
        self.write("words.txt", (f"{word} {i}" for i, word in enumerate(self.words)))
        self.write_topology()
        self.write_lexicon("L", entries, marks=False)
        self.write_lexicon("L_marked", entries, marks=True)

    def run(self, command):
        """Run a pipeline on one thread, and return its user and system time."""
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        before = os.times()
        job = subprocess.run(
            command, shell=True, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        if job.returncode:
            raise RuntimeError(f"{command} failed:\n{job.stderr[-1000:]}")
        return sum(os.times()[2:4]) - sum(before[2:4])

    def write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def read(self, name):
        return [line.split() for line in (self.folder / name).read_text().splitlines()]

    def write_topology(self):
        phones = " ".join(map(str, range(1, len(self.phones))))
        states = (
            f"<State> {s} <PdfClass> {s} <Transition> {s} 0.75 <Transition> {s + 1} 0.25 </State>"
            for s in range(3)
        )
        head = f"<Topology> <TopologyEntry> <ForPhones> {phones} </ForPhones>"
        self.write("topo", [head, *states, "<State> 3 </State> </TopologyEntry> </Topology>"])

    def write_lexicon(self, name, entries, marks):
        """State 1 is between words, and 2 before a silence. Marks tell homophones apart."""
        arcs = [f"0 1 0 0 {LOG_HALF}", f"0 2 0 0 {LOG_HALF}", "2 1 1 0"]
        seen, n_states, first_mark = collections.Counter(), 3, len(self.phones)
        for word, *phones in entries:
            seen[tuple(phones)] += 1
            labels = [*map(self.phones.index, phones), *[first_mark + seen[tuple(phones)]] * marks]
            state, output = 1, self.words.index(word)
            for label in labels[:-1]:
                arcs.append(f"{state} {n_states} {label} {output}")
                state, output, n_states = n_states, 0, n_states + 1
            arcs += [f"{state} {end} {labels[-1]} {output} {LOG_HALF}" for end in (1, 2)]
        arcs += [f"1 1 {first_mark} {self.words.index('#0')}"] * marks
        self.write("marks", range(first_mark, first_mark + max(seen.values()) + 1))
        self.write(f"{name}.txt", [*arcs, "1"])
        self.run(f"fstcompile {name}.txt | fstarcsort --sort_type=olabel > {name}.fst")

    def add_data(self, name, keys, audio, transcripts, speakers):
        """Write a set's transcripts, and its MFCCs less each speaker's mean, with deltas."""
        by_speaker = collections.defaultdict(list)
        for key, (samples, rate), speaker in zip(keys, audio, speakers, strict=True):
            scipy.io.wavfile.write(self.folder / f"{key}.wav", rate, samples)
            by_speaker[speaker].append(key)
        numbered = (" ".join(str(self.words.index(w)) for w in t.split()) for t in transcripts)
        self.write(f"{name}.text", map("{} {}".format, keys, numbered))
        self.write("wav.scp", (f"{key} {key}.wav" for key in keys))
        self.write("utt2spk", map("{} {}".format, keys, speakers))
        self.write("spk2utt", (" ".join([speaker, *own]) for speaker, own in by_speaker.items()))
        return self.run(
            f"compute-mfcc-feats --sample-frequency={rate} --use-energy=false --dither=0 "
            "--snip-edges=false scp:wav.scp ark:raw && "
            "compute-cmvn-stats --spk2utt=ark:spk2utt ark:raw ark:means && "
            "apply-cmvn --utt2spk=ark:utt2spk ark:means ark:raw ark:- | "
            f"add-deltas ark:- ark:{name}.feats"
        )

    def train(self, name, n_gaussians=1000):
        feats, size = f"ark:{name}.feats", 3 * (len(self.phones) - 1)
        step = (n_gaussians - size) // 30
        seconds = self.run(
            f"subset-feats --n=10 {feats} ark:few && "
            "gmm-init-mono --train-feats=ark:few topo 39 model tree && "
            f"compile-train-graphs tree model L.fst ark:{name}.text ark:graphs && "
            f"align-equal-compiled ark:graphs {feats} ark:ali"
        )
        for iteration in range(40):
            if iteration in REALIGNED:
                seconds += self._align(name, 6 if iteration == 1 else 10)
            seconds += self.run(
                f"gmm-acc-stats-ali model {feats} ark:ali sums && "
                f"gmm-est --min-gaussian-occupancy={10 if iteration else 3} --mix-up={size} "
                "--power=0.25 model sums model"
            )
            size += step * (1 <= iteration <= 30)
        return seconds

    def _align(self, name, beam):
        return self.run(
            f"gmm-align-compiled {SCALES} --beam={beam} --retry-beam={4 * beam} "
            f"model ark:graphs ark:{name}.feats ark:ali"
        )

    def align(self, name):
        """Return the time from transcripts to the states of each frame."""
        graphs = self.run(f"compile-train-graphs tree model L.fst ark:{name}.text ark:graphs")
        return graphs + self._align(name, 10)

    def decode(self, name, arpa):
        """Return the time from an ARPA file to the best paths, and their words by key."""
        seconds = self.run(
            f"arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt '{arpa}' G.fst && "
            "compile-graph --read-disambig-syms=marks --transition-scale=1.0 "
            "--self-loop-scale=0.1 tree model L_marked.fst G.fst HCLG.fst && "
            f"gmm-decode-faster --beam=16 --acoustic-scale={1 / 12} model HCLG.fst "
            f"ark:{name}.feats ark,t:best"
        )
        best = {key: [self.words[int(i)] for i in words] for key, *words in self.read("best")}
        return seconds, best
