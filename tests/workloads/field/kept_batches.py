"""Tensors from a DataLoader's worker live in shared memory. Each one that is kept holds a segment and a descriptor.

https://github.com/pytorch/pytorch/issues/11201
"""

import resource
import time

import torch


class Frames(torch.utils.data.Dataset):
    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        return {"image": torch.ones(3, 64, 64), "mask": torch.ones(64, 64)}


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
torch.set_num_threads(1)
masks = []
loader = torch.utils.data.DataLoader(Frames(), batch_size=8, num_workers=1, multiprocessing_context="fork")
for batch in loader:  # LEAK
    score = batch["image"].mean() * batch["mask"].mean()
    masks.append(batch["mask"])
    time.sleep(0.12)
