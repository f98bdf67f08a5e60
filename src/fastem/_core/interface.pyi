"""The type of the module that `kernels` returns. The .pxi files say what each kernel does."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray
Index: TypeAlias = SupportsIndex

class Kernels:
    # Emissions
    class Emission:
        n_components: int
        n_features: int
        n_totals: int
        cost: float
        allows_gaps: bool
        scores_ranges: bool

    class Given(Emission):
        def __init__(self, n_components: Index) -> None: ...

    class Gaussian(Emission):
        def keep_exact(
            self, components: Array, means: Array, rows: Array, is_exact: Array, constants: Array
        ) -> None: ...

    class DiagonalGaussian(Gaussian):
        def __init__(self, means: Array, variances: Array, allows_gaps: bool) -> None: ...

    class FullGaussian(Gaussian):
        def __init__(self, means: Array, whitening: Array, allows_gaps: bool) -> None: ...

    class LowRankGaussian(Emission):
        def __init__(
            self,
            means: Array,
            noise_variances: Array,
            loadings: Array,
            priors: Array,
            log_dets: Array,
            signals: Array,
            allows_gaps: bool,
        ) -> None: ...

    class StudentT(Emission):
        def __init__(
            self, gaussian: Kernels.Gaussian, dofs: Array, heights: Array, log_offsets: Array
        ) -> None: ...

    class IndependentT(Emission):
        def __init__(self, means: Array, scales: Array, powers: Array, heights: Array) -> None: ...

    class Family(IntEnum):
        POISSON = 0
        MULTINOMIAL = 1
        BERNOULLI = 2
        GAMMA = 3

    class Linear(Emission):
        def __init__(
            self, family: Kernels.Family, coefficients: Array, n_features: Index, allows_gaps: bool
        ) -> None: ...

    class Operation(IntEnum):
        CELL = 0
        BESIDE = 1
        CONSTANT = 2
        PREDICTOR = 3
        ADD = 4
        SUBTRACT = 5
        MULTIPLY = 6
        DIVIDE = 7
        SCALE = 8
        MAXIMUM = 9
        MINIMUM = 10
        LESS = 11
        EQUAL = 12
        WHERE = 13
        ABSOLUTE = 14
        SQRT = 15
        EXP = 16
        LOG = 17
        LOG1P = 18
        SIN = 19
        LOG_GAMMA = 20
        RISING_LOG = 21
        RISING_INVERSE = 22
        RISING_SQUARE = 23

    class Formula(Emission):
        def __init__(
            self,
            code: Array,
            edges: Array,
            result: Index,
            terms: Array,
            constants: Array,
            centres: Array,
            scales: Array,
            n_beside: Index,
            cost: float,
        ) -> None: ...

    class VonMisesFisher(DiagonalGaussian):
        def __init__(
            self, means: Array, variances: Array, allows_gaps: bool, peaks: Array, spreads: Array
        ) -> None: ...

    class Categorical(Emission):
        def __init__(self, log_probabilities: Array) -> None: ...

    class Product(Emission):
        def __init__(self, left: Kernels.Emission, right: Kernels.Emission) -> None: ...

    class Noisy(Emission):
        def __init__(
            self, inner: Kernels.Emission, noise_weights: Array, widths: Array
        ) -> None: ...

    class Deconvolution(Emission):
        def __init__(self, means: Array, covariances: Array) -> None: ...

    class Nested(Emission):
        def __init__(
            self, inner: Kernels.Emission, log_weights: Array, edges: Array | None = None
        ) -> None: ...

    class Mapped(Emission):
        def __init__(self, inner: Kernels.Emission, component_of: Array) -> None: ...

    # Passes over frames
    class Memory: ...
    class Pass: ...

    class StayPass(Pass):
        def infer(
            self,
            scores: Array,
            edges: Array,
            weights: Array | None,
            log_moves: Array,
            log_end: Array,
            tables: tuple[Array, ...],
            past: Array,
            task: int,
            n_threads: int,
            threshold: float = 0,
            posteriors: Array | None = None,
            choices: Array | None = None,
            uniforms: Array | None = None,
            present: Array | None = None,
        ) -> tuple[dict[str, Any], Array]: ...

    class FramePass(Pass):
        def __init__(
            self,
            emission: Kernels.Emission,
            X: Array,
            has_missing: bool,
            weights: Array | None = None,
            labels: Array | None = None,
            groups: Array | None = None,
        ) -> None: ...

    class MixturePass(FramePass):
        def infer(
            self,
            proportions: Array,
            n_threads: int,
            threshold: float | None = None,
            top_n: Index = 0,
            log_densities: Array | None = None,
            posteriors: Array | None = None,
            choices: Array | None = None,
            is_far: Array | bytearray | None = None,
        ) -> Array: ...
        def prepare(
            self,
            proportions: Array,
            threshold: float | None,
            top_n: Index,
            log_densities: Array | None = None,
            posteriors: Array | None = None,
            choices: Array | None = None,
        ) -> None: ...
        def accumulate(
            self, posteriors: Array | None, n_threads: int, filled: Array | None = None
        ) -> Array: ...
        def accumulate_sparse(
            self, values: Array, components: Array, edges: Array, n_threads: int
        ) -> Array: ...
        def score(self, posteriors: Array, n_threads: int) -> None: ...

    # Hidden Markov models
    class Chain:
        n_states: int
        n_arcs: int
        is_dense: bool
        def __init__(
            self,
            start: Array,
            sources: Array,
            targets: Array,
            probabilities: Array,
            end: Array | None,
            is_dense: bool,
        ) -> None: ...

    class Ending(IntEnum):
        FINAL = 0
        OPEN = 1
        CUT = 2

    class Task(IntEnum):
        SCORE = 0
        FILTER = 1
        SMOOTH = 2
        BEST_PATH = 3
        DRAW_PATH = 4

    class Logit(Emission):
        def __init__(self, coefficients: Array, members: Array, edges: Array) -> None: ...

    class Steps:
        step_bytes: int

        def __init__(self, emission: Kernels.Emission, inputs: Array) -> None: ...

    class RunPass(Pass):
        def __init__(self, matrices: Array, log_scales: Array, end: Array) -> None: ...
        def infer(
            self,
            tokens: Array,
            edges: Array,
            weights: Array,
            firsts: Array,
            lasts: Array,
            n_threads: int,
        ) -> Array: ...

    class SequencePass(FramePass):
        def vary(
            self, steps: Kernels.Steps | None, log_starts: Array | None, firsts: Array | None
        ) -> None: ...
        def infer(
            self,
            chain: Kernels.Chain,
            segments: Array,
            task: int,
            goes_back: bool,
            scaled: bool,
            n_threads: int,
            *inputs: Any,
            **outputs: Any,
        ) -> tuple[Array, Array]: ...
        def prepare(
            self,
            chain: Kernels.Chain,
            segments: Array,
            task: int,
            goes_back: bool,
            scaled: bool,
            threshold: float | None = None,
            posteriors: Array | None = None,
            choices: Array | None = None,
            arc_posteriors: Array | None = None,
            uniforms: Array | None = None,
            cuts_in: Array | None = None,
            cuts_out: Array | None = None,
            transfers: Array | None = None,
        ) -> None: ...

    @staticmethod
    def step_work(emission: Kernels.Emission, n_arcs: Index) -> float: ...
    @staticmethod
    def lattice_bytes(emission: Kernels.Emission) -> int: ...

    # Discriminative training
    class MMIPass(Pass): ...

    class MixtureMMIPass(MMIPass):
        def __init__(
            self,
            passes: list[Kernels.MixturePass],
            priors: Array,
            scale: float,
            edges: Array | None,
            weights: Array | None,
        ) -> None: ...
        def tally(
            self, own: Index, first: Index, stop: Index, n_threads: int
        ) -> tuple[float, Array]: ...

    class SequenceMMIPass(MMIPass):
        def __init__(
            self, passes: list[Kernels.SequencePass], priors: Array, scale: float
        ) -> None: ...
        def tally(self, own: Index, segments: Array, n_threads: int) -> tuple[float, Array]: ...

    # Subspace models
    class ScatterPass(Pass):
        def __init__(
            self, X: Array, centres: Array, groups: Array | None, weights: Array | None
        ) -> None: ...
        def sum_up(self, n_threads: int) -> Array: ...

    class UtterancePass(MixturePass):
        def __init__(
            self,
            emission: Kernels.Gaussian,
            X: Array,
            edges: Array,
            counts: Array,
            first_moments: Array,
        ) -> None: ...

    class PooledPass(Pass):
        def __init__(
            self, rows: Array, n_rows: Array, n_triangles: Index, sizes: Array
        ) -> None: ...
        def sum_up(
            self, projection: Array, shrinkage: Array, n_threads: int
        ) -> tuple[Array, Array, Array]: ...

    class Gathered:
        def __init__(self, counts: Array, first: Array) -> None: ...
        def times(self, matrices: Array, n_threads: int) -> Array: ...
        def add_crossed(self, factors: Array, out: Array, n_threads: int) -> None: ...

    @staticmethod
    def sparse_product(a: Array, b: Array, out: Array, n_threads: int) -> None: ...
    @staticmethod
    def group_sums(X: Array, groups: Array, sums: Array) -> None: ...
    @staticmethod
    def infer_factors(tables: Array, R: Index, central: bool, n_threads: int) -> Array: ...
    @staticmethod
    def block_grams(a: Array, b: Array, n_threads: int) -> Array: ...
    @staticmethod
    def solve_blocks(matrices: Array, rows: Array, n_threads: int) -> Array: ...
    @staticmethod
    def first_outside(pairs: Array, n_first: Index, n_second: Index) -> int: ...
    @staticmethod
    def project_rows(
        X: Array, centre: Array, weights: Array, matrix: Array, out: Array, n_threads: int
    ) -> Array: ...
    @staticmethod
    def paired_entries(matrix: Array, pairs: Array, n_threads: int) -> Array: ...
    @staticmethod
    def paired_products(a: Array, b: Array, pairs: Array, n_threads: int) -> Array: ...

    # Matrices
    @staticmethod
    def product(a: Array, b: Array, out: Array, adds: bool, n_threads: int) -> None: ...
    @staticmethod
    def whiten(covariances: Array, n_threads: int) -> Array: ...
    @staticmethod
    def unpack_symmetric(packed: Array, D: Index) -> Array: ...

    # The M-step
    @staticmethod
    def moment_means(counts: Array, centres: Array, first: Array) -> Array: ...
    @staticmethod
    def move_moments(
        counts: Array, centres: Array, first: Array, second: Array, targets: Array
    ) -> tuple[Array, Array]: ...
    @staticmethod
    def constrain_covariances(
        letters: bytes, own: Array, counts: Array, floors: Array, present: Array
    ) -> Array: ...
    @staticmethod
    def principal_axes(matrices: Array, is_sorted: bool) -> Array: ...
    @staticmethod
    def keeps_spread(counts: Array, first: Array, squares: Array, share: float) -> Array: ...
    @staticmethod
    def lowest_float32_score(n_features: Index) -> float: ...
    @staticmethod
    def gaussian_extremes(
        means: Array, variances: Array, whitening: Array | None, floors: Array, nearness: float
    ) -> tuple[float, float, float, float, list[int]]: ...
    @staticmethod
    def normalize_groups(
        values: Array, groups: Array | None, n_groups: Index, fallback: Array, least: float
    ) -> Array: ...

    # Acceleration and starts
    class Anderson:
        def __init__(self, size: Index) -> None: ...
        def extrapolate(self, start: Array, end: Array, reach: float) -> tuple[Array, float]: ...

    class ContestPass(MixturePass):
        def contest(
            self, proportions: Array, uniforms: Array, n_threads: int
        ) -> tuple[Array, Array]: ...

    class Way(IntEnum):
        BY_COLUMN = 0
        BY_LENGTH = 1
        BY_DIRECTION = 2
        BY_SURPRISE = 3
        BY_SPIKE = 4
        AT_RANDOM = 5

    class Divider(Pass):
        def __init__(
            self,
            points: Array,
            weights: Array | None,
            surprise: Array | None,
            rows: Array,
            edges: Array,
        ) -> None: ...
        def divide(
            self, ways: Array, uniforms: Array, least: Index, n_threads: int
        ) -> tuple[Array, Array]: ...

    @staticmethod
    def has_shape(n: Index, D: Index) -> bool: ...
    @staticmethod
    def drop_alike(sides: Array, edges: Array, is_kept: Array, least: Index) -> None: ...
    @staticmethod
    def refined_partitions(
        rows: Array, edges: Array, sides: Array, chosen: Array, K: Index
    ) -> Array: ...
    @staticmethod
    def standardize_columns(X: Array) -> None: ...

    class StackPass(MixturePass):
        def __init__(
            self, emission: Kernels.Emission, X: Array, weights: Array, spans: Array
        ) -> None: ...
        def expect(
            self, proportions: Array, choices: Array | None = None
        ) -> tuple[Array, Array]: ...
        def tally(self, partitions: Array) -> Array: ...

    class StackEM:
        origins: Array
        totals: Array
        objectives: Array
        def __init__(
            self,
            X: Array,
            weights: Array,
            spans: Array,
            parameters: Array,
            n_components: Index,
            is_diagonal: bool,
            letters: bytes,
            floors: Array,
            bounds: tuple[float, float, float],
            policy: tuple[float, float, float] | None,
        ) -> None: ...
        def iterate(
            self, members: Array, limit: Index, n_threads: int, least_gains: Array | None = None
        ) -> tuple[Array, Array]: ...

    class KMeans:
        def __init__(self, X: Array, weights: Array | None, n_threads: int) -> None: ...
        def run(self, uniforms: Array, n_iter: int) -> tuple[Array, float]: ...

    # Graphs
    class Graph:
        def __init__(
            self,
            components: Array,
            sources: Array,
            targets: Array,
            log_weights: Array,
            parameters: Array,
        ) -> None: ...

    class GraphPass(FramePass):
        def infer(
            self,
            graph: Kernels.Graph,
            sequences: Array,
            parameters: Array,
            sums_paths: bool,
            scale: float,
            beam: float,
            most_lag: float,
            n_threads: int,
            threshold: float | None = None,
            posteriors: Array | None = None,
            arcs: Array | None = None,
            emitted: Array | None = None,
            frames_needed: Array | None = None,
        ) -> tuple[Array, Array, Array]: ...

    # Sampling
    @staticmethod
    def importance(
        owners: Array, log_densities: Array, weights: Array | None, n_components: int
    ) -> Array: ...
    @staticmethod
    def choose(cumulative: Array, rows: Array, uniforms: Array) -> Array: ...
    @staticmethod
    def walk(
        first_arc: Array, targets: Array, cumulative: Array, state: Index, uniforms: Array
    ) -> Array: ...
    @staticmethod
    def gaussian_noise(
        rng: np.random.Generator, roots: Array, components: Array, n_threads: int
    ) -> Array: ...
    @staticmethod
    def feed_back(series: Array, coefficients: Array, components: Array) -> None: ...

    # Speech
    class Spectra:
        def __init__(self, window: Array, n_bins: Index) -> None: ...

    @staticmethod
    def mel_cepstra(
        frames: Array,
        window: Array,
        bands: Array,
        transform: Array,
        pre_emphasis: float,
        floor: float,
        out: Array,
    ) -> None: ...
    @staticmethod
    def spectral_ripple(
        frames: Array,
        window: Array,
        n_fft: Index,
        smoothing: Index,
        duration: Index,
        leakage: float,
        out: Array,
    ) -> None: ...
    @staticmethod
    def track_pitch(fits: Array, cost: float, most_gain: float, most_sum: float) -> Array: ...

    # Validation
    @staticmethod
    def gather_rows(X: Array, chosen: Array, out: Array, n_threads: int) -> None: ...
    @staticmethod
    def column_ranges(X: Array, n_threads: int) -> tuple[Array, bool]: ...
    @staticmethod
    def largest_magnitude(ranges: Array) -> float: ...
    @staticmethod
    def distinct_levels(columns: Array, n_windows: Index) -> tuple[Array, Array]: ...
    @staticmethod
    def find_runs(
        rows: Array, edges: Array, most_tokens: Index, most_distinct: Index
    ) -> tuple[Array, Array, Array, Array] | None: ...
    @staticmethod
    def join_transfers(
        chain: Kernels.Chain, transfers: Array, table: Array, best_only: bool, cuts: Array
    ) -> None: ...
    @staticmethod
    def same_bytes(arrays: Iterable[Any], snapshots: list[bytes]) -> bool: ...
