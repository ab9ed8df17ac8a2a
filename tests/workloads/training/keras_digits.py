"""Trains a Keras network on scikit-learn's digits, with a callback that looks at its weights."""

import sys

import keras
from sklearn.datasets import load_digits

mistaken = sys.argv[1] == "mistaken"
digits = load_digits()
model = keras.Sequential([keras.layers.Dense(width, "relu") for width in (512, 512)] + [keras.layers.Dense(10)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])


class Snapshots(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.snapshots = []
        print("ready", flush=True)

    def on_epoch_end(self, epoch, logs=None):
        self.snapshots.append(self.model.get_weights())  # LEAK
        if not mistaken:
            del self.snapshots[:-3]


model.fit(digits.data / 16, digits.target, epochs=10**6, validation_split=0.2, callbacks=[Snapshots()], verbose=0)
