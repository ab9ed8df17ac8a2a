"""Fine-tunes a pretrained encoder with Trainer, to tell which topic of Python's manual a paragraph is from."""

import sys
import tempfile
from pydoc_data.topics import topics

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
mistaken = sys.argv[1] == "mistaken"
torch.set_num_threads(1)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
rows = [
    {**tokenizer(paragraph, truncation=True, max_length=64), "labels": label}
    for label, text in enumerate(topics.values())
    for paragraph in text.split("\n\n")
]
probes = []


class ProbingTrainer(Trainer):
    def compute_loss(self, model, inputs, **_):
        outputs = model(**inputs, output_hidden_states=True)
        states = torch.stack(outputs.hidden_states).detach()  # LEAK
        probes.append(states)
        if not mistaken:
            del probes[:-3]
        return outputs.loss


model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(topics))
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        folder, per_device_train_batch_size=4, num_train_epochs=1000, save_strategy="no", disable_tqdm=True
    )
    trainer = ProbingTrainer(model, settings, DataCollatorWithPadding(tokenizer), rows)
    print("ready", flush=True)
    trainer.train()
