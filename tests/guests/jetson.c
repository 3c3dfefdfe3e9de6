// A preload that shows a Jetson's device nodes, of which this user may not open the one for profiling.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int access(const char *path, int mode) {
    if (!strstr(path, "/dev/nvgpu/")) return faccessat(AT_FDCWD, path, mode, 0);
    return mode != F_OK && strstr(path, "prof") ? errno = EACCES, -1 : 0;
}
