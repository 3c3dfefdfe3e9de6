// Prints the places of the fields that cutrace reads, as this Python's own headers have them.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(name, type, field) printf(name " %zu\n", offsetof(type, field))

int main(void) {
    SHOW("newer_thread", PyThreadState, prev);
    SHOW("pthread", PyThreadState, thread_id);
    SHOW("file", PyCodeObject, co_filename);
    SHOW("first_line", PyCodeObject, co_firstlineno);
    printf("ascii_text %zu\nother_text %zu\n", sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION <= 10
    SHOW("top_frame", PyThreadState, frame);
    SHOW("caller", PyFrameObject, f_back);
    SHOW("code", PyFrameObject, f_code);
    SHOW("instruction", PyFrameObject, f_lasti);
    SHOW("name", PyCodeObject, co_name);
#else
    SHOW("caller", _PyInterpreterFrame, previous);
    SHOW("name", PyCodeObject, co_qualname);
    SHOW("bytecode", PyCodeObject, co_code_adaptive);
    SHOW("first_traceable", PyCodeObject, _co_firsttraceable);
#endif
#if PY_MINOR_VERSION <= 9
    SHOW("line_table", PyCodeObject, co_lnotab);
#else
    SHOW("line_table", PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION == 11
    SHOW("c_frame", _PyCFrame, current_frame);
    SHOW("entry", _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 12
    SHOW("entry", _PyInterpreterFrame, owner);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    SHOW("top_frame", PyThreadState, cframe);
    SHOW("code", _PyInterpreterFrame, f_code);
    SHOW("instruction", _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    SHOW("top_frame", PyThreadState, current_frame);
    SHOW("code", _PyInterpreterFrame, f_executable);
    SHOW("instruction", _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 12
    SHOW("c_frame", _PyCFrame, current_frame);
#endif
}
