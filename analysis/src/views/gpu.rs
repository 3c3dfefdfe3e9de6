//! The views `kernels` and `copies`.

use cutrace_model::{
    Event, GpuWork, Kernel, KernelClass, MemoryKind, Operation, Trace, WHOLE_GRAPH, queue_number,
};

use super::columns::{Column, PROCESS, TIMES, integer, process, text, times};
use super::value::Value;
use super::view::View;
use crate::spelling::{Spelling, memory_operation};

pub const KERNELS: &[&[Column]] = &[
    &[text("name", "Its whole name, demangled")],
    TIMES,
    &[
        text("short_name", "Its name without namespaces, template arguments and parameters"),
        text("kind", "compute, communication, graph or vulkan"),
        integer("grid_x", "Blocks in its grid"),
        integer("grid_y", ""),
        integer("grid_z", ""),
        integer("block_x", "Threads in a block"),
        integer("block_y", ""),
        integer("block_z", ""),
        integer("registers", "Registers for each thread"),
        integer("shared_bytes", "Shared memory for each block, static and dynamic"),
    ],
    WORK,
    PROCESS,
];

pub const COPIES: &[&[Column]] = &[
    &[text("name", "Such as [CUDA memcpy Host-to-Device]")],
    TIMES,
    &[
        text("kind", "copy, memset or migration"),
        integer("bytes", "Its size"),
        text("source", "The kind of memory that was read: pageable, pinned, device, array or managed"),
        text("destination", "The kind of memory that was written"),
    ],
    WORK,
    PROCESS,
];

const WORK: &[Column] = &[
    integer("gpu", "Its GPU, as `cutrace info` numbers them"),
    integer("stream", "Its stream, or its queue of Vulkan"),
    integer("graph", "The id of the graph that it was a part of"),
    integer("correlation", "With `process`, this joins it to its row in `calls`"),
    text("call", "The call that launched it"),
    integer("call_start_ns", "When that call began"),
    integer("call_end_ns", "When that call returned"),
    text("range", "The innermost push/pop range around that call"),
    text("range_stem", "That range's name, without what differs from one instance to the next"),
];

pub fn view_of(event: &Event) -> Option<View> {
    Some(match event.gpu_work()?.operation {
        Operation::Kernel(_) | Operation::Graph | Operation::CommandBuffer { .. } => View::Kernels,
        Operation::Copy(_) | Operation::Memset { .. } => View::Copies,
    })
}

pub fn fill<'a>(row: &mut Vec<Value<'a>>, trace: &'a Trace, event: &Event, work: &GpuWork) {
    let mut begin = |name: Value<'a>, own: &[Value<'a>], shape: &[Value<'a>]| {
        row.push(name);
        row.extend(times(event.start, event.end, event.duration()));
        row.extend_from_slice(own);
        row.extend_from_slice(shape);
    };
    let (no_shape, copy_name) = (&[Value::Null; 8], memory_operation(&work.operation).into());
    match work.operation {
        Operation::Kernel(kernel) => {
            let communicates = trace.names.kernel_class(kernel.name) == KernelClass::Communication;
            let kind = if communicates { "communication" } else { "compute" };
            let [name, short] =
                [Spelling::Demangled, Spelling::Base].map(|way| Value::spelled(way, kernel.name));
            begin(name, &[short, kind.into()], &shape(&kernel));
        }
        Operation::Graph => begin(WHOLE_GRAPH.into(), &[WHOLE_GRAPH.into(), "graph".into()], no_shape),
        Operation::CommandBuffer { name } => {
            let name = Value::spelled(Spelling::Mangled, name);
            begin(name, &[name, "vulkan".into()], no_shape);
        }
        Operation::Copy(copy) => {
            let kind = if copy.migration.is_some() { "migration" } else { "copy" };
            begin(
                copy_name,
                &[kind.into(), copy.bytes.into(), memory(copy.source), memory(copy.destination)],
                &[],
            );
        }
        Operation::Memset { bytes, memory: kind, .. } => {
            begin(copy_name, &["memset".into(), bytes.into(), Value::Null, memory(kind)], &[]);
        }
    }
    let stream = if event.is_of_vulkan() { queue_number(work.stream) } else { work.stream };
    let (launch, range) = (work.launch, work.launch.and_then(|launch| launch.range));
    row.extend([
        work.gpu.0.into(),
        work.migration().is_none().then_some(stream).into(),
        work.graph.into(),
        Value::unless_zero(work.correlation),
        launch.map(|launch| Value::spelled(Spelling::Unversioned, launch.name)).into(),
        launch.map(|launch| launch.start).into(),
        launch.map(|launch| launch.end).into(),
        range.map(|range| Value::spelled(Spelling::Mangled, range)).into(),
        range.map(|range| Value::spelled(Spelling::Stem, range)).into(),
    ]);
    let tid = launch.map_or(0, |launch| trace.thread(launch.thread).tid);
    row.extend(process(Some(trace.process_of(event.thread)), tid));
}

fn shape(kernel: &Kernel) -> [Value<'static>; 8] {
    let ([gx, gy, gz], [bx, by, bz]) = (kernel.grid, kernel.block);
    let [gx, gy, gz, bx, by, bz, registers] =
        [gx, gy, gz, bx, by, bz, kernel.registers].map(Value::unless_zero);
    let shared = u64::from(kernel.static_shared_bytes) + u64::from(kernel.dynamic_shared_bytes);
    // No shared memory is usual, so only a kernel with no shape at all is taken to lack the figure.
    [gx, gy, gz, bx, by, bz, registers, (gx != Value::Null).then_some(shared).into()]
}

fn memory(kind: MemoryKind) -> Value<'static> {
    match kind {
        MemoryKind::Unknown => Value::Null,
        MemoryKind::Pageable => "pageable".into(),
        MemoryKind::Pinned => "pinned".into(),
        MemoryKind::Device | MemoryKind::DeviceStatic => "device".into(),
        MemoryKind::Array => "array".into(),
        MemoryKind::Managed | MemoryKind::ManagedStatic => "managed".into(),
    }
}
