//! A range around each call of a `torch.nn.Module`, named by its path in its model.
//!
//! The range is made in the C slot through which CPython calls an object. A hook or a wrapper in Python would be seen by
//! torch.compile, by tracebacks and by pickle, and this is seen by none. For the same reason no Python code is run here.
//!
//! All of it runs with the GIL. A call into Python can collect garbage, and so run any code, so no lock is held across one.

use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::RangeClass;

use super::api::{self, Api, Slot, type_of};
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events;
use crate::runtime::failure::lock;
use crate::runtime::{current, interned, python_stacks};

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
    /// The address of the module from which its path starts.
    model: usize,
    has_children: bool,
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

/// Has the main thread call [`restore`] soon, if that is needed. This takes no GIL.
#[inline(always)]
pub fn restore_later() {
    static IS_PENDING: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn run(_: Ptr) -> c_int {
        // SAFETY: a pending call has the GIL.
        unsafe { restore() };
        IS_PENDING.store(false, Relaxed);
        0
    }
    // SAFETY: the class is never freed, and the interpreter runs until the stacks are stopped.
    unsafe {
        if let Some(torch) = TORCH.get()
            && Slot::Call.of(torch.base as Ptr).read_volatile() == torch.call as Ptr
            && python_stacks::python().is_some()
            && !IS_PENDING.swap(true, Relaxed)
            && (torch.api.call_later)(run, null_mut()) != 0
        {
            IS_PENDING.store(false, Relaxed);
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
        let call = || (torch.call)(module, arguments, keywords);
        let Some(thread) = current::thread() else { return call() };
        let caller = thread.module.get().filter(|_| torch.modules.ranges(thread).depth.get() > 0);
        let Some(named) = known(torch.api, module).or_else(|| name_model(torch.api, module, caller)) else {
            return call();
        };
        let is_forward_pass = named.has_children && named.model == module as usize && caller.is_none();
        if is_forward_pass {
            events::push_in(torch.annotations, c"forward".as_ptr());
        }
        thread.module.set(Some(named.path));
        events::push_in(torch.modules, named.path.as_ptr());
        let result = call();
        events::pop_in(torch.modules);
        thread.module.set(caller);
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

/// Names a module by its class, after the path of any `caller`, and all inside it by their paths from there, as
/// `named_modules` does. A module that has a name keeps it, unless this model holds all of its old one. So a slice of a
/// `Sequential`, which is a new module at each call, takes nothing from the model that it was cut from.
///
/// # Safety
/// `model` is alive.
#[cold]
unsafe fn name_model(api: &Api, model: Ptr, caller: Option<&CStr>) -> Option<Named> {
    // SAFETY: the caller's promise. Each member is held from when it is listed until it has its name.
    unsafe {
        let (members, addresses) = current::hidden(|| members_of(api, model, caller))?;
        for &(module, path) in &members {
            __cutrace_python_add_module_class(type_of(module));
            let is_renamed = known(api, module).is_none_or(|old| addresses.contains(&(old.model as Ptr)));
            let weak_reference =
                if is_renamed { (api.weak_reference)(module, null_mut()) as usize } else { 0 };
            let named =
                Named { weak_reference, path, model: model as usize, has_children: members.len() > 1 };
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

/// The model and its modules, each once and held, and the set of their addresses. A module that has two places gets the first.
///
/// # Safety
/// `model` is alive.
unsafe fn members_of(
    api: &Api,
    model: Ptr,
    caller: Option<&CStr>,
) -> (Vec<(Ptr, &'static CStr)>, BTreeSet<Ptr>) {
    // SAFETY: the caller's promise. A module's dictionary already exists, so nothing here can collect garbage.
    unsafe {
        let class = CStr::from_ptr(Slot::Name.of(type_of(model)).read().cast());
        let path: Vec<&[u8]> = caller.into_iter().chain([class]).map(CStr::to_bytes).collect();
        let mut waiting = vec![(model, interned::constant(&path.join(&b'.')))];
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
        (members, seen)
    }
}
