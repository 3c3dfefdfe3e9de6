//! What a call means on the device: work to time with events, memory to count, or the end of a context.
//!
//! Runs in CUDA calls only.

use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::{Action, Allocation, Stream};
use cutrace_ffi::wire::gpu::{MemoryKind, MemoryUse, Timing};
use cutrace_ffi::wire::notice::NoticeKind;

use super::description::{Description, explicit_stream};
use super::{copies, kernels};
use crate::gpu::contexts::{self, Ending};
use crate::gpu::events::{Stopwatch, Untimed};
use crate::gpu::{self, cupti, driver, memory};
use crate::runtime::current;
use crate::runtime::open_calls::Entered;
use crate::runtime::thread::Thread;

/// What had to be done before the real call.
#[derive(Clone, Copy)]
pub(super) enum Prepared {
    Nothing,
    ForCupti(cupti::Submission),
    Timing(Stopwatch),
    Untimed(Untimed),
    Freeing(memory::Allocated),
    Ending(Ending),
}

impl Prepared {
    /// # Safety
    /// `action` was built from the arguments that the driver is about to be given.
    #[inline(always)]
    pub unsafe fn new(Entered { thread, start, .. }: Entered, call: CudaCall, action: &Action) -> Self {
        // SAFETY: the caller's promise. The driver would read a launch's configuration first thing, too.
        unsafe {
            let time = |stream, function| {
                (start != 0).then_some(())?;
                let with_events =
                    || start_stopwatch(thread, explicit_stream(call, stream) as Stream, function);
                cupti::Submission::begin(thread)
                    .map(Self::ForCupti)
                    .or_else(|| (gpu::timing() == Some(Timing::Events)).then(with_events))
            };
            let prepared = match *action {
                _ if !gpu::is_owner(thread) => None,
                Action::Launch { function, stream, .. } => time(stream, Some(function)),
                Action::LaunchEx { function, config } if gpu::timing().is_some() => {
                    config.as_ref().and_then(|config| time(config.stream, Some(function)))
                }
                Action::LaunchGraph { stream, .. }
                | Action::Copy(_, stream)
                | Action::Memset { stream, .. } => time(stream, None),
                Action::Free(address) if thread.settings().memory_usage != 0 => {
                    current::hidden(|| memory::take(address)).flatten().map(Self::Freeing)
                }
                Action::Teardown(teardown) => {
                    current::hidden(|| contexts::begin_ending(thread, teardown)).flatten().map(Self::Ending)
                }
                _ => None,
            };
            prepared.unwrap_or(Self::Nothing)
        }
    }

    /// Also fills in `description`. Runs hidden.
    ///
    /// # Safety
    /// `action` is that of the call that has just returned.
    pub unsafe fn finish(self, thread: &Thread, action: &Action, description: &mut Description) {
        let (succeeded, correlation) = (description.succeeded(), description.record.correlation);
        thread.cupti_ids.is_timed_by_events.set(false);
        match self {
            // The second event must not wait for the description.
            Self::Timing(stopwatch) if succeeded => {
                return stopwatch.stop(thread, |device| {
                    // SAFETY: the caller's promise.
                    unsafe { description.add(action) };
                    (description.work(action, device), description.kernel)
                });
            }
            Self::Timing(stopwatch) => stopwatch.cancel(),
            Self::Freeing(allocated) if succeeded => allocated.free(thread, correlation),
            Self::Freeing(allocated) => allocated.put_back(),
            Self::Ending(ending) => ending.finish(thread, succeeded, correlation),
            Self::ForCupti(submission) => submission.end(),
            Self::Untimed(untimed) if succeeded => untimed.count(thread),
            Self::Untimed(_) | Self::Nothing => {}
        }
        // SAFETY: the caller's promise.
        unsafe { description.add(action) };
        match *action {
            _ if !succeeded || !gpu::is_owner(thread) => {}
            Action::Retain(device) => contexts::count_retain(device),
            Action::LaunchOnDevices(_) if gpu::timing() == Some(Timing::Events) => {
                gpu::lose(thread, NoticeKind::GpuEventsFailed, 1, c"a launch on several devices at once");
            }
            // SAFETY: the caller's promise.
            _ if thread.settings().memory_usage != 0 => unsafe { count_memory(thread, action, description) },
            _ => {}
        }
    }
}

/// # Safety
/// The driver is about to be given these.
#[inline(never)]
unsafe fn start_stopwatch(thread: &Thread, stream: Stream, function: Option<cutrace_ffi::Ptr>) -> Prepared {
    // Asking about a kernel loads it, which would otherwise count as part of its first run.
    let load = |device| _ = function.map(|function| kernels::resources_of(function, device));
    // SAFETY: the caller's promise.
    let Some(stopwatch) = current::hidden(|| unsafe { Stopwatch::start(thread, stream, load) }) else {
        return Prepared::Nothing;
    };
    thread.cupti_ids.is_timed_by_events.set(stopwatch.is_ok());
    stopwatch.map_or_else(Prepared::Untimed, Prepared::Timing)
}

/// # Safety
/// The call has succeeded.
unsafe fn count_memory(thread: &Thread, action: &Action, description: &Description) {
    // SAFETY: the caller's promise shows that the pointers are good.
    unsafe {
        let (address, memory, device, outlives_context) = match *action {
            Action::Allocate { out, kind: Allocation::Pinned, .. } => (*out, MemoryKind::Pinned, None, false),
            Action::Allocate { out, kind: Allocation::Managed, .. } => {
                (*out, MemoryKind::Managed, None, false)
            }
            Action::Allocate { out, kind: Allocation::Device, .. } | Action::AllocatePitched { out, .. } => {
                (*out, MemoryKind::Device, None, false)
            }
            Action::Allocate { out, kind: Allocation::Pooled(stream), .. } => {
                if driver::is_capturing(explicit_stream(description.call, stream) as Stream) == Ok(true) {
                    return;
                }
                let side = copies::side_of_pointer(*out);
                (
                    *out,
                    if side.memory == MemoryKind::Pinned { side.memory } else { MemoryKind::Device },
                    side.device,
                    true,
                )
            }
            Action::Map { address, handle } => return memory::map(address, handle),
            Action::Unmap { address, bytes } => {
                return memory::unmap(
                    thread,
                    address..address.saturating_add(bytes as u64),
                    description.record.correlation,
                );
            }
            Action::Allocate { out, kind: Allocation::Physical(properties), .. } => {
                let device = (*properties).device();
                (*out, device.map_or(MemoryKind::Pinned, |_| MemoryKind::Device), device, true)
            }
            Action::AllocateArray { out } => (*out, MemoryKind::Array, None, false),
            _ => return,
        };
        let (correlation, bytes) = (description.record.correlation, description.record.bytes);
        let record = MemoryUse { correlation, address, bytes, memory: memory as u64, ..MemoryUse::default() };
        memory::allocate(thread, record, device, outlives_context);
    }
}
