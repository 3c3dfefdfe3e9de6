// The ways to look a driver function up, for a program that a test generates.
#include <dlfcn.h>
#include <stdio.h>

static void *by_dlsym(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

static void *by_getter(const char *getter, const char *name) {
    void *address = NULL;
    ((int (*)(const char *, void **, int, long, void *))by_dlsym(getter))(name, &address, 13000, 0, NULL);
    return address;
}

#define BY_DLSYM(name) ((__typeof__(&name))by_dlsym(#name))
#define BY_GETTER(name) ((__typeof__(&name))by_getter("cuGetProcAddress_v2", #name))
#define BY_OLD_GETTER(name) ((__typeof__(&name))by_getter("cuGetProcAddress", #name))
