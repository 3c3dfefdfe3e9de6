"""Trains a small network with PyTorch, with a range around each phase of a step."""

import torch
from torch import nn
from torch.cuda import nvtx
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    data = TensorDataset(torch.randn(256, 3, 16, 16), torch.randint(10, (256,)))
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for images, labels in DataLoader(data, batch_size=32, num_workers=2, pin_memory=True):
        with nvtx.range("forward"):
            loss = nn.functional.cross_entropy(model(images.cuda(non_blocking=True)), labels.cuda())
        with nvtx.range("backward"):
            optimizer.zero_grad()
            loss.backward()
        with nvtx.range("step"):
            optimizer.step()
        print(f"loss {loss.item():.5f}")


if __name__ == "__main__":
    main()
