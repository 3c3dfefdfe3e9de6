"""Trains on the CPU, with DataLoader workers that are started anew for each epoch."""

import cloudpickle
import torch
from torch.utils.data import DataLoader, TensorDataset


class OwnOptimizer(torch.optim.SGD):
    def step(self):
        super().step()


torch.manual_seed(0)
model = torch.nn.Linear(32, 1)
torch.optim.SGD(model.parameters(), lr=0.01)
optimizer = OwnOptimizer(model.parameters(), lr=0.01)
loader = DataLoader(TensorDataset(torch.randn(256, 32), torch.randn(256, 1)), batch_size=32, num_workers=2)
losses = []
for _ in range(3):
    for inputs, targets in loader:
        optimizer.zero_grad()
        losses.append(torch.nn.functional.mse_loss(model(inputs), targets))
        losses[-1].backward()
        optimizer.step()
cloudpickle.loads(cloudpickle.dumps(optimizer))
print(f"trained for {len(losses)} steps, to a loss of {losses[-1].item():.5f}")
