// Draws six frames of 20 ms with Mesa, on no screen. It finds each function as a loader of OpenGL does.
#include <dlfcn.h>

#include "../guest.h"

enum { SURFACELESS = 0x31dd, SURFACE_TYPE = 0x3033, RENDERABLE = 0x3040, WIDTH = 0x3057, HEIGHT = 0x3056 };
enum { CLIENT_VERSION = 0x3098, END = 0x3038, COLOUR_BIT = 0x4000, RGBA = 0x1908, BYTES = 0x1401 };

static void *(*find)(const char *);
#define CALL(name, ...) ((long (*)())find(#name))(__VA_ARGS__)

int main(void) {
    REQUIRE((find = dlsym(dlopen("libEGL.so.1", RTLD_LAZY), "eglGetProcAddress")));
    long display = CALL(eglGetPlatformDisplay, SURFACELESS, NULL, NULL), config;
    int count, wanted[] = {SURFACE_TYPE, 1, RENDERABLE, 4, 0x3024, 8, END}, size[] = {WIDTH, 8, HEIGHT, 8, END};
    REQUIRE((int)CALL(eglInitialize, display, NULL, NULL) &&
            (int)CALL(eglChooseConfig, display, wanted, &config, 1, &count) && count);
    long surface = CALL(eglCreatePbufferSurface, display, config, size);
    long context = CALL(eglCreateContext, display, config, NULL, (int[]){CLIENT_VERSION, 2, END});
    REQUIRE((int)CALL(eglMakeCurrent, display, surface, surface, context));
    for (int frame = 0; frame <= 6; frame++) {
        unsigned char pixel[4] = {0};
        ((void (*)(float, float, float, float))find("glClearColor"))(1, 0, 0, 1);
        CALL(glClear, COLOUR_BIT);
        CALL(glReadPixels, 0, 0, 1, 1, RGBA, BYTES, pixel);
        usleep(20000);
        REQUIRE(pixel[0] == 255 && (int)CALL(eglSwapBuffers, display, surface));
    }
}
