//! CUPTI's callbacks around calls. They name the runtime's calls, and give our hooks the ids that CUPTI will
//! put on the work.
//!
//! CUPTI's ids are doubled, and those that hooks make up are odd, so the two never meet.
//!
//! `on_call` runs inside CUDA calls, not hidden.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::{API_ENTER, CallbackData, CuptiResult, DRIVER_API, RUNTIME_API};
use cutrace_ffi::wire::record::{CudaCall, Kind};
use cutrace_ffi::wire::session::Source;

use super::api::{self, Api, check};
use crate::gpu::lock;
use crate::runtime::current;
use crate::runtime::thread::Thread;

/// More than either API has.
const CALLBACK_IDS: u32 = 1500;

/// Such as cudaLaunchKernel_v7000, by callback id.
static RUNTIME_NAMES: OnceLock<Vec<Option<&'static CStr>>> = OnceLock::new();
/// Work that both sources saw, in the moments of a hand-over.
static TIMED_BY_EVENTS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// CUPTI's 32 bits wrap within a day in a busy program, so an id is taken to be near the latest.
pub(super) fn correlation(id: u32) -> u64 {
    static RECENT: AtomicU64 = AtomicU64::new(0);
    let recent = RECENT.load(Relaxed);
    let whole =
        recent.checked_add_signed((id.wrapping_sub(recent as u32) as i32).into()).unwrap_or(id.into());
    if id != 0 && whole > recent + (1 << 20) {
        RECENT.store(whole, Relaxed);
    }
    if id == 0 { 0 } else { 2 * whole }
}

pub(super) fn is_timed_by_events(correlation: u64) -> bool {
    lock(&TIMED_BY_EVENTS).contains(&correlation)
}

fn submits_work(name: &str) -> bool {
    ["cuLaunch", "cuMemcpy", "cuMemset", "cuGraphLaunch"].iter().any(|prefix| name.starts_with(prefix))
}

/// Frameworks ask several such questions around every operation.
fn is_worth_recording(name: &str) -> bool {
    let is_trivial = ["Get", "Peek", "IsCapturing", "CaptureMode", "Occupancy", "ChannelDesc", "__"]
        .iter()
        .any(|part| name.contains(part));
    !is_trivial || ["MemGetInfo", "GetDeviceProperties", "Launch"].iter().any(|part| name.contains(part))
}

pub(super) fn enable(api: &Api, subscriber: Ptr) -> Result<(), CuptiResult> {
    let names = |domain, is_wanted: fn(&str) -> bool| -> Vec<Option<&'static CStr>> {
        // SAFETY: it answers with a constant, or refuses the id.
        let name = |id| unsafe { api::text(|out| (api.callback_name)(domain, id, out)) };
        (0..CALLBACK_IDS)
            .map(|id| name(id).filter(|name| id != 0 && name.to_str().is_ok_and(is_wanted)))
            .collect()
    };
    let enable = |domain, names: &[Option<&CStr>]| {
        let ids = (0..).zip(names).filter(|(_, name)| name.is_some());
        // SAFETY: the subscriber is ours.
        ids.map(|(id, _)| check(unsafe { (api.enable_callback)(1, subscriber, domain, id) }))
            .reduce(Result::or)
            .unwrap_or(Ok(()))
    };
    let runtime = RUNTIME_NAMES.get_or_init(|| names(RUNTIME_API, is_worth_recording));
    let enabled = enable(DRIVER_API, &names(DRIVER_API, submits_work)).and(enable(RUNTIME_API, runtime));
    // SAFETY: it takes no argument. A later user of CUPTI must not find the errors for ids that do not exist.
    unsafe { (api.take_last_error)() };
    enabled
}

pub(super) unsafe extern "C" fn on_call(_: Ptr, domain: u32, id: u32, data: *const CallbackData) {
    let Some(thread) = current::thread() else { return };
    // SAFETY: both domains that we enable pass this type, and its pointers are good during the callback.
    unsafe {
        let data = &*data;
        let (ids, correlation) = (&thread.cupti_ids, correlation(data.correlation));
        if domain == RUNTIME_API {
            ids.of_runtime_call.set(if data.site == API_ENTER { correlation } else { 0 });
            let name = RUNTIME_NAMES.get().and_then(|names| *names.get(id as usize)?);
            name.inspect(|name| record_call(thread, data, Kind::RuntimeCall, name));
        } else if thread.is_inside(Source::Cuda) {
            if data.site == API_ENTER {
                ids.of_driver_call.set(correlation);
                if ids.is_timed_by_events.get() {
                    current::hidden(|| lock(&TIMED_BY_EVENTS).insert(correlation));
                }
            }
        } else if correlation != ids.of_runtime_call.get() {
            // The call has passed our hooks by, as from a plugin opened with RTLD_DEEPBIND.
            record_call(thread, data, Kind::DriverCall, CStr::from_ptr(data.function_name));
        }
    }
}

/// # Safety
/// `data` is that of the callback in progress.
unsafe fn record_call(thread: &Thread, data: &CallbackData, kind: Kind, name: &'static CStr) {
    // SAFETY: the caller's promise.
    let (Some(start), result) = (unsafe { (data.scratch.as_mut(), data.result.as_ref()) }) else { return };
    if data.site == API_ENTER {
        *start = if thread.is_capturing() { thread.now() } else { 0 };
    } else if *start != 0
        && let now = thread.now()
        && *start <= now
    {
        // A call that was in progress when we subscribed, or when the capture began, has no start.
        thread.write(Source::Cuda, |writer| {
            let call = CudaCall {
                name: writer.name_of_constant(name)?.into(),
                duration: now - *start,
                correlation: correlation(data.correlation),
                result: result.copied().unwrap_or(0).into(),
                ..CudaCall::default()
            };
            writer.record(kind, *start, &call)
        });
    }
}
