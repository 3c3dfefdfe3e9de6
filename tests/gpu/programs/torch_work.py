"""Trains a small network, through cuDNN and cuBLAS, with DataLoader workers."""

import torch

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
data = torch.utils.data.TensorDataset(torch.randn(64, 3, 16, 16), torch.randint(10, (64,)))
layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(8 * 14 * 14, 10)]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for images, labels in torch.utils.data.DataLoader(data, batch_size=16, num_workers=2, pin_memory=True):
    with torch.cuda.nvtx.range("step"):
        loss = torch.nn.functional.cross_entropy(model(images.cuda(non_blocking=True)), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"{loss.item():.5f}")
