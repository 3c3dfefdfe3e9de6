//! The launch, in a capture, of a kernel that this thread has launched recently. It is by far the most frequent call,
//! and needs no description.
//!
//! Runs in CUDA calls only.

use core::ffi::CStr;

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::{Action, LaunchConfig, Stream};
use cutrace_ffi::wire::gpu::{Timing, Work};
use cutrace_ffi::wire::record::PackedLaunch;
use cutrace_ffi::wire::session::{Backtraced, Source};

use super::description::{explicit_stream, identify, kernel_work};
use super::{kernels, progress};
use crate::gpu::cupti::ledger::LaunchKind;
use crate::gpu::cupti::switch::{self, Submission};
use crate::gpu::events::{Stopwatch, Untimed};
use crate::gpu::{self, counters, cupti};
use crate::runtime::name_cache::SentName;
use crate::runtime::open_calls::{self, ActiveCall};
use crate::runtime::thread::{RecentKernel, Thread};
use crate::runtime::writer::Writer;
use crate::runtime::{backtrace, current};

#[derive(Clone, Copy)]
pub(super) struct KnownLaunch {
    pub active: ActiveCall,
    /// Set if CUPTI times the kernel.
    pub submission: Option<Submission>,
    /// [`Self::start_stopwatch`] must come before the call.
    pub needs_events: bool,
    function: Ptr,
    config: LaunchConfig,
    kernel: &'static CStr,
    sent: SentName,
}

/// The events around a kernel, and its [`kernels::resources_of`].
pub(super) type KernelStopwatch = (Stopwatch, [u32; 3]);

impl KnownLaunch {
    /// Enters the call. `None` for any other call, and if counters or a change of the source have a part in this one.
    ///
    /// # Safety
    /// `action` was built from the arguments that the driver is about to be given.
    #[inline(always)]
    pub unsafe fn begin(call: CudaCall, action: &Action) -> Option<Self> {
        let (Action::Launch { function, .. } | Action::LaunchEx { function, .. }) = *action else {
            return None;
        };
        let thread = open_calls::thread_outside_calls(Source::Cuda)?;
        if !thread.is_capturing() || !gpu::is_owner(thread) || counters::is_on() {
            return None;
        }
        let kernel = kernels::recent_name(thread, function)?;
        let sent = thread.recent_kernel(function).get().sent;
        let config = match *action {
            Action::Launch { grid, block, shared, stream, .. } => {
                LaunchConfig { grid, block, shared_bytes: shared, stream }
            }
            // SAFETY: the driver would read it first thing, too.
            Action::LaunchEx { config, .. } => *unsafe { config.as_ref() }?,
            _ => return None,
        };
        cupti::thread_ids::announce(thread);
        // Once the submission is counted, CUPTI stays as it is.
        let submission = Submission::begin(true);
        let needs_events = match (submission, gpu::timing()) {
            (None, None) => false,
            (None, Some(Timing::Events)) => true,
            (Some(_), Some(Timing::Cupti)) if switch::is_on() => false,
            _ => {
                submission?.end();
                return None;
            }
        };
        let active = open_calls::enter_outermost(thread, call.wire_name());
        Some(Self { active, submission, needs_events, function, config, kernel, sent })
    }

    /// `None` if the library has failed.
    ///
    /// # Safety
    /// The driver is about to be given the launch.
    #[inline(always)]
    pub unsafe fn start_stopwatch(&self, call: CudaCall) -> Option<Result<KernelStopwatch, Untimed>> {
        let (thread, function) = (self.active.thread, self.function);
        let stream = explicit_stream(call, self.config.stream) as Stream;
        current::hidden(move || {
            let mut resources = [0; 3];
            let load = |device| resources = kernels::resources_of(function, device);
            // SAFETY: the caller's promise.
            let stopwatch = unsafe { Stopwatch::start(thread, stream, load) }?;
            Ok((stopwatch, resources))
        })
    }

    /// # Safety
    /// The driver has just accepted the launch.
    #[inline(always)]
    pub unsafe fn record(&self, call: CudaCall, duration: u64, stopwatch: Option<&KernelStopwatch>) {
        let Self { active, kernel, config, .. } = *self;
        let (thread, stream) = (active.thread, explicit_stream(call, config.stream));
        let (correlation, kind) = identify(thread);
        if let Some((stopwatch, resources)) = stopwatch {
            let describe = move |_| (Work { correlation, ..kernel_work(&config, *resources) }, Some(kernel));
            current::hidden(move || stopwatch.stop(thread, describe));
        } else if self.submission.is_some() {
            let ticks = active.start..active.start + duration;
            // SAFETY: the caller's promise.
            current::hidden(move || unsafe {
                progress::post_launch(thread, correlation, LaunchKind::Kernel(Some(kernel)), stream, ticks)
            });
        }
        backtrace::write_if_long(active, call.wire_name(), duration, || Backtraced::Kernel);
        thread.write(
            Source::Cuda,
            #[inline(always)]
            |writer| {
                let (name, LaunchConfig { grid, block, shared_bytes, .. }) = (call.wire_name(), config);
                let kernel = writer
                    .number_of(self.sent)
                    .or_else(|| send_name(thread, self.function, kernel, writer))?;
                let launch =
                    PackedLaunch { duration, correlation, stream, name, kernel, shared_bytes, grid, block };
                writer.packed_launch(kind, active.start, &launch)
            },
        );
    }
}

/// Keeps the name's number with the handle, since each look-up would wait for memory that the driver has evicted.
#[cold]
#[inline(never)]
fn send_name(thread: &Thread, handle: Ptr, kernel: &'static CStr, writer: Writer) -> Option<u16> {
    let (sent, recent) = (writer.send_constant(kernel)?, thread.recent_kernel(handle));
    if recent.get().name.is_some_and(|name| core::ptr::eq(name, kernel)) {
        recent.set(RecentKernel { sent, ..recent.get() });
    }
    writer.number_of(sent)
}
