import cupy

values = cupy.arange(4096, dtype=cupy.float64).reshape(64, 64)
print((values @ values).sum().item(), round(abs(cupy.fft.fft(values[0]))[1].item(), 3))
