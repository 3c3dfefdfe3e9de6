//! Turns the records of one thread into events.

use std::mem::offset_of;

use cutrace_ffi::nvtx::PayloadType;
use cutrace_ffi::wire::gpu as wire;
use cutrace_ffi::wire::record::{self, AmendedEnd, AnnotationWithFields, CudaRequest, Kind, from_fields};
use cutrace_format::clock::Cursor;

use super::directory::Directory;
use super::gpu;
use super::in_progress::NotedCall;
use super::launches::Launches;
use super::needed_calls::NeededIds;
use super::ranges::{PushPops, StartEnds};
use crate::{
    Annotation, Api, ApiCall, CounterSample, Detail, Direction, Event, Flat, Float, Label, Labelled, Launch,
    LibraryCall, Metadata, NameId, Nanos, OsCall, Overhead, Payload, Request, Source, ThreadId,
};

/// Whether a record of this kind may belong with one of another thread, so that both must be read together.
pub fn crosses_threads(kind: Kind) -> bool {
    match kind {
        Kind::RangeStart
        | Kind::RangeEnd
        | Kind::DriverCall
        | Kind::RuntimeCall
        | Kind::GpuWork
        | Kind::UnifiedMemory
        | Kind::VulkanCall
        | Kind::VulkanSpan
        | Kind::DriverOverhead => true,
        Kind::Push
        | Kind::Pop
        | Kind::PopsLost
        | Kind::RangesAbandoned
        | Kind::Mark
        | Kind::CounterSample
        | Kind::Label
        | Kind::OsCall
        | Kind::NestedDriverCall
        | Kind::LibraryCall
        | Kind::MemoryUse
        | Kind::PoolEvent
        | Kind::KernelCounter
        | Kind::StreamOrder
        | Kind::UnfinishedCall
        | Kind::Overhead
        | Kind::Text
        | Kind::ThreadStart
        | Kind::Notice
        | Kind::GpuClock
        | Kind::GpuDevice
        | Kind::KeptPush
        | Kind::Backtrace
        | Kind::GraphNode
        | Kind::PythonLine
        | Kind::PythonStack
        | Kind::GraphNodeCaptured
        | Kind::CallSite
        | Kind::GraphNodeCloned => false,
    }
}

/// Decodes one block.
pub struct RecordDecoder<'a> {
    pub metadata: &'a Metadata,
    pub directory: &'a Directory,
    pub clock: Cursor<'a>,
    pub thread: ThreadId,
    pub stacks: &'a mut PushPops,
    pub start_ends: &'a mut StartEnds,
    /// `None` if GPU work is not joined to its launches.
    pub launches: Option<&'a mut Launches>,
    /// The calls that `launches` is given. With `None`, all are.
    pub needed_ids: Option<NeededIds<'a>>,
    /// The thread's calls that were last noted to be in progress. A note is up to a second old, so they may have returned.
    pub noted_calls: &'a [NotedCall],
    /// Gets the ticks and the name of each of those that has a record.
    pub recorded_calls: &'a mut Vec<(u64, NameId)>,
    /// That of the work before, which the next nearly always shares.
    pub last_device: Option<gpu::Device<'a>>,
    /// Counts the GPU work whose clock has no samples.
    pub work_without_clock: u64,
}

impl RecordDecoder<'_> {
    /// Plain pushes and pops are most of a large trace.
    #[inline(always)]
    pub fn record(&mut self, kind: u8, ticks: u64, fields: &[u64], visit: &mut impl FnMut(&Event)) {
        const PUSH: u8 = Kind::Push as u8;
        const POP: u8 = Kind::Pop as u8;
        let time = || self.clock.nanos(ticks);
        match (kind, fields) {
            (PUSH, &[name, depth]) => {
                let annotation = self.annotation(&record::Annotation { name, ..Default::default() });
                self.stacks.push(self.thread, time(), depth as u32, annotation, visit);
            }
            (POP, &[domain, depth]) => {
                self.stacks.pop(self.thread, self.name(domain), depth as u32, Some(time()), visit)
            }
            _ => self.any_record(kind, ticks, fields, visit),
        }
    }

    /// Compiled once for all readers.
    #[inline(never)]
    fn any_record(&mut self, kind: u8, ticks: u64, fields: &[u64], mut visit: &mut dyn FnMut(&Event)) {
        let visit = &mut visit;
        let Some(kind) = Kind::from_number(kind.into()) else { return };
        if kind == Kind::GpuWork {
            return self.gpu_work(ticks, fields, visit);
        } else if matches!(kind, Kind::UnifiedMemory | Kind::DriverOverhead | Kind::VulkanSpan) {
            return self.beside_work(kind, ticks, fields, visit);
        }
        let (thread, clock) = (self.thread, &self.clock);
        let (image, start) = (self.metadata.thread(thread).image, clock.nanos(ticks));
        let first_field = fields.first().copied().unwrap_or(0);
        let (duration, detail) = match kind {
            Kind::Push => {
                let push: AnnotationWithFields = from_fields(fields);
                return self.stacks.push(
                    thread,
                    start,
                    push.annotation.depth as u32,
                    self.with_fields(&push),
                    visit,
                );
            }
            Kind::Pop | Kind::PopsLost => {
                let level: record::Level = from_fields(fields);
                if let Some(amendment) = self.amendment(fields) {
                    self.stacks.amend(self.name(level.domain), level.depth as u32, &amendment);
                }
                let end = (kind == Kind::Pop).then_some(start);
                return self.stacks.pop(thread, self.name(level.domain), level.depth as u32, end, visit);
            }
            Kind::RangesAbandoned => return self.stacks.close_all(thread, visit),
            Kind::RangeStart => {
                let range: AnnotationWithFields = from_fields(fields);
                return self.start_ends.start(
                    (image, range.annotation.range_id),
                    (thread, start, self.with_fields(&range)),
                    visit,
                );
            }
            Kind::RangeEnd => {
                if let Some(amendment) = self.amendment(fields) {
                    self.start_ends.amend((image, first_field), amendment);
                }
                return self.start_ends.end((image, first_field), (thread, start), visit);
            }
            Kind::CounterSample => return visit(&self.counter_sample(start, &from_fields(fields))),
            Kind::Mark => (None, Some(Detail::Mark(self.with_fields(&from_fields(fields))))),
            Kind::Label => (None, self.label(&from_fields(fields))),
            Kind::OsCall => {
                let record::OsCall { name, duration, result, nesting, errno, subject, object, holder } =
                    from_fields(fields);
                let call = OsCall {
                    name: self.name(name),
                    result: result as i64,
                    errno: errno as i32,
                    nesting: nesting as u32,
                    subject: self.name(subject),
                    object,
                    holder: holder as u32,
                };
                (Some(duration), Some(Detail::OsCall(call)))
            }
            Kind::DriverCall | Kind::RuntimeCall | Kind::NestedDriverCall | Kind::VulkanCall => {
                let api = if kind == Kind::VulkanCall {
                    Api::Vulkan
                } else if kind == Kind::RuntimeCall {
                    Api::Runtime
                } else if kind == Kind::NestedDriverCall {
                    Api::DriverForRuntime
                } else {
                    Api::Driver
                };
                let record: record::CudaCall = from_fields(fields);
                let call = self.cuda_call(api, &record);
                if call.api != Api::DriverForRuntime
                    && (call.api != Api::Vulkan || call.correlation != 0)
                    && let Some(launches) = &mut self.launches
                    && self.needed_ids.is_none_or(|ids| ids.contains(record.correlation))
                {
                    let end = clock.nanos(ticks.wrapping_add(record.duration)).max(start);
                    let launch =
                        Launch { thread, start, end, name: call.name, range: self.stacks.innermost() };
                    launches.add_call(self.metadata, &call, launch, visit);
                }
                (Some(record.duration), Some(Detail::ApiCall(call)))
            }
            Kind::LibraryCall => {
                let call: record::LibraryCall = from_fields(fields);
                (
                    Some(call.duration),
                    Some(library_call(
                        self.metadata,
                        [call.name, call.module].map(|it| self.name(it)),
                        &call,
                    )),
                )
            }
            Kind::PoolEvent => (None, Some(gpu::pool_event(&from_fields(fields)))),
            Kind::KernelCounter => {
                (None, Some(gpu::kernel_counter(self.metadata, image, &from_fields(fields))))
            }
            Kind::StreamOrder => gpu::stream_order(self.metadata, image, &from_fields(fields)),
            Kind::GraphNode => (None, Some(gpu::graph_node(self.metadata, &from_fields(fields)))),
            Kind::MemoryUse => {
                (None, Some(Detail::MemoryUse(gpu::memory_use(self.metadata, image, &from_fields(fields)))))
            }
            Kind::UnfinishedCall => {
                let call: record::UnfinishedCall = from_fields(fields);
                (
                    None,
                    unfinished_call(self.metadata, [call.name, call.module].map(|it| self.name(it)), &call),
                )
            }
            Kind::Overhead => {
                let [duration, cause] = from_fields(fields);
                (Some(duration), Overhead::from_number(cause).map(Detail::Overhead))
            }
            Kind::GpuWork
            | Kind::UnifiedMemory
            | Kind::DriverOverhead
            | Kind::VulkanSpan
            | Kind::Text
            | Kind::ThreadStart
            | Kind::Notice
            | Kind::GpuClock
            | Kind::GpuDevice
            | Kind::KeptPush
            | Kind::Backtrace
            | Kind::PythonLine
            | Kind::PythonStack
            | Kind::GraphNodeCaptured
            | Kind::CallSite
            | Kind::GraphNodeCloned => return,
        };
        if let Some(detail) = detail {
            let end = duration.map(|duration| clock.nanos(ticks.wrapping_add(duration)).max(start));
            let was_open_at_the_end = kind == Kind::UnfinishedCall
                && from_fields::<record::UnfinishedCall>(fields).is_abandoned == 0;
            let event = Event { was_open_at_the_end, ..Event::new(thread, start, end, detail) };
            let is_this = |call: &&NotedCall| call.ticks == ticks && Some(call.name) == event.call_name();
            self.recorded_calls.extend(self.noted_calls.iter().find(is_this).map(|call| (ticks, call.name)));
            visit(&event);
        }
    }

    #[inline]
    fn name(&self, number: u64) -> NameId {
        self.metadata.names.by_stored_number(number)
    }

    #[inline(never)]
    fn gpu_work(&mut self, start: u64, fields: &[u64], visit: &mut impl FnMut(&Event)) {
        let image = self.metadata.thread(self.thread).image;
        let record: wire::Work = from_fields(fields);
        self.last_device.take_if(|last| !last.is_that_of(&record));
        let device = self.last_device.get_or_insert_with(|| gpu::Device::of(self.metadata, image, &record));
        let Some(event) = &mut gpu::work(self.metadata, self.thread, device, start, &record) else { return };
        self.work_without_clock += u64::from(device.clock.is_none());
        match &mut self.launches {
            Some(launches) => launches.add_work(self.metadata, event, visit),
            None => visit(event),
        }
    }

    /// Decodes the other records that have the times of a GPU's clock.
    fn beside_work(&self, kind: Kind, start: u64, fields: &[u64], visit: &mut impl FnMut(&Event)) {
        let event = if kind == Kind::UnifiedMemory {
            gpu::unified_memory(self.metadata, self.thread, start, &from_fields(fields))
        } else if kind == Kind::VulkanSpan {
            gpu::vulkan_span(self.metadata, self.thread, start, &from_fields(fields))
        } else {
            gpu::driver_overhead(self.metadata, self.directory, self.thread, start, &from_fields(fields))
        };
        if let Some(event) = event {
            visit(&event);
        }
    }

    fn counter_sample(&self, recorded_at: Nanos, record: &record::CounterSample) -> Event {
        let sample = CounterSample {
            name: self.name(record.name),
            domain: self.name(record.domain),
            scope: self.name(record.scope),
            unit: self.name(record.unit),
            value: Float::new(f64::from_bits(record.value)),
            is_delta: record.is_delta as u32,
        };
        let start = Nanos(recorded_at.0.saturating_sub_unsigned(record.age));
        Event::new(self.thread, start, None, Detail::Flat(Flat::CounterSample(sample)))
    }

    #[inline(always)]
    fn with_fields(&self, record: &AnnotationWithFields) -> Annotation {
        Annotation {
            fields: [self.name(record.fields), NameId::EMPTY],
            ..self.annotation(&record.annotation)
        }
    }

    /// What the record of a range's end says about that range, if anything.
    #[inline]
    fn amendment(&self, fields: &[u64]) -> Option<Annotation> {
        if fields.len() <= offset_of!(AmendedEnd, name) / 8 {
            return None;
        }
        let AmendedEnd { name, fields, registered, color, category, .. } = from_fields(fields);
        let attributes = record::Annotation { name, registered, color, category, ..Default::default() };
        Some(Annotation { fields: [NameId::EMPTY, self.name(fields)], ..self.annotation(&attributes) })
    }

    #[inline(always)]
    fn annotation(&self, record: &record::Annotation) -> Annotation {
        let bits = record.payload;
        Annotation {
            name: self.name(record.name),
            domain: self.name(record.domain),
            is_registered: record.registered != 0,
            category: record.category as u32,
            color: (record.color != 0).then_some(record.color as u32),
            payload: PayloadType::from_number(record.payload_type).map(|payload_type| match payload_type {
                PayloadType::U64 => Payload::U64(bits),
                PayloadType::I64 => Payload::I64(bits as i64),
                PayloadType::F64 => Payload::F64(f64::from_bits(bits)),
                PayloadType::U32 => Payload::U32(bits as u32),
                PayloadType::I32 => Payload::I32(bits as i32),
                PayloadType::F32 => Payload::F32(f32::from_bits(bits as u32)),
            }),
            fields: [NameId::EMPTY; 2],
        }
    }

    fn label(&self, label: &record::Label) -> Option<Detail> {
        let labelled = Labelled::from_number(label.labelled)?;
        Some(Detail::Label(Label {
            labelled,
            id: label.id,
            name: self.name(label.name),
            domain: self.name(label.domain),
        }))
    }

    fn cuda_call(&self, api: Api, call: &record::CudaCall) -> ApiCall {
        let bytes = call.bytes;
        let request = CudaRequest::from_number(call.request).and_then(|request| match request {
            CudaRequest::StreamCall | CudaRequest::GraphLaunch => None,
            CudaRequest::Launch => Some(Request::Launch {
                kernel: self.name(call.kernel),
                grid: call.grid.map(|side| side as u32),
                block: call.block.map(|side| side as u32),
                shared_bytes: bytes as u32,
            }),
            CudaRequest::Copy => Some(Request::Copy {
                direction: Direction::from_number(call.direction).unwrap_or(Direction::Unknown),
                bytes,
            }),
            CudaRequest::Memset => Some(Request::Memset { bytes }),
            CudaRequest::Allocation => Some(Request::Allocation { bytes }),
        });
        let stream = (call.stream != 0).then_some(call.stream);
        ApiCall {
            name: self.name(call.name),
            result: call.result as u32,
            api,
            correlation: self.metadata.process_of(self.thread).correlation(call.correlation),
            stream,
            request,
        }
    }
}

fn library_call(metadata: &Metadata, [name, module]: [NameId; 2], call: &record::LibraryCall) -> Detail {
    let names = &metadata.names;
    let library = if module == NameId::EMPTY { names.library(name) } else { names.library_of_file(module) };
    let arguments = names.by_stored_number(call.arguments);
    let record::LibraryCall { bytes, communicator, .. } = *call;
    Detail::Flat(Flat::LibraryCall(LibraryCall { library, name, bytes, communicator, arguments, module }))
}

pub fn unfinished_call(
    metadata: &Metadata,
    [name, module]: [NameId; 2],
    call: &record::UnfinishedCall,
) -> Option<Detail> {
    match Source::from_number(call.source)? {
        Source::Osrt => Some(Detail::OsCall(OsCall {
            name,
            nesting: call.nesting as u32,
            object: call.object,
            holder: call.holder as u32,
            ..OsCall::default()
        })),
        Source::Cuda => Some(Detail::ApiCall(ApiCall { name, ..ApiCall::default() })),
        Source::Vulkan => Some(Detail::ApiCall(ApiCall { name, api: Api::Vulkan, ..ApiCall::default() })),
        Source::Library => Some(library_call(metadata, [name, module], &record::LibraryCall::default())),
        Source::Nvtx
        | Source::Gpu
        | Source::Tracer
        | Source::Sched
        | Source::Sample
        | Source::Backtrace
        | Source::Metric
        | Source::Python => None,
    }
}
