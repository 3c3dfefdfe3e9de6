//! Records which stream, event or context a call has waited for, and where each event was recorded. A reader then
//! knows which work every wait depended on, whichever source timed that work.
//!
//! Runs in CUDA calls only.

use cutrace_ffi::Ptr;
use cutrace_ffi::cuda::{Action, Awaited, Stream};
use cutrace_ffi::wire::gpu::{NO_ID, StreamOrder, SyncType};
use cutrace_ffi::wire::record::Kind;
use cutrace_ffi::wire::session::Source;

use super::description::{Description, explicit_stream};
use crate::gpu::driver::{self, call, query};
use crate::gpu::{self, ids};
use crate::runtime::current;
use crate::runtime::thread::Thread;

/// # Safety
/// `action` and `description` are those of the call that began at `start`, and has just returned.
#[inline]
pub(super) unsafe fn write(thread: &Thread, start: u64, action: &Action, description: &Description) {
    let null = core::ptr::null_mut();
    let (sync_type, stream, event, context) = match *action {
        Action::RecordEvent { event, stream } => (None, Some(stream), Some(event), null),
        Action::AwaitEvent { event, stream } => {
            (Some(SyncType::StreamWaitEvent), Some(stream), Some(event), null)
        }
        Action::Wait(Awaited::Event(event)) => (Some(SyncType::Event), None, Some(event), null),
        Action::Wait(Awaited::OneStream(stream)) => (Some(SyncType::Stream), Some(stream), None, null),
        Action::Wait(Awaited::WholeContext(context)) => (Some(SyncType::Context), None, None, context),
        _ => return,
    };
    if !description.succeeded() || gpu::timing().is_none() || !gpu::is_owner(thread) {
        return;
    }
    let order = StreamOrder {
        duration: description.record.duration,
        correlation: description.record.correlation,
        sync_type: sync_type.map_or(0, |sync_type| sync_type as u64),
        event: event.map_or(NO_ID, |event| event as u64),
        ..StreamOrder::default()
    };
    let stream = stream.map(|stream| explicit_stream(description.call, stream) as Stream);
    // SAFETY: the driver has just accepted both.
    if let Some(order) = current::hidden(|| unsafe { with_ids(order, stream, context) }).flatten() {
        thread.write(Source::Tracer, |writer| writer.record(Kind::StreamOrder, start, &order));
    }
}

/// `None` if the call has only become part of a graph. A null `context` means the current one.
///
/// # Safety
/// The driver has just accepted the stream and the context.
unsafe fn with_ids(order: StreamOrder, stream: Option<Stream>, context: Ptr) -> Option<StreamOrder> {
    // SAFETY: the caller's promise.
    unsafe {
        let stream = match stream {
            // Asking for the id of a stream would break its capture.
            Some(stream) if driver::is_capturing(stream) != Ok(false) => return None,
            // Drivers before CUDA 12 have no ids.
            Some(stream) => {
                query(|out| call!(cuStreamGetId(stream => Stream, out => *mut u64))).unwrap_or(NO_ID)
            }
            None => NO_ID,
        };
        let context = if context.is_null() { driver::current_context() as Ptr } else { context };
        let device = query(|out| call!(cuCtxGetDevice(out => *mut u32))).unwrap_or(0).into();
        let context = if context.is_null() { 0 } else { ids::context_id(context) };
        Some(StreamOrder { stream, context, device, ..order })
    }
}
