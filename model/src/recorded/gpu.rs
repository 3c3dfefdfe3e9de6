//! Decodes the records of GPU work, of memory, and of the driver's overhead.

use cutrace_ffi::wire::gpu::{self as wire, UnifiedActivity};
use cutrace_ffi::wire::{counters, vulkan};
use cutrace_format::clock::gpu::GpuClock;

use super::directory::Directory;
use crate::{
    Access, CpuPageFault, Detail, Direction, DriverActivity, DriverOverhead, Event, EventRecord, Flat, Float,
    GpuId, GpuPageFault, GpuWork, ImageId, Kernel, KernelCounter, MemoryKind, MemoryUse, Metadata, Migration,
    MigrationCause, NameId, Nanos, Operation, PoolAction, PoolEvent, SpanKind, SyncType, Synchronisation,
    ThreadId, Timing, Transfer, VulkanSpan,
};

/// How far from its work the device may reach an event, besides the time that the host took to submit both.
const EVENT_LATENCY_NANOS: u64 = 10_000;

fn memory_kind(number: u64) -> MemoryKind {
    MemoryKind::from_number(number).unwrap_or(MemoryKind::Unknown)
}

/// A GPU and the clock that timed some work on it.
pub struct Device<'a> {
    /// Those of the record: its device and its clock.
    numbers: [u64; 2],
    gpu: GpuId,
    pub clock: Option<&'a GpuClock>,
    /// The knot of the clock that was last used.
    near: usize,
}

impl<'a> Device<'a> {
    pub fn of(metadata: &'a Metadata, image: ImageId, record: &wire::Work) -> Self {
        let (gpu, clock) =
            (metadata.gpus.id_of(image, record.device as u32), metadata.gpus.clock(image, record.clock));
        Self { numbers: [record.device, record.clock], gpu, clock, near: 0 }
    }

    pub fn is_that_of(&self, record: &wire::Work) -> bool {
        self.numbers == [record.device, record.clock]
    }
}

/// `None` for an operation or a source from a later release.
#[inline(always)]
pub fn work(
    metadata: &Metadata,
    thread: ThreadId,
    device: &mut Device,
    start: u64,
    record: &wire::Work,
) -> Option<Event> {
    let timing = Timing::from_number(record.timing)?;
    let ends = device.clock.map(|clock| {
        [
            clock.convert_near(start, &mut device.near),
            clock.convert_near(start.wrapping_add(record.duration), &mut device.near),
        ]
    });
    let slack = record.slack.saturating_add(if timing == Timing::Events { EVENT_LATENCY_NANOS } else { 0 });
    let work = GpuWork {
        operation: operation(metadata, record)?,
        timing,
        error_bound: ends.map(|[start, end]| start.1.max(end.1).saturating_add(slack)),
        correlation: metadata.process_of(thread).correlation(record.correlation),
        launch: None,
        gpu: device.gpu,
        device: record.device as u32,
        context: record.context,
        green_context: None,
        stream: record.stream,
        graph: (record.graph != 0).then_some(record.graph),
        graph_node: (record.graph_node != 0).then_some(record.graph_node),
    };
    let [start, end] = ends.map_or([Nanos(0), Nanos(record.duration as i64)], |ends| ends.map(|end| end.0));
    Some(Event::new(thread, start, Some(end.max(start)), Detail::GpuWork(work)))
}

#[inline(always)]
fn operation(metadata: &Metadata, record: &wire::Work) -> Option<Operation> {
    let (bytes, destination) = (record.bytes, memory_kind(record.destination_memory));
    Some(match wire::Operation::from_number(record.operation)? {
        wire::Operation::Kernel => Operation::Kernel(Kernel {
            name: metadata.names.by_stored_number(record.name),
            grid: record.grid.map(|side| side as u32),
            block: record.block.map(|side| side as u32),
            registers: record.registers as u32,
            static_shared_bytes: record.static_shared_bytes as u32,
            dynamic_shared_bytes: record.dynamic_shared_bytes as u32,
            local_bytes_per_thread: record.local_bytes_per_thread as u32,
            local_bytes: record.local_bytes,
            grid_id: record.grid_id,
            is_measured: record.is_measured != 0,
        }),
        wire::Operation::Copy => {
            let direction = Direction::from_number(record.direction).unwrap_or(Direction::Unknown);
            let peers = (record.source_device != record.destination_device)
                .then_some([record.source_device as u32, record.destination_device as u32]);
            Operation::Copy(Transfer {
                bytes,
                direction,
                source: memory_kind(record.source_memory),
                destination,
                peers,
                migration: None,
            })
        }
        wire::Operation::Memset => {
            Operation::Memset { bytes, value: record.value as u32, memory: destination }
        }
        wire::Operation::Graph => Operation::Graph,
        wire::Operation::CommandBuffer => {
            Operation::CommandBuffer { name: metadata.names.by_stored_number(record.name) }
        }
    })
}

pub fn memory_use(metadata: &Metadata, image: ImageId, record: &wire::MemoryUse) -> MemoryUse {
    MemoryUse {
        correlation: metadata.image(image).correlation(record.correlation),
        address: record.address,
        bytes: record.bytes,
        memory: memory_kind(record.memory),
        device: record.device as u32,
        context: record.context,
        is_freed: record.is_freed != 0,
    }
}

/// The length in ticks, if it has one, and the event.
pub fn stream_order(
    metadata: &Metadata,
    image: ImageId,
    record: &wire::StreamOrder,
) -> (Option<u64>, Option<Detail>) {
    let &wire::StreamOrder { stream, event, context, .. } = record;
    let (device, correlation) = (record.device as u32, metadata.image(image).correlation(record.correlation));
    if record.sync_type == 0 {
        let recorded = EventRecord { device, context, stream, correlation, event };
        return (None, Some(Detail::Flat(Flat::EventRecord(recorded))));
    }
    let sync_type = SyncType::from_number(record.sync_type).unwrap_or(SyncType::Unknown);
    let wait = Synchronisation { device, context, stream, correlation, sync_type, event };
    (Some(record.duration), Some(Detail::Flat(Flat::Synchronisation(wait))))
}

/// The start, the end, and the bound of their error. `None` if the clock has no samples.
fn times(
    metadata: &Metadata,
    image: ImageId,
    clock: u64,
    start: u64,
    duration: u64,
) -> Option<(Nanos, Nanos, u64)> {
    let clock = metadata.gpus.clock(image, clock)?;
    let [start, end] = [start, start.wrapping_add(duration)].map(|time| clock.convert(time));
    Some((start.0, end.0.max(start.0), start.1.max(end.1)))
}

/// A migration or a page fault. `thread` is the one that wrote the record.
pub fn unified_memory(
    metadata: &Metadata,
    thread: ThreadId,
    start: u64,
    record: &wire::UnifiedMemory,
) -> Option<Event> {
    let (image, &wire::UnifiedMemory { address, value, cause, .. }) = (metadata.thread(thread).image, record);
    let (start, end, error) = times(metadata, image, record.clock, start, record.duration)?;
    let (device, destination) = (record.device as u32, record.destination_device as u32);
    let direction = match UnifiedActivity::from_number(record.activity)? {
        UnifiedActivity::HostToDevice => Direction::UnifiedHostToDevice,
        UnifiedActivity::DeviceToHost => Direction::UnifiedDeviceToHost,
        UnifiedActivity::DeviceToDevice => Direction::UnifiedDeviceToDevice,
        UnifiedActivity::CpuPageFault => {
            let (function, module) = (NameId::EMPTY, NameId::EMPTY);
            let fault = CpuPageFault { address, instruction: value, function, module, is_unresolved: 1 };
            return Some(Event::new(thread, start, None, Detail::Flat(Flat::CpuPageFault(fault))));
        }
        UnifiedActivity::GpuPageFault => {
            let access = Access::from_number(cause).unwrap_or(Access::Unknown);
            let fault = GpuPageFault { device, address, count: value, access };
            return Some(Event::new(thread, start, Some(end), Detail::Flat(Flat::GpuPageFault(fault))));
        }
    };
    let cause = MigrationCause::from_number(cause).unwrap_or(MigrationCause::Unknown);
    let transfer = Transfer {
        bytes: value,
        direction,
        source: MemoryKind::Managed,
        destination: MemoryKind::Managed,
        peers: (device != destination).then_some([device, destination]),
        migration: Some(Migration { cause, address }),
    };
    let work = GpuWork {
        operation: Operation::Copy(transfer),
        timing: Timing::Cupti,
        error_bound: Some(error.saturating_add(record.slack)),
        correlation: 0,
        launch: None,
        gpu: metadata.gpus.id_of(image, device),
        device,
        context: 0,
        green_context: None,
        stream: 0,
        graph: None,
        graph_node: None,
    };
    Some(Event::new(thread, start, Some(end), Detail::GpuWork(work)))
}

/// The event is on the thread that was held up, or else on `writer`, the one that wrote the record.
pub fn driver_overhead(
    metadata: &Metadata,
    directory: &Directory,
    writer: ThreadId,
    start: u64,
    record: &wire::DriverOverhead,
) -> Option<Event> {
    let image = metadata.thread(writer).image;
    let (start, end, _) = times(metadata, image, record.clock, start, record.duration)?;
    let overhead = DriverOverhead {
        correlation: metadata.image(image).correlation(record.correlation),
        name: metadata.names.by_stored_number(record.name),
        activity: DriverActivity::from_number(record.activity).unwrap_or(DriverActivity::Unknown),
    };
    let thread = directory.thread_of_image(image, record.tid as u32).unwrap_or(writer);
    Some(Event::new(thread, start, Some(end), Detail::Flat(Flat::DriverOverhead(overhead))))
}

pub fn vulkan_span(
    metadata: &Metadata,
    thread: ThreadId,
    start: u64,
    record: &vulkan::Span,
) -> Option<Event> {
    let image = metadata.thread(thread).image;
    let (start, end, _) = times(metadata, image, record.clock, start, record.duration)?;
    let span = VulkanSpan {
        name: metadata.names.by_stored_number(record.name),
        kind: SpanKind::from_number(record.kind).unwrap_or(SpanKind::Unknown),
        device: record.device as u32,
        queue: record.queue,
        correlation: metadata.image(image).correlation(record.correlation),
    };
    Some(Event::new(thread, start, Some(end), Detail::Flat(Flat::VulkanSpan(span))))
}

pub fn graph_node(metadata: &Metadata, record: &cutrace_ffi::wire::gpu::GraphNode) -> Detail {
    let [ranges, operators, modules, stack] = [record.ranges, record.operators, record.modules, record.stack]
        .map(|number| metadata.names.by_stored_number(number));
    Detail::Flat(Flat::GraphNode(crate::GraphNode { node: record.node, ranges, operators, modules, stack }))
}

pub fn pool_event(record: &wire::PoolEvent) -> Detail {
    Detail::Flat(Flat::PoolEvent(PoolEvent {
        action: PoolAction::from_number(record.action).unwrap_or(PoolAction::Unknown),
        address: record.address,
        bytes: record.bytes,
        allocated: record.allocated,
        reserved: record.reserved,
        device: record.device as u32,
        is_on_host: record.is_on_host as u32,
    }))
}

pub fn kernel_counter(metadata: &Metadata, image: ImageId, record: &counters::KernelCounter) -> Detail {
    let [kernel, metric, unit] =
        [record.kernel, record.metric, record.unit].map(|number| metadata.names.by_stored_number(number));
    Detail::Flat(Flat::KernelCounter(KernelCounter {
        kernel,
        metric,
        value: Float::new(f64::from_bits(record.value)),
        unit,
        device: record.device as u32,
        correlation: metadata.image(image).correlation(record.correlation),
        blocks: record.blocks,
        threads: record.threads as u32,
        passes: record.passes as u32,
    }))
}
