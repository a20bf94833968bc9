"""Weighted logistic regression with a ridge penalty, by Newton's method."""

import numpy as np


def fit_coefficients(features, labels, sample_weights, ridge_penalty):
    """Return one coefficient for each column of `features`. The intercept is fitted but not returned."""
    deviations = features.std(axis=0) + 1e-9
    inputs = np.column_stack(((features - features.mean(axis=0)) / deviations, np.ones(len(labels))))
    coefficients = np.zeros(inputs.shape[1])
    for _ in range(15):
        probabilities = 1 / (1 + np.exp(-inputs @ coefficients))
        curvature = inputs.T * (sample_weights * probabilities * (1 - probabilities)) @ inputs
        gradient = inputs.T @ (sample_weights * (probabilities - labels)) + ridge_penalty * coefficients
        coefficients -= np.linalg.solve(curvature + ridge_penalty * np.eye(len(coefficients)), gradient)
    return coefficients[:-1] / deviations
