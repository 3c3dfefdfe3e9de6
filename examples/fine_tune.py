"""fine_tune.py [WORKERS]: trains a small transformer, on a GPU if there is one. It has three faults to find."""

import gc
import sys
import tempfile

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

WORDS, LENGTH, WIDTH, BATCH = 150_000, 32, 128, 4
WORKERS, STEPS = int(sys.argv[1]) if sys.argv[1:] else 0, 24


class Texts(Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.tensor([scramble(index + place) for place in range(LENGTH)])


def scramble(word: int) -> int:
    return sum(pow(word, power, WORDS) for power in range(5000)) % WORDS  # A slow transform.


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH).requires_grad_(False)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, 4, 512, batch_first=True) for _ in range(2))
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        states = self.embedding(words)
        for layer in self.layers:
            states = layer(states)
        return self.head(states.mean(1))


def train() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for step, words in enumerate(DataLoader(Texts(), BATCH, num_workers=WORKERS)):
        loss = nn.functional.cross_entropy(model(words.to(device)), words[:, 0].to(device) % 2)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        with tempfile.TemporaryDirectory() as directory:
            torch.save([model.state_dict(), optimizer.state_dict()], f"{directory}/{step}.pt")  # A checkpoint.
        gc.collect()  # A collection.
    print(f"loss {loss.item():.6f}")


if __name__ == "__main__":
    train()
