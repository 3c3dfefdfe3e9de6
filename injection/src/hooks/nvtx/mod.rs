//! NVTX. Each copy of it in the program loads the library that NVTX_INJECTION64_PATH names, and lets that
//! fill in its tables of functions.
//!
//! Runs in NVTX calls and getenv. Marks and ranges use no heap; making a handle does.

macro_rules! table {
    ($($function:expr),* $(,)?) => { &[$($function as Ptr),*] };
}

mod counters;
pub(super) mod domain;
pub(super) mod events;
mod extensions;
pub(super) mod handles;
mod ignored;
mod labels;
pub(super) mod message;
mod payload;
mod quick;
mod registry;
mod variable;

use core::ffi::c_int;

use cutrace_ffi::nvtx::{CALLBACKS_TABLE, Callbacks, GetExportTable, Module};
use cutrace_ffi::wire::notice::IgnoredNvtx;
use cutrace_ffi::wire::record::Labelled;
use cutrace_ffi::{Ptr, Text};

use self::message::Wide;
pub use self::variable::advertise;
use self::variable::is_recorded;
use crate::sys::symbols;

/// # Safety
/// `callbacks` comes from NVTX.
unsafe fn visit_module(
    callbacks: &Callbacks,
    module: Module,
    functions: &[Ptr],
    visit: &mut dyn FnMut(*mut Ptr, Ptr),
) {
    let (mut slots, mut len) = (core::ptr::null(), 0);
    // SAFETY: the table has `len` slots, of which the first is unused. Older versions have fewer than we do.
    unsafe {
        if (callbacks.get_module_table)(module as u32, &mut slots, &mut len) == 0 || slots.is_null() {
            return;
        }
        for (slot, &function) in
            core::slice::from_raw_parts(slots, len as usize).iter().skip(1).zip(functions)
        {
            if !slot.is_null() {
                visit(*slot, function);
            }
        }
    }
}

/// Always returns 1, because 0 would make NVTX unload us.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: GetExportTable) -> c_int {
    type Initialize = unsafe extern "C" fn(GetExportTable) -> c_int;
    // SAFETY: NVTX calls this with its own function, and lets us fill its slots.
    unsafe {
        if let Some(theirs) =
            symbols::earlier_copy().and_then(|copy| copy.function(c"InitializeInjectionNvtx2"))
        {
            return core::mem::transmute::<Ptr, Initialize>(theirs)(get_export_table);
        }
        if let Some(callbacks) = get_export_table(CALLBACKS_TABLE).as_ref().filter(|_| is_recorded()) {
            for_each_slot(callbacks, |slot, function| slot.write(function));
        }
    }
    1
}

/// `nvtxInitialize`, which in a copy that a late start has filled would empty the slots again.
extern "C" fn initialise(_: Ptr) {}

/// Visits each of NVTX's slots with our function for it.
///
/// # Safety
/// `callbacks` comes from NVTX.
pub unsafe fn for_each_slot(callbacks: &Callbacks, mut visit: impl FnMut(*mut Ptr, Ptr)) {
    const CONTEXT: u64 = Labelled::Context as u64;
    const STREAM: u64 = Labelled::Stream as u64;
    const EVENT: u64 = Labelled::CudaEvent as u64;
    const OPEN_CL: u64 = IgnoredNvtx::OpenCl as u64;
    const SYNCHRONISATION: u64 = IgnoredNvtx::Synchronisation as u64;
    use payload::events::{mark_attributes, mark_attributes_in, start_attributes, start_attributes_in};
    use quick::{push_attributes, push_attributes_in};
    use {events::*, handles::*, labels::*};

    // SAFETY: each table lists functions with the signatures, and in the order, of nvtxTypes.h.
    let mut install =
        |module, functions: &[Ptr]| unsafe { visit_module(callbacks, module, functions, &mut visit) };
    #[rustfmt::skip]
    install(Module::Core, table![
        mark_attributes, mark::<Text>, mark::<Wide>,
        start_attributes, start::<Text>, start::<Wide>, end,
        push_attributes, quick::push_text, push::<Wide>, quick::pop,
        name_category::<Text>, name_category::<Wide>, name_thread::<Text>, name_thread::<Wide>,
    ]);
    #[rustfmt::skip]
    install(Module::Domains, table![
        mark_attributes_in, start_attributes_in, end_in, push_attributes_in, quick::pop_in,
        name_resource, destroy_resource, name_category_in::<Text>, name_category_in::<Wide>,
        register_string::<Text>, register_string::<Wide>,
        create_domain::<Text>, create_domain::<Wide>, destroy_domain, initialise,
    ]);
    #[rustfmt::skip]
    install(Module::Cuda, table![
        name_device::<Text>, name_device::<Wide>, name_handle::<CONTEXT, Text>, name_handle::<CONTEXT, Wide>,
        name_handle::<STREAM, Text>, name_handle::<STREAM, Wide>, name_handle::<EVENT, Text>, name_handle::<EVENT, Wide>,
    ]);
    #[rustfmt::skip]
    install(Module::CudaRuntime, table![
        name_device::<Text>, name_device::<Wide>,
        name_handle::<STREAM, Text>, name_handle::<STREAM, Wide>, name_handle::<EVENT, Text>, name_handle::<EVENT, Wide>,
    ]);
    install(Module::OpenCl, &[ignored::function::<OPEN_CL> as Ptr; 14]);
    install(Module::Synchronisation, &[ignored::function::<SYNCHRONISATION> as Ptr; 6]);
}
