"""Maximum likelihood for GARCH(1,1) and GJR-GARCH, with normal or Student-t errors, by Fisher scoring.

The variance is h' = omega + (alpha + gamma [e < 0]) e^2 + beta h. The search runs over omega, the mean
reaction alpha + gamma / 2, its asymmetry, the persistence and 1 / nu, whose bounds form a box.
"""

import math
from typing import NamedTuple

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.newton import compute_bounded_direction, take_bounded_step
from tickcast.pipelines.jit.compilation import compiled, kernel

_LOG_BLOCK = 8  # terms whose product cannot overflow
_MAX_ITERATIONS = 100
_MAX_HALVINGS = 12  # of the step, in the line search
_ARMIJO_DIVISOR = 10  # without a sufficient increase, an overshoot would look like convergence
_MIN_IMPROVEMENT = 1e-4  # of the log-likelihood per iteration
_MIN_OMEGA = 1e-8  # in units of the sample variance
_MAX_OMEGA = 10.0
_MIN_INVERSE_NU = 0.002  # nu from 2.2, where the variance is still finite, to 500
_MAX_INVERSE_NU = 0.45

_OMEGA, _REACTION, _ASYMMETRY, _PERSISTENCE, _INVERSE_NU = range(5)
MAX_PERSISTENCE = 0.999999
_NORMAL_INVERSE_NU = 1e-7  # Student's t is then normal to rounding


class _Theta(NamedTuple):
    omega: float
    reaction: float
    asymmetry: float
    persistence: float
    inverse_nu: float


_STARTS = (
    _Theta(omega=0.04, reaction=0.08, asymmetry=0.0, persistence=0.96, inverse_nu=0.12),
    _Theta(omega=0.1, reaction=0.04, asymmetry=0.5, persistence=0.9, inverse_nu=0.12),
)
_MIN_REACTION = 0.005  # a smaller reaction may be a local maximum with constant variance, so the next start is tried


@kernel
def _compute_log_constant(nu: float) -> float:
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(math.pi * (nu - 2)) / 2


@kernel
def _evaluate_likelihood(errors: Array, theta: Array, gradient: Array, information: Array, derivatives: Array) -> float:
    """Return the log-likelihood of `errors`, whose mean square is 1. Write its `gradient` and Fisher `information`."""
    omega, reaction, asymmetry, persistence, inverse_nu = theta
    beta, nu = persistence - reaction, 1 / inverse_nu
    h = omega + persistence
    dh = (1.0, 0.0, 0.0, 1.0)
    log_variances = log_kernels = tail_score = 0.0
    variances = kernels = 1.0
    for t, e in enumerate(errors):
        ratio = e * e / (h * (nu - 2))
        fraction = ratio / (1 + ratio)
        tail_score += fraction
        derivatives[4, t] = ((nu + 1) * fraction - 1) / 2  # derivative of the log-likelihood by log h
        for j in range(4):
            derivatives[j, t] = dh[j] / h
        # Take one logarithm per block of terms: logarithms would dominate the cost.
        variances *= h
        kernels *= 1 + ratio
        if t % _LOG_BLOCK == _LOG_BLOCK - 1 or t == len(errors) - 1:
            log_variances += math.log(variances)
            log_kernels += math.log(kernels)
            variances = kernels = 1.0
        signed = -e * abs(e)
        shock = e * e + asymmetry * signed
        dh = (1 + beta * dh[0], shock - h + beta * dh[1], reaction * signed + beta * dh[2], h + beta * dh[3])
        h = omega + reaction * shock + beta * h

    n = len(errors)
    for j in range(4):
        score = total = 0.0
        for t in range(n):
            score += derivatives[j, t] * derivatives[4, t]
            total += derivatives[j, t]
        gradient[j] = score
        information[j, _INVERSE_NU] = information[_INVERSE_NU, j] = (
            -(nu**2) * 3 * total / ((nu + 1) * (nu - 2) * (nu + 3))
        )
        for k in range(j + 1):
            product = 0.0
            for t in range(n):
                product += derivatives[j, t] * derivatives[k, t]
            information[j, k] = information[k, j] = product * nu / (2 * (nu + 3))
    constant_derivative = (_compute_log_constant(nu * 1.001) - _compute_log_constant(nu * 0.999)) / (0.002 * nu)
    gradient[_INVERSE_NU] = -(nu**2) * (
        n * constant_derivative - log_kernels / 2 + (nu + 1) / (2 * (nu - 2)) * tail_score
    )
    # The trigamma terms by their series in 1 / nu, which is accurate enough for a search direction.
    trigammas = 1 / (2 * nu**2) + 1 / (2 * nu**3) - 1 / (2 * nu**5) + 3 / (2 * nu**7)
    tail_information = nu**4 * (trigammas - (nu + 4) * (nu - 3) / (2 * (nu + 1) * (nu + 3) * (nu - 2) ** 2))
    information[_INVERSE_NU, _INVERSE_NU] = n * max(tail_information, 1.0)
    return n * _compute_log_constant(nu) - log_variances / 2 - (nu + 1) / 2 * log_kernels


@compiled
def _maximize_likelihood(errors: Array, theta: Array, low: Array, high: Array) -> tuple[Array, float]:
    gradient = np.empty(5)
    information = np.empty((5, 5))
    derivatives = np.empty((5, len(errors)))
    best = _evaluate_likelihood(errors, theta, gradient, information, derivatives)
    for _ in range(_MAX_ITERATIONS):
        direction = compute_bounded_direction(theta, gradient, information, low, high)
        gain, start_gradient = 0.0, gradient.copy()
        for halvings in range(_MAX_HALVINGS):
            trial = take_bounded_step(theta, direction, 0.5**halvings, low, high)
            trial[_PERSISTENCE] = max(trial[_PERSISTENCE], trial[_REACTION])
            likelihood = _evaluate_likelihood(errors, trial, gradient, information, derivatives)
            predicted_gain = 0.0
            for j in range(5):
                predicted_gain += start_gradient[j] * (trial[j] - theta[j])
            if likelihood > best + max(predicted_gain, 0.0) / _ARMIJO_DIVISOR:  # Armijo's condition
                gain, theta, best = likelihood - best, trial, likelihood
                break
        if gain < _MIN_IMPROVEMENT:
            break
    return theta, best


def fit_garch(errors: Array, leverage: bool = True, heavy_tails: bool = True) -> tuple[Array, float]:
    """Return (omega, alpha, gamma, beta, nu) and the log-likelihood, for errors whose mean is 0."""
    variance = float(errors @ errors) / len(errors)
    low = np.array([_MIN_OMEGA, 0.0, -1.0 * leverage, 0.0, _MIN_INVERSE_NU if heavy_tails else _NORMAL_INVERSE_NU])
    high = np.array(
        [
            _MAX_OMEGA,
            MAX_PERSISTENCE,
            1.0 * leverage,
            MAX_PERSISTENCE,
            _MAX_INVERSE_NU if heavy_tails else _NORMAL_INVERSE_NU,
        ]
    )
    maxima = []
    for start in _STARTS:
        maxima.append(_maximize_likelihood(errors / math.sqrt(variance), np.clip(start, low, high), low, high))
        if maxima[-1][0][_REACTION] > _MIN_REACTION:
            break
    (omega, reaction, asymmetry, persistence, inverse_nu), likelihood = max(maxima, key=lambda maximum: maximum[1])
    parameters = [
        omega * variance,
        reaction * (1 - asymmetry),
        2 * reaction * asymmetry,
        persistence - reaction,
        1 / inverse_nu,
    ]
    return np.array(parameters), likelihood - len(errors) / 2 * math.log(variance)
