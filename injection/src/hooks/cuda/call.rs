//! What happens around a driver call: it is timed, described from its arguments, and written.
//!
//! Runs in CUDA calls only.

use core::sync::atomic::AtomicU64;

use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::{Action, CuResult, SUCCESS};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{self, Kind, Overhead};
use cutrace_ffi::wire::session::Source;

use super::description::Description;
use super::device_side::Prepared;
use crate::gpu::{self, Occasion, cupti, driver};
use crate::runtime::open_calls::{self, Entered};
use crate::runtime::{self, current, process};
use crate::sys;

static CORRELATION_IDS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub(super) struct Begun {
    entered: Entered,
    prepared: Prepared,
}

/// # Safety
/// `action` was built from the arguments that the driver is about to be given.
#[inline(always)]
pub(super) unsafe fn begin(call: CudaCall, action: &Action) -> Option<Begun> {
    let entered = open_calls::enter(Source::Cuda, call.wire_name());
    if call == CudaCall::cuProfilerStop && entered.is_none() {
        flush();
    }
    let entered = entered?;
    // SAFETY: the caller's promise.
    Some(Begun { entered, prepared: unsafe { Prepared::new(entered.thread, call, action) } })
}

fn flush() {
    if let Some(session) = process::session() {
        runtime::as_overhead(Overhead::Flush, || {
            gpu::harvest(Occasion::ProfilerStop);
            session.flush();
        });
    }
}

/// The call's id, and whether it was made by a call of the runtime, whose id it then shares.
fn identify(entered: Entered) -> (u64, Kind) {
    let ids = &entered.thread.cupti_ids;
    let (of_runtime_call, of_driver_call) = (ids.of_runtime_call.get(), ids.of_driver_call.take());
    if of_runtime_call != 0 && [0, of_runtime_call].contains(&of_driver_call) && cupti::is_subscribed() {
        (of_runtime_call, Kind::NestedDriverCall)
    } else if of_driver_call != 0 {
        (of_driver_call, Kind::DriverCall)
    } else {
        (2 * entered.thread.correlation_ids.next(&CORRELATION_IDS) - 1, Kind::DriverCall)
    }
}

/// # Safety
/// `action` was built from the arguments for which the driver has just returned `result`.
#[inline(never)]
pub(super) unsafe fn end(
    call: CudaCall,
    action: &Action,
    Begun { entered, prepared }: Begun,
    result: CuResult,
) {
    let Some(duration) = entered.leave() else { return };
    let (thread, (correlation, kind)) = (entered.thread, identify(entered));
    let record = record::CudaCall {
        name: call.wire_name().into(),
        duration,
        correlation,
        result: result.into(),
        ..Default::default()
    };
    let mut description = Description::new(call, record);
    if !matches!(action, Action::Plain) {
        // SAFETY: the caller's promise.
        current::hidden(|| unsafe { prepared.finish(thread, action, &mut description) });
    }
    thread.write(Source::Cuda, |writer| {
        if let Some(kernel) = description.kernel {
            description.record.kernel = writer.name_of_constant(kernel)?.into();
        }
        writer.record(kind, entered.start, &description.record)
    });
    match action {
        Action::Init if result != SUCCESS => {
            runtime::notify(NoticeKind::CudaInitFailed, result.into(), driver::error_name(result).to_bytes());
        }
        Action::Init if !gpu::has_started() => runtime::as_overhead(Overhead::GpuStart, || {
            _ = sys::uncancellable(|| current::hidden(|| gpu::start(thread)))
        }),
        Action::ProfilerStop => flush(),
        _ => {}
    }
}
