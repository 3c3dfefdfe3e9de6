//! What happens around a driver call: it is timed, described from its arguments, and written.
//!
//! Runs in CUDA calls only.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::{Action, CuResult, LEGACY_STREAM, LaunchConfig, PER_THREAD_STREAM, SUCCESS, Stream};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::record::{self, Asked, Kind};
use cutrace_ffi::wire::session::Source;

use super::{copies, driver, kernel_names};
use crate::runtime::open_calls::{self, Entered};
use crate::runtime::{self, current, process};

static CORRELATION_IDS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub(super) fn begin(call: CudaCall) -> Option<Entered> {
    let entered = open_calls::enter(Source::Cuda, call.wire_name());
    if call == CudaCall::cuProfilerStop && entered.is_none() {
        flush();
    }
    entered
}

fn flush() {
    if let Some(session) = process::session() {
        session.flush();
    }
}

/// # Safety
/// `action` was built from the arguments for which the driver has just returned `result`.
#[inline(never)]
pub(super) unsafe fn end(call: CudaCall, action: &Action, entered: Entered, result: CuResult) {
    let Some(duration) = entered.leave() else { return };
    let thread = entered.thread;
    let mut description = Description {
        call,
        succeeded: result == SUCCESS,
        kernel: None,
        record: record::CudaCall {
            name: call.wire_name().into(),
            duration,
            correlation: thread.correlation_ids.next(&CORRELATION_IDS),
            result: result.into(),
            ..Default::default()
        },
    };
    if !matches!(action, Action::Plain) {
        // SAFETY: the caller's promise.
        current::hidden(|| unsafe { description.add(action) });
    }
    thread.write(Source::Cuda, |writer| {
        if let Some(kernel) = description.kernel {
            description.record.kernel = writer.name_of_constant(kernel)?.into();
        }
        writer.record(Kind::CudaCall, entered.start, &description.record)
    });
    match action {
        Action::Init if result != SUCCESS => {
            runtime::notify(NoticeKind::CudaInitFailed, result.into(), driver::error_name(result).to_bytes());
        }
        Action::Init => runtime::notify(NoticeKind::CudaStarted, 0, b""),
        Action::ProfilerStop => flush(),
        _ => {}
    }
}

struct Description {
    call: CudaCall,
    succeeded: bool,
    kernel: Option<&'static CStr>,
    record: record::CudaCall,
}

impl Description {
    /// # Safety
    /// As for [`end`]. Pointers are followed only after a success, which shows that they are good.
    unsafe fn add(&mut self, action: &Action) {
        // SAFETY: see above.
        unsafe {
            match *action {
                Action::OnStream(stream) | Action::LaunchGraph { stream, .. } => {
                    self.on(Asked::StreamCall, stream, 0)
                }
                Action::Launch { function, grid, block, shared, stream } => {
                    self.launch(function, &LaunchConfig { grid, block, shared_bytes: shared, stream });
                }
                Action::Memset { size: [width, height, element], stream, .. } => {
                    self.on(Asked::Memset, stream, width.saturating_mul(height).saturating_mul(element));
                }
                Action::Copy(transfer, stream) => {
                    if let Some((direction, bytes)) = copies::measure(transfer, self.succeeded) {
                        self.on(Asked::Copy, stream, bytes);
                        self.record.direction = direction as u64;
                    }
                }
                Action::Allocate { bytes, .. } => self.allocation(bytes),
                _ if !self.succeeded => {}
                Action::LaunchEx { function, config } => self.launch(function, &*config),
                Action::LaunchOnDevices(first) => self.launch((*first).function, &(*first).config),
                Action::AllocatePitched { pitch, height, .. } => {
                    self.allocation((*pitch).saturating_mul(height))
                }
                Action::AllocateArray { out } => self.allocation(copies::array_bytes(*out).unwrap_or(0)),
                Action::FindKernel { out, owner, name } => {
                    kernel_names::remember(*out, owner, CStr::from_ptr(name))
                }
                Action::AliasKernel { out, kernel } => kernel_names::alias(*out, kernel),
                Action::Unload(owner) => kernel_names::forget(owner),
                Action::DestroyContext(_) | Action::ReleaseDevice(_) => {
                    kernel_names::forget(core::ptr::null_mut())
                }
                Action::Plain | Action::Init | Action::Free(_) | Action::ProfilerStop => {}
            }
        }
    }

    fn on(&mut self, asked: Asked, stream: Stream, bytes: usize) {
        self.record.asked = asked as u64;
        self.record.bytes = bytes as u64;
        self.record.stream = match stream as u64 {
            0 if self.call.is_per_thread() => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            handle => handle,
        };
    }

    fn launch(&mut self, function: Ptr, config: &LaunchConfig) {
        self.on(Asked::Launch, config.stream, config.shared_bytes as usize);
        self.record.grid = config.grid.map(u64::from);
        self.record.block = config.block.map(u64::from);
        self.kernel = kernel_names::name_of(function, self.succeeded);
    }

    fn allocation(&mut self, bytes: usize) {
        self.record.asked = Asked::Allocation as u64;
        self.record.bytes = bytes as u64;
    }
}
