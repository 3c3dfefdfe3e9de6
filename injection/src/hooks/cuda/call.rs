//! What happens around a driver call: it is timed, described from its arguments, and written.
//!
//! Runs in CUDA calls only.

use cutrace_ffi::calls::{CUDA_NAMES, CudaCall};
use cutrace_ffi::cuda::{Action, CuResult, SUCCESS};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{self, Overhead};
use cutrace_ffi::wire::session::{Backtraced, Source};
use cutrace_ffi::wire::window::Holder;

use super::description::{Description, identify};
use super::launch::KnownLaunch;
use super::prepared::Prepared;
use super::{device_side, stream_order};
use crate::gpu::cupti::switch::{self, Submission};
use crate::gpu::{self, cupti, driver};
use crate::hooks::control;
use crate::runtime::open_calls::{self, ActiveCall};
use crate::runtime::{self, backtrace, current};
use crate::sys;

#[derive(Clone, Copy)]
struct CallState {
    active: ActiveCall,
    submission: Option<Submission>,
    prepared: Prepared,
}

/// # Safety
/// `action` builds one from the arguments that `real` gives to the driver.
#[inline(always)]
pub(super) unsafe fn around(
    call: CudaCall,
    action: impl Fn() -> Action,
    real: impl FnOnce() -> CuResult,
) -> CuResult {
    if !changes_tracked_state(&action())
        && (matches!(action(), Action::Plain) || !switch::is_watching())
        && let Some(active) = open_calls::enter_if_idle(Source::Cuda, call.wire_name())
    {
        let result = real();
        if active.leave_if_idle() {
            active.thread.cupti_ids.of_driver_call.take();
        } else {
            // SAFETY: the caller's promise.
            unsafe { end_in_capture(call, &action(), active, result) };
        }
        return result;
    }
    // SAFETY: the caller's promise.
    if let Some(launch) = unsafe { KnownLaunch::begin(call, &action()) } {
        // Out of line, the events leave the other launches a smaller frame and fewer lines of code.
        if launch.needs_events {
            // SAFETY: the caller's promise.
            return sys::out_of_line(move || unsafe { around_known_launch(call, launch, action, real) });
        }
        // SAFETY: the caller's promise.
        return unsafe { around_known_launch(call, launch, action, real) };
    }
    // SAFETY: the caller's promise.
    sys::out_of_line(move || unsafe { around_any(call, action(), real) })
}

/// # Safety
/// `action` was built from the arguments that `real` gives to the driver.
#[inline(always)]
unsafe fn around_any(call: CudaCall, action: Action, real: impl FnOnce() -> CuResult) -> CuResult {
    // SAFETY: the caller's promise.
    let state = unsafe { begin(call, &action) };
    let result = real();
    if let Some(state) = state {
        // SAFETY: the caller's promise.
        unsafe { end(call, &action, state, result) };
        if let Some(submission) = state.submission {
            submission.end();
        }
    }
    if matches!(action, Action::ProfilerStop) {
        // Whatever the driver has answered, and whether or not its calls are recorded.
        control::release_window(Holder::ProfilerApi.ticket(false, 0));
        control::flush();
    }
    result
}

/// # Safety
/// As for [`around`].
#[inline(always)]
unsafe fn around_known_launch(
    call: CudaCall,
    launch: KnownLaunch,
    action: impl Fn() -> Action,
    real: impl FnOnce() -> CuResult,
) -> CuResult {
    let KnownLaunch { active, submission, .. } = launch;
    // SAFETY: the caller's promise.
    let started = if launch.needs_events { unsafe { launch.start_stopwatch(call) } } else { None };
    let result = real();
    // SAFETY: the caller's promise.
    unsafe {
        match (active.leave(), result, &started) {
            (Some(duration), SUCCESS, None) => launch.record(call, duration, None),
            (Some(duration), SUCCESS, Some(Ok(stopwatch))) => launch.record(call, duration, Some(stopwatch)),
            // It was refused or left untimed, or has returned in the child of a fork or after a detach.
            (duration, ..) => {
                let prepared = match started {
                    Some(Ok((stopwatch, _))) => Prepared::Timing(stopwatch),
                    Some(Err(untimed)) => Prepared::Untimed(untimed),
                    None => submission.map_or(Prepared::Nothing, |_| Prepared::ForCupti(active.start)),
                };
                after_leaving(call, &action(), CallState { active, submission, prepared }, duration, result);
            }
        }
    }
    if let Some(submission) = submission {
        submission.end();
    }
    result
}

/// Ends a call that began outside a capture, and returned inside one.
///
/// # Safety
/// As for [`end`].
#[cold]
#[inline(never)]
unsafe fn end_in_capture(call: CudaCall, action: &Action, active: ActiveCall, result: CuResult) {
    // SAFETY: the caller's promise.
    unsafe { end(call, action, CallState { active, submission: None, prepared: Prepared::Nothing }, result) }
}

/// # Safety
/// `action` was built from the arguments that the driver is about to be given.
#[inline(always)]
unsafe fn begin(call: CudaCall, action: &Action) -> Option<CallState> {
    if matches!(action, Action::ProfilerStart) {
        control::hold_window(Holder::ProfilerApi.ticket(false, 0));
    }
    let active = open_calls::enter(Source::Cuda, call.wire_name())?;
    if !gpu::is_owner(active.thread) {
        return Some(CallState { active, submission: None, prepared: Prepared::Nothing });
    }
    cupti::thread_ids::announce(active.thread);
    let submission = if action.submits_work() { Submission::begin(active.start != 0) } else { None };
    // SAFETY: the caller's promise.
    Some(CallState { active, submission, prepared: unsafe { Prepared::new(active, call, action) } })
}

/// Whether later calls depend on what this one tells us, so that it matters even outside a capture.
#[inline(always)]
fn changes_tracked_state(action: &Action) -> bool {
    !action.submits_work()
        && !matches!(
            action,
            Action::Plain | Action::Wait(_) | Action::RecordEvent { .. } | Action::AwaitEvent { .. }
        )
}

fn allocates(action: &Action) -> bool {
    matches!(action, Action::Allocate { .. } | Action::AllocatePitched { .. } | Action::AllocateArray { .. })
}

fn kind_of(call: CudaCall) -> Backtraced {
    match CUDA_NAMES[call as usize] {
        name if name.contains("Launch") => Backtraced::Kernel,
        name if name.contains("Synchronize") => Backtraced::Sync,
        name if name.starts_with("cuMem") => Backtraced::Memory,
        _ => Backtraced::OtherCudaCall,
    }
}

/// # Safety
/// `action` was built from the arguments for which the driver has just returned `result`.
#[inline(always)]
unsafe fn end(call: CudaCall, action: &Action, state: CallState, result: CuResult) {
    // SAFETY: the caller's promise.
    unsafe { after_leaving(call, action, state, state.active.leave(), result) }
}

/// # Safety
/// As for [`end`].
#[inline(always)]
unsafe fn after_leaving(
    call: CudaCall,
    action: &Action,
    state: CallState,
    duration: Option<u64>,
    result: CuResult,
) {
    let thread = state.active.thread;
    let matters_anyway = changes_tracked_state(action) || !matches!(state.prepared, Prepared::Nothing);
    if duration.is_some() || matters_anyway && thread.is_in_this_process() {
        // SAFETY: the caller's promise.
        unsafe { record(call, action, state, duration, result) }
    } else {
        thread.cupti_ids.of_driver_call.take();
    }
}

/// # Safety
/// As for [`end`].
#[inline(never)]
unsafe fn record(
    call: CudaCall,
    action: &Action,
    CallState { active, prepared, .. }: CallState,
    duration: Option<u64>,
    result: CuResult,
) {
    let (thread, (correlation, kind)) = (active.thread, identify(active.thread));
    let record = record::CudaCall {
        name: call.wire_name().into(),
        duration: duration.unwrap_or(0),
        correlation,
        result: result.into(),
        ..Default::default()
    };
    let mut description = Description::new(thread, call, record);
    if !matches!(action, Action::Plain) {
        // SAFETY: the caller's promise.
        current::hidden(|| unsafe { device_side::finish(prepared, thread, action, &mut description) });
    }
    if let Some(duration) = duration {
        if allocates(action) && thread.settings().memory_usage != 0 {
            backtrace::write_for_allocation(active, call.wire_name(), duration);
        } else {
            backtrace::write_if_long(active, call.wire_name(), duration, || kind_of(call));
        }
        thread.write(Source::Cuda, |writer| {
            if let Some(kernel) = description.kernel {
                description.record.kernel = writer.name_of_constant(kernel)?.into();
            }
            writer.record(kind, active.start, &description.record)
        });
        // SAFETY: the caller's promise.
        unsafe { stream_order::write(thread, active.start, action, &description) };
    }
    match action {
        Action::Init if result != SUCCESS => {
            runtime::notify(NoticeKind::CudaInitFailed, result.into(), driver::error_name(result).to_bytes());
        }
        Action::Init if !gpu::has_started() => runtime::as_overhead(Overhead::GpuStart, || {
            sys::uncancellable(|| current::hidden(|| gpu::start(thread)));
        }),
        _ => {}
    }
}
