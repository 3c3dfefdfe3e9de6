// A preload that hides the CUDA toolkit that this machine may have, by making every system directory unreadable.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

DIR *opendir(const char *path) {
    if (!strncmp(path, "/usr/", 5) || !strncmp(path, "/opt/", 5)) return errno = ENOENT, NULL;
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return descriptor < 0 ? NULL : fdopendir(descriptor);
}
