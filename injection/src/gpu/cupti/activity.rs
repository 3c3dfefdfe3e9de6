//! CUPTI's buffers of finished work, and their records as ours.
//!
//! The two callbacks run on any thread, inside CUPTI. Their lock is never held while calling it.

use core::ffi::CStr;
use core::ptr;
use std::sync::Mutex;

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::{self, ActivityKind, Place, Span};
use cutrace_ffi::wire::gpu::{Operation, Timing, Work};
use cutrace_ffi::wire::notice::NoticeKind;

use super::api::{Api, check};
use super::{callbacks, clock};
use crate::gpu::{harvester, lock, lose, write_work};
use crate::runtime::thread::Thread;
use crate::runtime::{current, interned, process};

/// Room for about 500 kernels. One long kernel keeps back all that share its buffer.
const BUFFER_BYTES: usize = 120 << 10;
/// Past this many, lent or unread, CUPTI drops records and counts them.
const MOST_BUFFERS: usize = 2048;
const HURRY_AT: usize = 16;

/// Each by its address.
struct Buffers {
    /// Until it has been read. With the ticks at which CUPTI was given it, oldest first.
    lent: Vec<(usize, u64)>,
    /// With its bytes in use.
    completed: Vec<(usize, usize)>,
}

static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers { lent: Vec::new(), completed: Vec::new() });

pub unsafe extern "C" fn on_buffer_requested(buffer: *mut *mut u8, bytes: *mut usize, records: *mut usize) {
    let now = process::inherited_session().map_or(0, |session| session.tick_source().now());
    let lend = || {
        let mut buffers = lock(&BUFFERS);
        // SAFETY: it only allocates.
        let memory = (buffers.lent.len() < MOST_BUFFERS).then(|| unsafe { libc::malloc(BUFFER_BYTES) });
        memory.filter(|memory| !memory.is_null()).inspect(|&memory| buffers.lent.push((memory as usize, now)))
    };
    let memory = if process::is_off() { None } else { current::hidden(lend).flatten() };
    // SAFETY: CUPTI passes three places for the answer, and takes NULL as a refusal.
    unsafe {
        (*buffer, *bytes, *records) =
            memory.map_or((ptr::null_mut(), 0, 0), |memory| (memory.cast(), BUFFER_BYTES, 0))
    };
}

pub unsafe extern "C" fn on_buffer_completed(_: Ptr, _: u32, buffer: *mut u8, _: usize, used: usize) {
    current::hidden(|| {
        let mut buffers = lock(&BUFFERS);
        if buffers.lent.iter().any(|lent| lent.0 == buffer as usize) {
            buffers.completed.push((buffer as usize, used));
        }
        if buffers.completed.len() == HURRY_AT {
            harvester::hurry();
        }
    });
}

/// When the oldest buffer that has not been read was lent.
pub fn oldest_loan() -> Option<u64> {
    lock(&BUFFERS).lent.first().map(|lent| lent.1)
}

/// Writes what CUPTI gives back.
pub fn flush(thread: &Thread, api: &Api, flags: u32) {
    let (mut dropped, mut untimed) = (0, 0);
    // SAFETY: the second call stores one number.
    unsafe {
        (api.flush)(flags);
        (api.take_dropped)(ptr::null_mut(), 0, &mut dropped);
    }
    let completed = core::mem::take(&mut lock(&BUFFERS).completed);
    let clock = clock::sample(thread, api, !completed.is_empty());
    for (buffer, used) in completed {
        let mut record = ptr::null();
        // SAFETY: the buffer is ours again, and CUPTI steps through its records.
        unsafe {
            while check((api.next_record)(buffer as *mut u8, used, &mut record)).is_ok() {
                match read(record, api.version >= cupti::FIRST_VERSION_WITH_NODES) {
                    Some((_, _, work)) if callbacks::is_timed_by_events(work.correlation) => {}
                    Some((Span { start, end }, name, work)) if start != 0 && end >= start => {
                        write_work(thread, start, name, &Work { duration: end - start, clock, ..work });
                    }
                    Some(_) => untimed += 1,
                    None => {}
                }
            }
            lock(&BUFFERS).lent.retain(|lent| lent.0 != buffer);
            libc::free(buffer as Ptr);
        }
    }
    let why =
        if flags == cupti::FLUSH_FORCED { NoticeKind::GpuWorkUnfinished } else { NoticeKind::GpuWorkDropped };
    lose(thread, why, untimed, c"");
    lose(thread, NoticeKind::GpuWorkDropped, dropped, c"");
}

fn work(operation: Operation, place: Place, correlation: u32, node: Option<(u64, u32)>) -> Work {
    let (graph_node, graph) = node.unwrap_or_default();
    Work {
        operation: operation as u64,
        timing: Timing::Cupti as u64,
        correlation: callbacks::correlation(correlation),
        device: place.device.into(),
        context: place.context.into(),
        stream: place.stream.into(),
        graph: graph.into(),
        graph_node,
        ..Work::default()
    }
}

fn copy(transfer: &cupti::Transfer, work: Work) -> Work {
    Work {
        bytes: transfer.bytes,
        direction: transfer.direction.into(),
        source_memory: transfer.source_memory.into(),
        destination_memory: transfer.destination_memory.into(),
        ..work
    }
}

/// # Safety
/// `record` is one of CUPTI's, from a version that puts a node after each if `has_nodes`.
unsafe fn read(record: *const u32, has_nodes: bool) -> Option<(Span, Option<&'static CStr>, Work)> {
    // SAFETY: a record begins with its kind, which gives its layout.
    unsafe {
        let node_after = |bytes: usize| {
            has_nodes
                .then(|| record.byte_add(bytes).cast::<cupti::Node>().read())
                .map(|node| (node.node, node.graph))
        };
        Some(match ActivityKind::from_number((*record).into())? {
            ActivityKind::Kernel => {
                let kernel = &*record.cast::<cupti::Kernel>();
                let node = has_nodes
                    .then(|| record.byte_add(size_of_val(kernel)).cast::<cupti::KernelNode>().read());
                let work = Work {
                    registers: kernel.registers.into(),
                    grid: kernel.grid.map(u64::from),
                    block: kernel.block.map(u64::from),
                    static_shared_bytes: kernel.static_shared_bytes.into(),
                    dynamic_shared_bytes: kernel.dynamic_shared_bytes.into(),
                    local_bytes_per_thread: kernel.local_bytes_per_thread.into(),
                    local_bytes: kernel.local_bytes.into(),
                    grid_id: kernel.grid_id,
                    ..work(
                        Operation::Kernel,
                        kernel.place,
                        kernel.correlation,
                        node.map(|node| (node.node, node.graph)),
                    )
                };
                let name = (!kernel.name.is_null())
                    .then(|| interned::constant(CStr::from_ptr(kernel.name).to_bytes()));
                (kernel.span, name, work)
            }
            ActivityKind::Copy => {
                let record = &*record.cast::<cupti::Copy>();
                let work =
                    work(Operation::Copy, record.place, record.correlation, node_after(size_of_val(record)));
                (record.transfer.span, None, copy(&record.transfer, work))
            }
            ActivityKind::PeerCopy => {
                let record = &*record.cast::<cupti::PeerCopy>();
                let work = Work {
                    source_device: record.source_device.into(),
                    destination_device: record.destination_device.into(),
                    ..work(Operation::Copy, record.place, record.correlation, node_after(size_of_val(record)))
                };
                (record.transfer.span, None, copy(&record.transfer, work))
            }
            ActivityKind::Memset => {
                let record = &*record.cast::<cupti::Memset>();
                let work = Work {
                    bytes: record.bytes,
                    destination_memory: record.memory.into(),
                    value: record.value.into(),
                    ..work(
                        Operation::Memset,
                        record.place,
                        record.correlation,
                        node_after(size_of_val(record)),
                    )
                };
                (record.span, None, work)
            }
            ActivityKind::Graph => {
                let &cupti::Graph { correlation, span, device, graph, context, stream, .. } = &*record.cast();
                (
                    span,
                    None,
                    work(Operation::Graph, Place { device, context, stream }, correlation, Some((0, graph))),
                )
            }
        })
    }
}
