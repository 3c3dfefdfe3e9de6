//! The functions of CPython that we call, all of which are in its stable interface, and the slots of its types.

use core::ffi::{c_int, c_void};
use std::sync::OnceLock;

use cutrace_ffi::{Ptr, Text};
use libloading::os::unix::Library;

use crate::runtime::current;

macro_rules! api {
    ($($field:ident = $symbol:literal: $type:ty;)*) => {
        pub struct Api { $(pub $field: $type,)* }

        fn find() -> Option<Api> {
            let process = Library::this();
            // SAFETY: the rows state CPython's signatures.
            Some(unsafe { Api { $($field: *process.get($symbol).ok()?,)* } })
        }
    };
}

api! {
    this_thread = c"PyGILState_GetThisThreadState": unsafe extern "C" fn() -> u64;
    get_slot = c"PyType_GetSlot": unsafe extern "C" fn(Ptr, c_int) -> Ptr;
    hold = c"Py_IncRef": unsafe extern "C" fn(Ptr);
    release = c"Py_DecRef": unsafe extern "C" fn(Ptr);
    clear_error = c"PyErr_Clear": unsafe extern "C" fn();
    call = c"PyObject_CallObject": unsafe extern "C" fn(Ptr, Ptr) -> Ptr;
    call_method = c"PyObject_CallMethod": unsafe extern "C" fn(Ptr, Text, Text, ...) -> Ptr;
    attributes = c"PyObject_GenericGetDict": unsafe extern "C" fn(Ptr, Ptr) -> Ptr;
    dict_item = c"PyDict_GetItemString": unsafe extern "C" fn(Ptr, Text) -> Ptr;
    dict_next = c"PyDict_Next": unsafe extern "C" fn(Ptr, *mut isize, *mut Ptr, *mut Ptr) -> c_int;
    list_len = c"PyList_Size": unsafe extern "C" fn(Ptr) -> isize;
    list_item = c"PyList_GetItem": unsafe extern "C" fn(Ptr, isize) -> Ptr;
    utf8 = c"PyUnicode_AsUTF8AndSize": unsafe extern "C" fn(Ptr, *mut isize) -> Text;
    new_function = c"PyCFunction_NewEx": unsafe extern "C" fn(*const c_void, Ptr, Ptr) -> Ptr;
    build_value = c"Py_BuildValue": unsafe extern "C" fn(Text, ...) -> Ptr;
    call_later = c"Py_AddPendingCall": unsafe extern "C" fn(unsafe extern "C" fn(Ptr) -> c_int, Ptr) -> c_int;
    weak_reference = c"PyWeakref_NewRef": unsafe extern "C" fn(Ptr, Ptr) -> Ptr;
}

pub fn get() -> Option<&'static Api> {
    static API: OnceLock<Option<Api>> = OnceLock::new();
    API.get().or_else(|| current::hidden_uninterrupted(|| API.get_or_init(find)))?.as_ref()
}

/// A field of a type, by its place in words, which is the same in every version with a GIL.
#[derive(Clone, Copy)]
pub enum Slot {
    Name = 3,
    Dealloc = 6,
    Call = 16,
}

impl Slot {
    /// # Safety
    /// `class` is a type of a Python whose frames we can read.
    pub unsafe fn of(self, class: Ptr) -> *mut Ptr {
        // SAFETY: the caller's promise.
        unsafe { class.cast::<Ptr>().add(self as usize) }
    }
}

/// # Safety
/// `object` is one of a Python whose frames we can read.
pub unsafe fn type_of(object: Ptr) -> Ptr {
    // SAFETY: the caller's promise.
    unsafe { *object.cast::<Ptr>().add(1) }
}
