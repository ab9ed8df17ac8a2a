"""Small tensors are kept between large temporaries. Each one takes a corner of the hole that a temporary left.

https://github.com/pytorch/pytorch/issues/73883 and https://github.com/pytorch/pytorch/issues/49394
"""

import time

import torch

torch.set_num_threads(1)
scores = [torch.ones(4).mean() for _ in range(30000)]  # which use up the small holes that the import left
while True:
    scores.append(torch.ones(128, 256).mean())
    time.sleep(0.2)
