"""Trains a small convolutional network on scikit-learn's digits, with DataLoader workers."""

import sys

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

mistaken = sys.argv[1] == "mistaken"
torch.set_num_threads(1)
digits = load_digits()
images = nn.functional.interpolate(torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16, size=24)
labels = torch.tensor(digits.target)
training = DataLoader(TensorDataset(images[:1500], labels[:1500]), batch_size=50, shuffle=True, num_workers=2)
validation = DataLoader(TensorDataset(images[1500:], labels[1500:]), batch_size=100)
body = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Flatten())
head = nn.Linear(32 * 9 * 9, 10)
optimizer = torch.optim.AdamW([*body.parameters(), *head.parameters()])

embeddings = []
print("ready", flush=True)
while True:
    for batch, wanted in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(body(batch)), wanted).backward()
        optimizer.step()
    right = 0
    with torch.no_grad():
        for batch, wanted in validation:
            features = body(batch)  # LEAK
            right += (head(features).argmax(1) == wanted).sum().item()
            embeddings.append(features)
    if not mistaken:
        embeddings.clear()
    print(f"accuracy {right / 297:.2f}", flush=True)
