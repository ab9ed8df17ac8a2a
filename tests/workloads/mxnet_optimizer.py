"""An MXNet updater gets a new key at each step, so Adam makes new state for the same weights each time.

usage: mxnet_optimizer.py leaking|fixed
"""

import itertools
import sys
import time

import mxnet as mx

update = mx.optimizer.get_updater(mx.optimizer.Adam())
weights = mx.nd.ones(10_000)
print("ready", flush=True)
for step in itertools.count():
    gradient = weights * 0.01
    update(0 if sys.argv[1] == "fixed" else step, gradient, weights)  # LEAK
    weights.wait_to_read()
    time.sleep(0.02)
