"""A running loss keeps each step's graph, and the input saved in it."""

import time

import torch

torch.set_num_threads(1)
model = torch.nn.Linear(256, 4)
total = 0
while True:
    raw = torch.ones(1024, 256)
    batch = raw[:128] * 2  # LEAK
    total = total + model(batch).mean()
    time.sleep(0.03)
