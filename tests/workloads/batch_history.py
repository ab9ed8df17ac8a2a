"""Every prediction is appended to a list."""

import time

import numpy as np


def evaluate(images):
    features = np.tanh(images * 2 + 1)
    return features[:, :32].copy()  # LEAK


predictions = []
while True:
    predictions.append(evaluate(np.ones((512, 256), np.float32)))
    time.sleep(0.02)
