"""EM for HMMs with covariates, in NumPy. It stands in for depmixS4, which needs R."""

import numpy as np
from scipy.special import expit, softmax


def smooth(densities, start, matrices):
    """Return the log-likelihood, the posteriors, and those of the step into each later frame."""
    T = len(densities)
    alpha, beta, scales = np.empty(densities.shape), np.ones(densities.shape), np.empty(T)
    steps = matrices * densities[:, None]
    for t in range(T):
        joint = alpha[t - 1] @ steps[t] if t else start * densities[0]
        scales[t] = joint.sum()
        alpha[t] = joint / scales[t]
    steps /= scales[:, None, None]
    for t in range(T - 1, 0, -1):
        beta[t - 1] = steps[t] @ beta[t]
    return np.log(scales).sum(), alpha * beta, alpha[:-1, :, None] * steps[1:] * beta[1:, None]


def logit_step(coefficients, design, counts):
    """Return a multinomial logit's coefficients, (M, Q), after one Newton step."""
    shares, totals = softmax(design @ coefficients.T, axis=1), counts.sum(axis=1, keepdims=True)
    gradient = (counts - totals * shares).T @ design
    weights = (totals * shares)[:, :, None] * (np.eye(len(coefficients)) - shares[:, None])
    products = design[:, :, None] * design[:, None]
    information = np.tensordot(weights, products, (0, 0)).swapaxes(1, 2)
    step = np.linalg.lstsq(information.reshape(gradient.size, -1), gradient.ravel())[0]
    return coefficients + step.reshape(coefficients.shape)


def varying_transitions(x, design, start, logits, means, variances):
    """Do an iteration for Gaussian states. Return the log-likelihood and the new parameters."""
    densities = np.exp(-((x[:, None] - means) ** 2) / (2 * variances))
    densities /= np.sqrt(2 * np.pi * variances)
    matrices = softmax(np.einsum("tq,ijq->tij", design, logits), axis=2)
    likelihood, posteriors, steps = smooth(densities, start, matrices)
    logits = [logit_step(own, design[1:], steps[:, i]) for i, own in enumerate(logits)]
    shares = posteriors / posteriors.sum(axis=0)
    means = x @ shares
    return likelihood, (posteriors[0], np.array(logits), means, x**2 @ shares - means**2)


def bernoulli_regressions(y, design, start, transmat, coefficients):
    """Do the same for a logistic regression in each state."""
    chances = expit(design @ coefficients.T)
    densities = np.where(y[:, None], chances, 1 - chances)
    likelihood, posteriors, steps = smooth(densities, start, transmat[None])
    gradients = (posteriors * (y[:, None] - chances)).T @ design
    curvatures = (posteriors * chances * (1 - chances)).T
    information = np.array([(design.T * own) @ design for own in curvatures])
    coefficients = coefficients + np.linalg.solve(information, gradients[..., None])[..., 0]
    counts = steps.sum(axis=0)
    return likelihood, (posteriors[0], counts / counts.sum(axis=1, keepdims=True), coefficients)
