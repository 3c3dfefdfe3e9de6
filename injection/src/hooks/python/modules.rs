//! A range around each call of a `torch.nn.Module`, named by its path in its model.
//!
//! The range is made in the C slot through which CPython calls an object. A hook or a wrapper in Python would be seen by
//! torch.compile, by tracebacks and by pickle, and this is seen by none. For the same reason no Python code is run here.
//!
//! All of it runs with the GIL. A call into Python can collect garbage, and so run any code, so no lock is held across one.

use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::RangeClass;

use super::api::{self, Api, Slot, type_of};
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events;
use crate::runtime::failure::lock;
use crate::runtime::{current, interned};

/// The number by which `PyType_GetSlot` knows [`Slot::Call`].
const PY_TP_CALL: c_int = 50;

type Call = unsafe extern "C" fn(Ptr, Ptr, Ptr) -> Ptr;

struct Torch {
    api: &'static Api,
    /// `torch.nn.Module`
    base: usize,
    /// What the slot has for every class whose `__call__` is in Python.
    call: Call,
    modules: Domain,
    annotations: Domain,
}

#[derive(Clone, Copy)]
struct Named {
    /// Tells whether the address is still this module's.
    weak_reference: usize,
    path: &'static CStr,
    /// It has children, and no parent.
    is_model: bool,
}

static TORCH: OnceLock<Torch> = OnceLock::new();
/// By address.
static NAMES: Mutex<BTreeMap<usize, Named>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_start_modules(base: Ptr, annotations: Domain) -> bool {
    let Some(api) = api::get() else { return false };
    // SAFETY: the script passes `torch.nn.Module`, and has proved the interpreter.
    unsafe {
        let call = *Slot::Call.of(base);
        if call.is_null() || call != (api.get_slot)(base, PY_TP_CALL) {
            return false;
        }
        (api.hold)(base);
        let (call, modules) = (core::mem::transmute::<Ptr, Call>(call), super::domain(RangeClass::MODULES));
        let is_first = TORCH.set(Torch { api, base: base as usize, call, modules, annotations }).is_ok();
        restore();
        is_first
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cutrace_python_add_module_class(class: Ptr) {
    // SAFETY: the script passes a subclass of `torch.nn.Module`.
    unsafe {
        if TORCH.get().is_some_and(|torch| *Slot::Call.of(class) == torch.call as Ptr) {
            *Slot::Call.of(class) = call_module as Ptr;
        }
    }
}

/// torch.fx assigns to `Module.__call__` while it traces, and CPython then fills the slot of every class anew.
///
/// # Safety
/// The caller holds the GIL.
pub unsafe fn restore() {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(torch) =
            TORCH.get().filter(|torch| *Slot::Call.of(torch.base as Ptr) == torch.call as Ptr)
        {
            add_with_subclasses(torch.api, torch.base as Ptr);
        }
    }
}

/// # Safety
/// `class` is `torch.nn.Module` or a subclass.
unsafe fn add_with_subclasses(api: &Api, class: Ptr) {
    // SAFETY: the caller's promise. The list keeps its items alive.
    unsafe {
        __cutrace_python_add_module_class(class);
        let subclasses = (api.call_method)(class, c"__subclasses__".as_ptr(), core::ptr::null());
        for at in 0..if subclasses.is_null() { 0 } else { (api.list_len)(subclasses) } {
            add_with_subclasses(api, (api.list_item)(subclasses, at));
        }
        (api.release)(subclasses);
        (api.clear_error)();
    }
}

unsafe extern "C" fn call_module(module: Ptr, arguments: Ptr, keywords: Ptr) -> Ptr {
    let Some(torch) = TORCH.get() else { return null_mut() };
    // SAFETY: CPython calls this with an instance of a class that we have added.
    unsafe {
        let named = current::thread().and_then(|thread| {
            let named = known(torch.api, module).or_else(|| name_model(torch.api, module))?;
            Some((named.path, named.is_model && torch.modules.ranges(thread).depth.get() == 0))
        });
        let Some((path, is_forward_pass)) = named else { return (torch.call)(module, arguments, keywords) };
        if is_forward_pass {
            events::push_in(torch.annotations, c"forward".as_ptr());
        }
        events::push_in(torch.modules, path.as_ptr());
        let result = (torch.call)(module, arguments, keywords);
        events::pop_in(torch.modules);
        if is_forward_pass {
            events::pop_in(torch.annotations);
        }
        result
    }
}

/// # Safety
/// `module` is alive.
unsafe fn known(api: &Api, module: Ptr) -> Option<Named> {
    let named = *NAMES.try_lock().ok()?.get(&(module as usize))?;
    // SAFETY: the table holds the reference, and calling it runs no Python code.
    unsafe {
        let referent = (api.call)(named.weak_reference as Ptr, null_mut());
        (api.release)(referent);
        (referent == module).then_some(named)
    }
}

/// Names a module by its class, and all inside it by their paths from there, as `named_modules` does.
///
/// # Safety
/// `model` is alive.
#[cold]
unsafe fn name_model(api: &Api, model: Ptr) -> Option<Named> {
    // SAFETY: the caller's promise. Each member is held from when it is listed until it has its name.
    unsafe {
        let members = current::hidden(|| members_of(api, model))?;
        for &(module, path) in &members {
            __cutrace_python_add_module_class(type_of(module));
            let weak_reference = (api.weak_reference)(module, null_mut()) as usize;
            let named = Named { weak_reference, path, is_model: module == model && members.len() > 1 };
            if weak_reference != 0
                && let Some(Some(old)) = current::hidden(|| lock(&NAMES).insert(module as usize, named))
            {
                (api.release)(old.weak_reference as Ptr);
            }
            (api.clear_error)();
            (api.release)(module);
        }
        known(api, model)
    }
}

/// The model and its modules, each once and held. A module that has two places gets the first.
///
/// # Safety
/// `model` is alive.
unsafe fn members_of(api: &Api, model: Ptr) -> Vec<(Ptr, &'static CStr)> {
    // SAFETY: the caller's promise. A module's dictionary already exists, so nothing here can collect garbage.
    unsafe {
        let class = CStr::from_ptr(Slot::Name.of(type_of(model)).read().cast());
        let mut waiting = vec![(model, interned::constant(class.to_bytes()))];
        let (mut members, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some((module, path)) = waiting.pop() {
            // An entry of `_modules` may be None.
            if Slot::Call.of(type_of(module)).read().is_null() || !seen.insert(module) {
                continue;
            }
            (api.hold)(module);
            members.push((module, path));
            let attributes = (api.attributes)(module, null_mut());
            let children = if attributes.is_null() {
                attributes
            } else {
                (api.dict_item)(attributes, c"_modules".as_ptr())
            };
            let (first, mut place, mut key, mut child) = (waiting.len(), 0, null_mut(), null_mut());
            while !children.is_null() && (api.dict_next)(children, &mut place, &mut key, &mut child) != 0 {
                let name = (api.utf8)(key, null_mut());
                if !name.is_null() {
                    let path = [path.to_bytes(), CStr::from_ptr(name).to_bytes()].join(&b'.');
                    waiting.push((child, interned::constant(&path)));
                }
            }
            waiting[first..].reverse();
            (api.release)(attributes);
            (api.clear_error)();
        }
        members
    }
}
