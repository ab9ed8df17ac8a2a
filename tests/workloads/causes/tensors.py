import gc
import resource
import sys
import time

import torch


class Frames(torch.utils.data.Dataset):
    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        return torch.ones(128, 128), index


resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
torch.set_num_threads(1)
gc.freeze()  # or the worker copies pages once, at its first full collection
kept = []
loader = torch.utils.data.DataLoader(Frames(), batch_size=4, num_workers=1, multiprocessing_context="fork")
for step, (images, _) in enumerate(loader):  # tensors
    if step == 20:
        print(flush=True)
    corner = images[:, :2, :2]  # a view, which keeps its whole segment and never touches it
    kept.append(corner.clone() if "fixed" in sys.argv else corner)
    time.sleep(0.1)
