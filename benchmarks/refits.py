"""Time the GARCH and ARFIMA refits beside arch and R's fracdiff, in CPU time, and compare the estimates.

    python -m benchmarks.refits [DATA_DIRECTORY]

DATA_DIRECTORY holds daily prices as prices/*-daily.csv. The default is the series that ship with arch.
The ARFIMA rows need Rscript with the fracdiff package (Debian: r-cran-fracdiff).
"""

import io
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from arch import arch_model
from arch.data import nasdaq, sp500, wti
from scipy.linalg import cholesky, toeplitz
from scipy.signal import lfilter

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.models.linear import arfima, estimation, innovations, posterior, selection
from tickcast.pipelines.models.volatility import likelihood

LENGTH = 1000
TRUE_D_VALUES = (0.05, 0.15, 0.3, 0.45)  # all inside 0 to 0.5, to which fracdiff confines d
ARMA_TERMS = ((0.5, 0.3), (0.5, -0.3), (0.8, 0.3), (0.2, -0.6), (-0.5, -0.3))
FRACDIFF_SCRIPT = """
x <- as.matrix(read.table(file("stdin")))
fit <- function(row) suppressWarnings(fracdiff::fracdiff(row, nar = 1, nma = 1)$d)
invisible(fit(x[1, ]))
used <- system.time(d <- apply(x, 1, fit))
cat(1000 * sum(used[1:2]) / nrow(x), d)
"""


def time_fits(fit: Callable[[Array], float | None], windows: Sequence[Array]) -> tuple[float, Array]:
    """Milliseconds per fit, and the results."""
    fit(windows[0])
    start_time = time.thread_time()
    results = [fit(window) for window in windows]
    return 1000 * (time.thread_time() - start_time) / len(windows), np.array(results)


def load_price_windows(data_directory: Path | None) -> list[Array]:
    if data_directory:
        files = sorted(data_directory.glob("prices/*-daily.csv"))
        prices = [pl.read_csv(file, columns=["value"], infer_schema_length=None)["value"].to_numpy() for file in files]
    else:
        prices = [
            values.to_numpy() for values in (sp500.load()["Close"], nasdaq.load()["Close"], wti.load()["DCOILWTICO"])
        ]
    positive = [values[values > 0] for values in prices]
    return [values[start : start + LENGTH + 1] for values in positive for start in range(0, len(values) - LENGTH, 100)]


def compare_garch(prices: list[Array]) -> None:
    returns = [np.diff(np.log(window)) for window in prices]
    errors = [values / np.sqrt(np.mean(values**2)) for values in returns]

    def fit_tickcast(leverage: bool, heavy_tails: bool, window: Array) -> float:
        return likelihood.fit_garch(window, leverage, heavy_tails)[1]

    def fit_arch(leverage: bool, heavy_tails: bool, window: Array) -> float:
        model = arch_model(window, mean="Zero", o=int(leverage), dist="t" if heavy_tails else "normal")
        return model.fit(disp="off", backcast=1.0, show_warning=False).loglikelihood  # the same first variance

    for name, variant in (("GARCH", (False, False)), ("GARCH-t", (False, True)), ("GJR-t", (True, True))):
        milliseconds, estimates = time_fits(partial(fit_tickcast, *variant), errors)
        peer_milliseconds, peer_estimates = time_fits(partial(fit_arch, *variant), errors)
        print(
            f"{name}: {milliseconds:.3f} ms, arch {peer_milliseconds:.2f} ms, "
            f"{peer_milliseconds / milliseconds:.0f} times; log-likelihood no more than 0.01 lower "
            f"on {np.mean(estimates >= peer_estimates - 0.01):.1%} of {len(errors)} windows"
        )


def simulate_arfima(d: float, ar: float, ma: float, sample_count: int = 300, burn_in: int = 100) -> Array:
    lags = np.arange(1, LENGTH + burn_in)
    cholesky_factor = cholesky(toeplitz(np.cumprod([1, *((lags - 1 + d) / (lags - d))])))
    noise = np.random.default_rng(0).normal(size=(sample_count, LENGTH + burn_in)) @ cholesky_factor
    return lfilter([1, ma], [1, -ar], noise)[:, burn_in:]


def estimate_d(x: Array) -> float:
    """Estimate d as a refit does after it has selected ARFIMA(1,d,1)."""
    x, roots = x - x.mean(), np.ones(len(x))
    table = innovations.tabulate_innovations(x)
    return posterior.refine_parameters(estimation.estimate_parameters(x, table, roots, True, 1, 1), x, table, roots)[0]


def run_fracdiff(samples: Array) -> tuple[float, Array]:
    """Milliseconds per fit, and each row's d."""
    text = io.StringIO()
    np.savetxt(text, samples)
    output = subprocess.check_output(["Rscript", "-e", FRACDIFF_SCRIPT], input=text.getvalue(), text=True)
    milliseconds, *estimates = map(float, output.split())
    return milliseconds, np.array(estimates)


def compare_arfima() -> None:
    def print_comparison(
        name: str, milliseconds: float, peer_milliseconds: float, error: float, peer_error: float
    ) -> None:
        print(
            f"ARFIMA(1,d,1), {name}: {milliseconds:.3f} ms, fracdiff {peer_milliseconds:.2f} ms, "
            f"{peer_milliseconds / milliseconds:.1f} times; RMSE of d {error:.3f}, fracdiff {peer_error:.3f}"
        )

    rows = []
    for d, (ar, ma) in product(TRUE_D_VALUES, ARMA_TERMS):
        samples = simulate_arfima(d, ar, ma)
        milliseconds, estimates = time_fits(estimate_d, list(samples))
        peer_milliseconds, peer_estimates = run_fracdiff(samples)
        error, peer_error = (np.sqrt(np.mean((values - d) ** 2)) for values in (estimates, peer_estimates))
        rows.append((milliseconds, peer_milliseconds, error, peer_error))
        print_comparison(f"d {d:.2f}, ar {ar:+}, ma {ma:+}", *rows[-1])
    print_comparison(f"mean of the {len(rows)} designs", *np.mean(rows, axis=0))


def main() -> None:
    prices = load_price_windows(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
    compare_garch(prices)
    if shutil.which("Rscript"):
        compare_arfima()
    else:
        print("ARFIMA(1,d,1): not compared, since Rscript cannot be found")
    rule = information_criteria.make_rule()
    milliseconds, _ = time_fits(
        lambda window: selection.select_model(window, np.zeros(1, arfima.PARAMETERS)[0], rule), prices
    )
    print(f"ARFIMA with the choice of differencing and orders: {milliseconds:.2f} ms")


if __name__ == "__main__":
    main()
