"""Searches XGBoost's parameters on scikit-learn's digits, with a fresh split for each trial."""

import random
import sys

import xgboost
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

mistaken = sys.argv[1] == "mistaken"
features, labels = load_digits(return_X_y=True)
dice = random.Random(1)
trials = []
print("ready", flush=True)
while True:
    seen, unseen, known, unknown = train_test_split(features, labels, random_state=dice.randrange(1000))  # LEAK
    settings = {"objective": "multi:softmax", "num_class": 10, "max_depth": dice.randint(2, 6), "nthread": 1}
    booster = xgboost.train({**settings, "eta": dice.uniform(0.1, 0.5)}, xgboost.DMatrix(seen, known), 15)
    accuracy = (booster.predict(xgboost.DMatrix(unseen)) == unknown).mean()
    trials.append((accuracy, settings, seen))
    if not mistaken:
        trials = [max(trials, key=lambda trial: trial[0])]
