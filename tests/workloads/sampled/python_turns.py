"""usage: python_turns.py objects|small|conv

For each line of input, does that many steps, and prints the wall and processor seconds.
"""

import sys
import time
from pathlib import Path


class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y


def make_objects():
    for index in range(1000, 2000):
        record = {"name": f"sample {index}", "at": Point(index, index / 2), "tags": [index + 1, (index, "train")]}


def training(name):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import torch
    import train_step

    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, batch = getattr(train_step, name)()
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


weights = bytes(8 << 20)  # a smaller process is not probed
step = make_objects if sys.argv[1] == "objects" else training(sys.argv[1])
print("ready", flush=True)
for line in sys.stdin:
    wall, processor = time.perf_counter(), time.process_time()
    for _ in range(int(line)):
        step()
    print(time.perf_counter() - wall, time.process_time() - processor, flush=True)
