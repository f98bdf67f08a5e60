"""Improving a mixture or an ergodic HMM on one sample, by exchanges.

An exchange moves a component of little use to where the model fits badly: it splits one and
removes another, as in split-and-merge EM. A move's *price* is an estimate of the log-likelihood
that it gains or loses. A *long shot* is a move that is tried although its price promises no gain.
"""

from collections.abc import Iterator

import numpy as np

from .._core.blas import serial_blas
from ..data import Dataset, read_frames
from ..em.loop import Run
from ..emissions import Gaussian
from ..emissions.clustering import Clusterer
from ..inference.model import LatentModel
from .climbing import BRIEF, FAILED, HOPE, ROUNDS, Runner, merit
from .contrasts import discriminant_axes, lumpy_axes
from .crossings import crossings, sides
from .effort import BUDGET, fewest_rows, pricing_work
from .moves import best_splits, clumps, exchanges, moved
from .partitions import fit_partition, probability_tables
from .prices import FEW_ROWS, Pricer, Removal, Split
from .reheating import reheated
from .resizing import Resizer

# These were chosen on the first hundred problems of benchmarks/truth.py.
MOST_FAILURES = 3  # failed long shots of each kind
MOVE_SHARE = 6  # the first long shot splits one in this many components
MOSTLY_UNSEEN = 0.5  # the value of `noise` for a sample that holds half of the data
THOROUGH_PRICINGS = 8
NEARLY_ALL = 0.8  # a fraction of the components
SPARE = 3  # the most that a component may gain by fitting noise, in nats per parameter


def can_move(run: Run) -> bool:
    """Return False if components have so few rows that any move would lead to another collapse."""
    K, model = run.model.n_components, run.model
    is_starved = (len(run.data) / K) ** 2 < 2 * model.n_parameters / K  # fewer rows than columns
    return K > 1 and not (is_starved and model.collapse_penalty(run.statistics) > len(run.data))


def _promise(pairs: list[tuple[Split, Removal]]) -> float:
    return sum(split.gain - max(removal.loss, 0) for split, removal in pairs)


class Exchanger(Resizer):
    """Makes exchanges on one sample.

    Attributes
    ----------
    clear : set of Run
        The runs in which removing any component loses far more than any split gains. They get no
        long shots.
    exhausted : set of Run
        The runs in which no split gains more than it might on noise, and either every component
        is needed, or only more of the data could show a better optimum. They get long shots only
        if `is_deep`.
    crossing_work : float
        The work left for swaps between regressions.
    is_deep : bool
        Whether to price moves thoroughly before giving up. This is done only on the last sample.
    may_grow : bool
        Whether a larger sample will follow if the prices point to a better optimum.
    is_suspect : bool
        Whether the last prices pointed to a better optimum.
    has_spare : bool
        Whether they showed a component that gains no more than it might on noise.
    is_too_small : bool
        Whether they showed that nearly all components fit badly.
    """

    def __init__(
        self, data: Dataset, excess: np.ndarray, rng: np.random.Generator, budget: float = BUDGET
    ) -> None:
        super().__init__(data, excess, rng, budget)
        self.is_suspect = self.has_spare = self.is_too_small = False
        self.is_deep, self.may_grow = not self.noise, False
        self.clear: set[Run] = set()
        self.exhausted: set[Run] = set()
        self._diagnoses: dict[Run, tuple[bool, bool, bool]] = {}
        self.crossing_work, self._may_restart = BUDGET, True

    def recall(self, run: Run) -> None:
        """Let `is_suspect`, `has_spare` and `is_too_small` describe this run, if it was priced."""
        if diagnosis := self._diagnoses.get(run):
            self.is_suspect, self.has_spare, self.is_too_small = diagnosis

    def is_known(self, run: Run) -> bool:
        """Return whether exchanges from this optimum have been explored already."""
        return False

    @serial_blas  # idle BLAS threads would spin, and take cores from the next pass
    def improved(self, run: Run, rival: Run | None = None) -> Run:
        """Make exchanges while they pay. Only a run that leads its rival gets to try long shots."""
        best, record, n_in_vain = run, run.history[-1], 0
        while can_move(run) and not self.is_known(run):
            try:
                better, promise = self._exchanged(run, rival, max(record, run.history[-1]))
            except FAILED:
                better = None
            if better is None:
                break
            record, run = max(record, run.history[-1]), self.advance(better, None, BRIEF)
            # Once the budget is spent, a gain must exceed that of a component fitted to noise.
            chance = run.model.n_parameters / run.model.n_components / 2 * self.data.nat
            least = self.margin(run.model) + chance * (self.work_left < 0)
            n_in_vain = 0 if merit(run) > merit(best) + least else n_in_vain + 1
            best = max(run, best, key=merit)
            if n_in_vain == MOST_FAILURES:  # moves that end in a collapse can go round in a circle
                break
            is_doubtful = promise < self._doubt(run.model)
            if is_doubtful and self.noise > MOSTLY_UNSEEN and self.work_left < 0:
                break  # the remaining gains are too small to see in this sample
        return self.advance(best, rival)

    def relaxed(self, run: Run) -> Run:
        """Reheat a run on all the data, if it is slow or has a component that may fit noise."""
        is_slow = len(run.history) >= ROUNDS[-1]
        if self.noise or not can_move(run) or not (is_slow or self.has_spare):
            return run
        return reheated(run, Runner(self.data, budget=self._allowance(run)))

    def _exchanged(self, run: Run, rival: Run | None, record: float) -> tuple[Run | None, float]:
        """Return a better run, trying cheap moves first, and the best exchange's estimated gain."""
        pricer = self._pricer(run)
        splits, removals = pricer.splits(self.ways), self._removals(run, pricer)
        safe_loss = HOPE * max(splits[0].gain if splits else 0, pricer.chance)
        if removals[0].loss > safe_loss and probability_tables(run.model.emission):
            # Halves of a cluster that each have their own symbols are dear to delete, but cheap to
            # merge.
            removals = self._removals(run, pricer, 0, True)
        least_loss = removals[0].loss
        self._diagnose(run.model, splits, least_loss)
        self._diagnoses[run] = self.is_suspect, self.has_spare, self.is_too_small
        better = self._promising(run, splits, removals, record) or self._crossed(run, rival)
        is_clear = not splits or (least_loss > safe_loss and not self.is_suspect)
        # A missed cluster leaves a component to spare, so without one there is none to look for.
        is_needed = len(self.data) > FEW_ROWS * run.model.n_parameters and not self.has_spare
        is_faint = self.noise > MOSTLY_UNSEEN and not is_clear  # long shots would fit the noise
        fits_well = not splits or splits[0].gain < pricer.chance
        is_exhausted = fits_well and (is_needed or is_faint) and not self.is_deep
        self.clear.update([run] if is_clear else [])
        self.exhausted.update([run] if is_exhausted else [])
        # In too small a model, long shots would go on gaining a little, at a great cost.
        is_costly = self.is_too_small and self.work_left < self._allowance(run)
        is_over = better or is_clear or is_exhausted or is_costly
        if not is_over and (not rival or merit(self.advance(run, rival)) > merit(rival)):
            better, splits = self._persevered(run, pricer, splits, removals, record)
        return better, splits[0].gain - least_loss if splits else 0

    def _persevered(
        self, run: Run, pricer: Pricer, splits: list[Split], removals: list[Removal], record: float
    ) -> tuple[Run | None, list[Split]]:
        """Return a better run from thorough prices or long shots, and the latest splits."""
        if is_thorough := self.is_deep and not (self.may_grow and self.is_suspect):
            self.work_left -= pricing_work(run.model, self.data)
            splits = pricer.splits(self.ways, True) or splits
            removals = self._removals(run, pricer, 0, True)
            if better := self._promising(run, splits, removals, record):
                return better, splits
        shots = self._long_shots(run, splits, removals, pricer if is_thorough else None)
        trials = (Run(model, self.data) for model in shots)
        return next((trial for trial in trials if self.beats(trial, run)), None), splits

    def _crossed(self, run: Run, rival: Run | None) -> Run | None:
        """Return a better run in which two regressions have swapped some rows.

        Prices miss these gains even when the optimum looks clear, so swaps have their own budget.
        """
        masks = sides(run.model.emission, self.data.values())
        if not len(masks) or (rival and merit(self.advance(run, rival)) <= merit(rival)):
            return None
        judge = Runner(self.data, self.noise, self.crossing_work)
        models = crossings(run.model, self.data, masks)
        while judge.work_left > 0 and (model := next(models, None)):
            judge.spend(model, BRIEF[0])  # for fitting the partition
            is_better = judge.beats(trial := Run(model, self.data), run, BRIEF[:1])
            self.crossing_work = judge.work_left
            if is_better:
                return trial
        return None

    def proposal(self, model: LatentModel, least_gain: float) -> LatentModel | None:
        """Return the model after the exchanges that promise a gain, if that is enough in all.

        Only the moved components are fitted to the sample.
        """
        run = Run(model, self.data)
        run.step()
        run.model = model
        pricer = self._pricer(run)
        pairs = exchanges(pricer.splits(self.ways), pricer.removals(), 0)
        if _promise(pairs) < least_gain:
            return None
        return moved(model, run.statistics, *zip(*pairs, strict=True))

    def _diagnose(self, model: LatentModel, splits: list[Split], least_loss: float) -> None:
        """Note whether prices point to a better optimum, and whether the model is too small.

        A better optimum is likely if some component gains no more than it might on noise, or if
        only a few fit badly. If nearly all fit badly, the model has too few components, and no
        optimum is much better than another.
        """
        K, best = model.n_components, best_splits(splits)
        chance = SPARE * (1 + self.noise) * model.n_parameters / K + np.log(len(self.data))
        chance *= self.data.nat
        gains, few = np.array([split.gain for split in best]), max(2, K // (2 * MOVE_SHARE))
        n_misfits = int(np.sum(gains > max(chance / SPARE, least_loss / HOPE)))
        self.has_spare = bool(least_loss < chance)
        self.is_suspect = self.has_spare or 0 < n_misfits <= few
        # Among many components a redundant one can go unnoticed, as the price of removing it
        # ignores how its neighbours would adjust.
        self.is_suspect |= K > 2 * few and 0 < int(np.sum(gains > 2 * chance)) <= few
        n_misfits = max(n_misfits, int(np.sum(gains > chance)))
        self.is_too_small = not self.is_suspect and n_misfits >= NEARLY_ALL * len(best)

    def _promising(
        self, run: Run, splits: list[Split], removals: list[Removal], record: float
    ) -> Run | None:
        """Try all the exchanges that promise a gain, then the better half of them, and so on."""
        # Once the budget is spent, a move must be sure to pay. Until then, one that was priced on
        # a small share of the data gets the benefit of the doubt.
        doubt = self._doubt(run.model)
        doubt = doubt if self.work_left < 0 else -doubt * (self.noise > MOSTLY_UNSEEN)
        pairs = exchanges(splits, removals, self.margin(run.model) + doubt)
        while pairs:
            model = moved(run.model, run.statistics, *zip(*pairs, strict=True))
            trial = self.advance(Run(model, self.data), None, BRIEF[:1])
            # Accept a gain even if a component collapsed, as the next exchange will remove that
            # one.
            if trial.history[-1] - record > _promise(pairs) / 2 > 0 or self.beats(trial, run):
                return trial
            pairs = pairs[: len(pairs) // 2]
        return None

    def _allowance(self, run: Run) -> float:
        """Return the work that long shots may take after a thorough pricing."""
        return THOROUGH_PRICINGS * pricing_work(run.model, self.data)

    def _doubt(self, model: LatentModel) -> float:
        """Return the likely error of a price."""
        n_parameters = model.n_parameters / model.n_components
        return n_parameters**0.5 * self.data.nat + SPARE * n_parameters * self.noise

    def _long_shots(
        self, run: Run, splits: list[Split], removals: list[Removal], pricer: Pricer | None
    ) -> Iterator[LatentModel]:
        """Yield moves that pay only if the neighbours adjust, which prices leave out."""
        K, seen = run.model.n_components, max(0, 1 - self.noise / MOSTLY_UNSEEN)
        # Allow more work for more components, as there are more places where a fit can go wrong.
        reserve = -self.budget * seen * (K // MOVE_SHARE) / MOST_FAILURES
        if pricer:
            yield from self._regrown(run, pricer, splits)
            if self._may_restart:
                yield from self._restarts(run)
                self._may_restart = False  # they all lost, and would lose by more after other moves
            yield from self._insertions(run, pricer, removals[0])
            allowance = seen * self._allowance(run)
            allowance = allowance if self.is_suspect else min(allowance, BUDGET)
            reserve = min(reserve, self.work_left - allowance)
        cheapest = list({frozenset((r.gone, r.heir)): r for r in removals[::-1]}.values())
        cheapest.sort(key=lambda removal: removal.loss)
        for removal in cheapest[: min(K - 1, MOST_FAILURES)]:
            if self.work_left > reserve and (pairs := exchanges(splits, [removal], -np.inf)):
                yield moved(run.model, run.statistics, *zip(*pairs, strict=True))

        count = 1 + K // MOVE_SHARE
        for _ in range(min(K, MOST_FAILURES)):
            if not (chosen := best_splits(splits)[:count]) or self.work_left <= reserve:
                return
            splits = [split for split in splits if not any(split is c for c in chosen)]
            yield from self._grown_and_pruned(run, chosen)
            count = (count + 1) // 2

    def _restarts(self, run: Run) -> Iterator[LatentModel]:
        """Yield starts by k-means in coordinates that leave out the noise."""
        assert self._view is not None
        model, rows = run.model, self.data.unordered()
        labels = model.choices(self.data)
        telling = discriminant_axes(self._view, labels)
        if telling is not None and len(rows) < FEW_ROWS * model.n_parameters:
            labels = self._as_spheres(
                read_frames(telling, sample_weight=rows.weights), labels, model.n_components
            )
            yield fit_partition(model.emission, self.data, labels, model.n_components)
        for axes in telling, lumpy_axes(self._view, self.rng):
            if axes is not None:
                labels = Clusterer(axes, rows.weights, True).run(model.n_components, self.rng)[0]
                yield fit_partition(model.emission, self.data, labels, model.n_components)

    def _as_spheres(self, rows: Dataset, labels: np.ndarray, size: int) -> np.ndarray:
        """Return a partition, as improved by exchanges among spherical Gaussians.

        With few rows per parameter, any split gains as much from noise as a good one does from the
        clusters. A model with fewer parameters can tell them apart.
        """
        spheres = Gaussian("spherical").prepare(rows, size)
        simple = Exchanger(rows, np.zeros(len(rows)), self.rng, 0)
        simple.is_deep = False
        run = simple.advance(Run(fit_partition(spheres, rows, labels, size), rows))
        return simple.improved(run).model.choices(rows)

    def _regrown(self, run: Run, pricer: Pricer, splits: list[Split]) -> Iterator[LatentModel]:
        """Yield models in which components that overlap were merged, and the best splits made.

        This helps when one cluster is in several pieces, as merging any two of them seems costly.
        """
        K, gains = run.model.n_components, [split.gain for split in best_splits(splits)]
        before, found = self._score(run), []
        for removals in pricer.mergers(clumps(pricer.overlaps, K // 2)):
            loss = before - self._score(run, removals)
            # Where a component fits badly, its halves may gain more by splitting than it does.
            if loss < sum(gains[: len(removals)]) or gains[0] > SPARE * pricer.chance:
                found.append((loss / len(removals), removals))
        for _, removals in sorted(found, key=lambda pair: pair[0])[:MOST_FAILURES]:
            merged = moved(run.model, run.statistics, (), removals)
            yield self.grown(self.grown(merged, K - len(removals) // 2), K)

    def _insertions(self, run: Run, pricer: Pricer, removal: Removal) -> Iterator[LatentModel]:
        """Yield models in which a component has moved to the rows that are explained worst.

        A faint cluster may lie between several components, so that no split finds it.
        """
        K, owners, emission = run.model.n_components, pricer.owners, run.model.emission
        usual = np.bincount(owners, pricer.surprise, K) / np.maximum(
            np.bincount(owners, None, K), 1
        )
        worst = np.argsort(usual[owners] - pricer.surprise)
        for size in fewest_rows(emission, self.data) * np.array([1, 5]):
            labels = np.where(owners == removal.gone, removal.heir, owners)
            labels[worst[: min(size, len(worst) // K)]] = removal.gone
            yield fit_partition(emission, self.data, labels, K)
