import torch
import triton
import triton.language as tl


@triton.jit
def double_all(values, block: tl.constexpr):
    places = values + tl.program_id(0) * block + tl.arange(0, block)
    tl.store(places, tl.load(places) * 2)


numbers = torch.arange(1024, device="cuda")
for _ in range(5):
    double_all[(8,)](numbers, 128)
print(numbers.sum().item())
