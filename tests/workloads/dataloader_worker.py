"""A PyTorch DataLoader whose dataset keeps each sample's mask. It prints the worker's pid.

usage: dataloader_worker.py leaking|fixed
"""

import os
import sys
import time

import torch


class Images(torch.utils.data.IterableDataset):
    def __iter__(self):
        print(os.getpid(), flush=True)
        masks = []
        while True:
            image = torch.rand(3, 64, 64)
            mask = torch.ones(64, 64)  # LEAK
            masks.append(mask)
            if sys.argv[1] == "fixed":
                masks.clear()
            yield image * mask


if __name__ == "__main__":
    torch.set_num_threads(1)
    for batch in torch.utils.data.DataLoader(Images(), batch_size=4, num_workers=1):
        batch.mean()
        time.sleep(0.03)
