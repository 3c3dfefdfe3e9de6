// A libnvidia-ml.so.1 with two GPUs. The first has the UUID in NVML_UUID, and the throttle reasons in NVML_REASONS.
#include <stdio.h>
#include <stdlib.h>

int nvmlInit_v2(void) { return getenv("NVML_REASONS") ? 0 : 9; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { return *device = index + 1, 0; }
int nvmlDeviceGetUUID(long device, char *text, unsigned room) {
    return snprintf(text, room, "GPU-%s", device == 1 ? getenv("NVML_UUID") : "other"), 0;
}
int nvmlDeviceGetUtilizationRates(long device, unsigned rates[2]) { return rates[0] = 90 + device, rates[1] = 7, 0; }
int nvmlDeviceGetMemoryInfo(long device, unsigned long long bytes[3]) {
    return bytes[0] = 80ull << 30, bytes[2] = 5ull << 30, 0;
}
int nvmlDeviceGetPowerUsage(long device, unsigned *milliwatts) { return device == 1 ? *milliwatts = 350000, 0 : 3; }
int nvmlDeviceGetClockInfo(long device, int kind, unsigned *megahertz) { return *megahertz = 1000 * kind + 200, 0; }
int nvmlDeviceGetTemperature(long device, int sensor, unsigned *degrees) { return *degrees = 83, 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(long device, unsigned long long *reasons) {
    return *reasons = device == 1 ? atoi(getenv("NVML_REASONS")) : 0x40, 0;
}
