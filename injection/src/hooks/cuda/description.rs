//! What a call asked for, read from its arguments after it has returned.
//!
//! Runs in CUDA calls only, hidden.

use core::ffi::CStr;

use cutrace_ffi::Ptr;
use cutrace_ffi::calls::CudaCall;
use cutrace_ffi::cuda::{Action, Awaited, LEGACY_STREAM, LaunchConfig, PER_THREAD_STREAM, SUCCESS, Stream};
use cutrace_ffi::wire::gpu::{MemoryKind, Operation, Work};
use cutrace_ffi::wire::record::{self, CudaRequest, Direction, Kind};

use super::copies::{self, CopyInfo};
use super::kernels;
use crate::gpu::driver::{self, Queue};
use crate::gpu::{self, cupti};
use crate::runtime::thread::Thread;

/// Replaces the null stream with the handle of the legacy or the per-thread stream, whichever `call` means by it.
#[inline(always)]
pub(super) fn explicit_stream(call: CudaCall, stream: Stream) -> u64 {
    match stream as u64 {
        0 if call.is_per_thread() => PER_THREAD_STREAM,
        0 => LEGACY_STREAM,
        handle => handle,
    }
}

pub(super) fn queue_of(thread: &Thread, call: CudaCall, stream: Stream) -> Queue {
    Queue::new(thread, explicit_stream(call, stream), driver::current_context)
}

/// The id of the call that has just returned, and whether it was made by a call of the runtime, whose id it then shares.
#[inline(always)]
pub(super) fn identify(thread: &Thread) -> (u64, Kind) {
    let ids = &thread.cupti_ids;
    let (of_runtime_call, of_driver_call) = (ids.of_runtime_call.get(), ids.of_driver_call.take());
    if of_runtime_call != 0 && [0, of_runtime_call].contains(&of_driver_call) && cupti::is_subscribed() {
        (of_runtime_call, Kind::NestedDriverCall)
    } else if of_driver_call != 0 {
        (of_driver_call, Kind::DriverCall)
    } else {
        (gpu::ids::own_correlation_id(thread), Kind::DriverCall)
    }
}

/// A kernel's work, as far as its launch and its [`kernels::resources_of`] tell.
#[inline(always)]
pub(super) fn kernel_work(config: &LaunchConfig, resources: [u32; 3]) -> Work {
    let [registers, static_shared_bytes, local_bytes_per_thread] = resources.map(u64::from);
    Work {
        operation: Operation::Kernel as u64,
        registers,
        grid: config.grid.map(u64::from),
        block: config.block.map(u64::from),
        static_shared_bytes,
        dynamic_shared_bytes: config.shared_bytes.into(),
        local_bytes_per_thread,
        ..Work::default()
    }
}

pub(super) struct Description {
    thread: &'static Thread,
    pub call: CudaCall,
    pub record: record::CudaCall,
    pub kernel: Option<&'static CStr>,
    function: Ptr,
    config: LaunchConfig,
    copy: Option<CopyInfo>,
}

impl Description {
    pub fn new(thread: &'static Thread, call: CudaCall, record: record::CudaCall) -> Self {
        let null = core::ptr::null_mut();
        let config = LaunchConfig { grid: [0; 3], block: [0; 3], shared_bytes: 0, stream: null };
        Self { thread, call, record, kernel: None, function: null, config, copy: None }
    }

    pub fn succeeded(&self) -> bool {
        self.record.result == SUCCESS.into()
    }

    /// # Safety
    /// `action` is the call's. Pointers are followed only after a success, which shows that they are good.
    pub unsafe fn add(&mut self, action: &Action) {
        // SAFETY: see above.
        unsafe {
            match *action {
                Action::OnStream(stream)
                | Action::Wait(Awaited::OneStream(stream))
                | Action::RecordEvent { stream, .. }
                | Action::AwaitEvent { stream, .. }
                | Action::BeginCapture(stream)
                | Action::EndCapture(stream) => self.set_request(CudaRequest::StreamCall, stream, 0),
                Action::LaunchGraph { stream, .. } => self.set_request(CudaRequest::GraphLaunch, stream, 0),
                Action::Launch { function, grid, block, shared, stream } => {
                    self.launch(function, &LaunchConfig { grid, block, shared_bytes: shared, stream });
                }
                Action::Memset { size: [width, height, element], stream, .. } => {
                    self.set_request(
                        CudaRequest::Memset,
                        stream,
                        width.saturating_mul(height).saturating_mul(element),
                    );
                }
                Action::Copy(transfer, stream) => {
                    self.copy = copies::measure(transfer, self.succeeded());
                    if let Some(copy) = self.copy {
                        self.set_request(CudaRequest::Copy, stream, copy.bytes);
                        self.record.direction = copy.direction as u64;
                    }
                }
                Action::Allocate { bytes, .. } => self.allocation(bytes),
                _ if !self.succeeded() => {}
                Action::LaunchEx { function, config } => self.launch(function, &*config),
                Action::LaunchOnDevices(first) => self.launch((*first).function, &(*first).config),
                Action::AllocatePitched { pitch, height, .. } => {
                    self.allocation((*pitch).saturating_mul(height))
                }
                Action::AllocateArray { out } => self.allocation(copies::array_bytes(*out).unwrap_or(0)),
                Action::FindKernel { out, owner, name } => {
                    kernels::remember(*out, owner, CStr::from_ptr(name))
                }
                Action::AliasKernel { out, kernel } => kernels::alias(*out, kernel),
                Action::Unload(owner) => kernels::forget(owner),
                Action::Teardown(_) => kernels::forget(core::ptr::null_mut()),
                Action::Plain
                | Action::Init
                | Action::Wait(_)
                | Action::Instantiate { .. }
                | Action::SwitchNode(_)
                | Action::Free(_)
                | Action::Map { .. }
                | Action::Unmap { .. }
                | Action::Retain(_)
                | Action::ProfilerStart
                | Action::ProfilerStop => {}
            }
        }
    }

    fn set_request(&mut self, request: CudaRequest, stream: Stream, bytes: usize) {
        self.record.request = request as u64;
        self.record.bytes = bytes as u64;
        self.record.stream = explicit_stream(self.call, stream);
    }

    fn launch(&mut self, function: Ptr, config: &LaunchConfig) {
        self.set_request(CudaRequest::Launch, config.stream, config.shared_bytes as usize);
        (self.record.grid, self.record.block) = (config.grid.map(u64::from), config.block.map(u64::from));
        (self.function, self.config) = (function, *config);
        self.kernel = kernels::name_of(self.thread, function, self.succeeded());
    }

    fn allocation(&mut self, bytes: usize) {
        self.record.request = CudaRequest::Allocation as u64;
        self.record.bytes = bytes as u64;
    }

    /// The kinds of memory of the source and the destination, if the call is a copy.
    pub fn copied_memory(&self) -> Option<[MemoryKind; 2]> {
        self.copy.map(|copy| [copy.from.memory, copy.to.memory])
    }

    /// The work that a successful call has put on `device`, as far as its arguments tell.
    pub fn work(&self, action: &Action, device: i32) -> Work {
        let record::CudaCall { correlation, bytes, direction, .. } = self.record;
        let work =
            |operation: Operation| Work { correlation, operation: operation as u64, ..Work::default() };
        match *action {
            Action::LaunchGraph { graph, .. } => {
                Work { graph: kernels::id_of_graph(graph), ..work(Operation::Graph) }
            }
            Action::Memset { to, value, .. } => {
                let memory = copies::side_of_pointer(to).memory;
                Work {
                    bytes,
                    value: value.into(),
                    destination_memory: memory as u64,
                    ..work(Operation::Memset)
                }
            }
            Action::Copy(..) => {
                let sides = self.copy.map(|copy| [copy.from, copy.to]);
                let [source_memory, destination_memory] =
                    self.copied_memory().unwrap_or([MemoryKind::Unknown; 2]).map(|kind| kind as u64);
                let peers = sides.filter(|_| direction == Direction::PeerToPeer as u64);
                let [source_device, destination_device] =
                    peers.map_or([0; 2], |sides| sides.map(|side| side.device.unwrap_or(0) as u64));
                Work {
                    bytes,
                    direction,
                    source_memory,
                    destination_memory,
                    source_device,
                    destination_device,
                    ..work(Operation::Copy)
                }
            }
            _ => Work {
                correlation,
                is_measured: self.thread.cupti_ids.is_measured.get().into(),
                ..kernel_work(&self.config, kernels::resources_of(self.function, device))
            },
        }
    }
}
