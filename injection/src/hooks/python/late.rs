//! The Python stacks of calls after a late start, for which no Python code is run and the GIL is not taken.

use core::ffi::CStr;

use cutrace_ffi::python::{Interpreter, Layout, Memory, minor_version};
use cutrace_ffi::wire::notice::PythonFlaw;
use cutrace_ffi::{Ptr, Text};

use super::api::{self, Slot};
use super::{annotations, interpreter};
use crate::runtime::current;
use crate::runtime::python_stacks::{self, Python};
use crate::sys::{own_memory, symbols};

/// It does nothing in a process without Python.
pub fn start_late() {
    // SAFETY: the names are CPython's, whose version is a constant text.
    let found = current::hidden(|| unsafe {
        let find = |name| symbols::look_up(libc::RTLD_DEFAULT, name);
        let version = core::mem::transmute::<Ptr, unsafe extern "C" fn() -> Text>(find(c"Py_GetVersion")?)();
        Some((CStr::from_ptr(version).to_str().ok()?, find(c"PyCode_Type")?, find(c"_PyRuntime")?))
    });
    let Some((version, code_type, runtime)) = found.flatten() else { return };
    let layout = minor_version(version).and_then(Layout::of);
    // In a build whose objects have a larger head, the type's name is not in this place.
    // SAFETY: a type is larger than that in every build.
    let name = unsafe { *Slot::Name.of(code_type) };
    let is_usual = || own_memory::guarded().value(name as u64, 0) == Some(*b"code\0");
    let (Some(layout), Some(api)) = (layout.filter(|_| is_usual()), api::get()) else {
        let number = version.split(' ').next().unwrap_or_default();
        return interpreter::report(PythonFlaw::UnknownInterpreter, number.as_bytes());
    };
    let interpreter =
        Interpreter { minor: layout.minor, code_type: code_type as u64, ..Interpreter::default() };
    // SAFETY: these are the interpreter's own.
    current::hidden(|| unsafe {
        annotations::find_gil(runtime);
        interpreter::count_freed_code(code_type);
    });
    python_stacks::start_late(Python { interpreter, layout, this_thread: api.this_thread });
}
