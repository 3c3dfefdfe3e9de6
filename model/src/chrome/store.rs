//! The events of a Chrome trace once it has been parsed, and their reading.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use super::gpu::Work;
use super::packed::Packed;
use crate::reading::{EventSource, Reading};
use crate::{
    Annotation, Api, ApiCall, Detail, Event, FieldType, FieldValue, Flat, Float, GpuWork, Label, Labelled,
    Launch, Metadata, NameId, Nanos, Payload, Style, ThreadId, Timing,
};

/// In place of the end of what has none.
pub const NO_END: i64 = i64::MAX;
const MOST_FIELDS: usize = 9;

/// A range or a mark.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    pub name: u32,
    pub fields: u32,
    /// One more than PyTorch's sequence number, which a backward operator shares with its forward one, or 0.
    pub sequence: u32,
    /// A place in [`Store::domains`].
    pub domain: u16,
    pub style: u16,
}

impl Span {
    pub const NESTED: u16 = 0;
    pub const ASYNCHRONOUS: u16 = 1;
    pub const MARK: u16 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Call {
    pub start: i64,
    pub end: i64,
    pub correlation: u64,
    pub name: u32,
    pub is_of_driver: u32,
}

/// A flat event of any kind.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Row {
    start: i64,
    end: i64,
    /// [`u32::MAX`] for an event of the process that has the GPU's work.
    thread: u32,
    kind: u32,
    values: [u64; MOST_FIELDS],
}

impl Row {
    pub fn new(thread: Option<ThreadId>, start: i64, end: i64, flat: Flat) -> Self {
        let mut values = [0; MOST_FIELDS];
        for (slot, (_, value)) in values.iter_mut().zip(flat.fields()) {
            *slot = match value {
                FieldValue::Number(number) | FieldValue::Code(number, _) => number,
                FieldValue::Name(name) => name.0.into(),
                FieldValue::Float(float) => float.get().to_bits(),
                FieldValue::Word(_) => 0,
            };
        }
        let kind =
            Flat::KINDS.iter().position(|kind| kind.name == flat.kind().name).expect("every kind is listed");
        Self { start, end, thread: thread.map_or(u32::MAX, |thread| thread.0), kind: kind as u32, values }
    }

    fn flat(&self) -> Option<Flat> {
        let kind = Flat::KINDS[self.kind as usize];
        let values = kind.fields.iter().zip(self.values).map(|(field, value)| match field.field_type {
            FieldType::Number => FieldValue::Number(value),
            FieldType::Code => FieldValue::Code(value, ""),
            FieldType::Name => FieldValue::Name(NameId(value as u32)),
            FieldType::Float => FieldValue::Float(Float::new(f64::from_bits(value))),
            FieldType::Word => FieldValue::Word(""),
        });
        Flat::from_values(kind, values)
    }
}

/// All times are as the file has them.
#[derive(Default)]
pub struct Store {
    /// The time that is the trace's 0.
    pub origin: i64,
    /// The time of day at the file's own 0, if it says.
    pub base_nanos: Option<i64>,
    /// How many ranks its job has, or 0.
    pub rank_count: u64,
    pub domains: Vec<NameId>,
    /// By thread. Spans are in the order of their starts, the outer first.
    pub spans: Vec<Packed<Span>>,
    pub calls: Vec<Packed<Call>>,
    pub works: Packed<Work>,
    pub rows: Packed<Row>,
    /// The calls that have work, by their ids and then their starts.
    pub launches: Vec<(u64, Launch)>,
    /// By [`crate::ImageId`]: the thread that stands for the process, if it has GPU work.
    pub process_threads: Vec<Option<ThreadId>>,
    /// That thread, for what has no launch call.
    pub main_process: Option<ThreadId>,
    /// The ordinal of each [`Work::device`].
    pub ordinals: HashMap<u32, u32>,
    pub thread_names: Vec<(ThreadId, NameId)>,
    pub flaws: Vec<String>,
    pub bytes: u64,
}

impl Store {
    fn time(&self, own: i64) -> Nanos {
        Nanos(own.saturating_sub(self.origin))
    }

    fn event(&self, thread: ThreadId, start: i64, end: i64, detail: Detail) -> Event {
        let event = Event::new(thread, self.time(start), (end != NO_END).then(|| self.time(end)), detail);
        Event { was_open_at_the_end: event.is_unfinished(), ..event }
    }

    /// A file that joins several processes has each id several times.
    pub fn launch_of(&self, work: &Work) -> Option<Launch> {
        let from = &self.launches[self.launches.partition_point(|launch| launch.0 < work.correlation)..];
        let all = &from[..from.partition_point(|launch| launch.0 == work.correlation)];
        let begun = all.partition_point(|launch| launch.1.start.0 <= work.start);
        all.get(begun.saturating_sub(1)).map(|launch| launch.1)
    }

    fn work(&self, metadata: &Metadata, work: &Work) -> Option<Event> {
        let launch = self.launch_of(work);
        let of_launch =
            |launch: Launch| self.process_threads[metadata.thread(launch.thread).image.0 as usize];
        let thread = launch.map_or(self.main_process, of_launch)?;
        let device = self.ordinals[&work.device];
        let details = GpuWork {
            operation: work.operation(),
            timing: Timing::Cupti,
            error_bound: None,
            correlation: work.correlation,
            launch: launch.map(|launch| Launch {
                start: self.time(launch.start.0),
                end: self.time(launch.end.0),
                ..launch
            }),
            gpu: metadata.gpus.id_of(metadata.thread(thread).image, device),
            device,
            context: work.context.into(),
            green_context: None,
            stream: work.stream,
            graph: Some(work.graph).filter(|&id| id != 0),
            graph_node: Some(work.graph_node).filter(|&id| id != 0),
        };
        Some(self.event(thread, work.start, work.end, Detail::GpuWork(details)))
    }

    fn read_thread(&self, thread: ThreadId, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        let (mut open, mut count) = (HashMap::<u16, Vec<i64>>::new(), u64::from(thread.0) << 32);
        each(&self.spans[thread.0 as usize], reading, |span| {
            let annotation = Annotation {
                name: NameId(span.name),
                domain: self.domains[usize::from(span.domain)],
                payload: span.sequence.checked_sub(1).map(|number| Payload::U64(number.into())),
                fields: [NameId(span.fields), NameId::EMPTY],
                ..Annotation::default()
            };
            let detail = match span.style {
                Span::NESTED => {
                    let ends = open.entry(span.domain).or_default();
                    while ends.pop_if(|outer| *outer < span.end).is_some() {}
                    ends.push(span.end);
                    Detail::Range(annotation, Style::PushPop { depth: ends.len() as u32 - 1 })
                }
                Span::ASYNCHRONOUS => {
                    count += 1;
                    Detail::Range(annotation, Style::StartEnd { id: count, end_thread: None })
                }
                _ => Detail::Mark(annotation),
            };
            visit(&self.event(thread, span.start, span.end, detail));
        });
        each(&self.calls[thread.0 as usize], reading, |call| {
            let api = if call.is_of_driver == 0 { Api::Runtime } else { Api::Driver };
            let details =
                ApiCall { name: NameId(call.name), api, correlation: call.correlation, ..ApiCall::default() };
            visit(&self.event(thread, call.start, call.end, Detail::ApiCall(details)));
        });
    }
}

fn each<T: Pod>(records: &Packed<T>, reading: Reading, mut visit: impl FnMut(&T)) {
    records.visit_while(|records| {
        if !reading.is_stopped.get() {
            records.iter().for_each(&mut visit);
            (reading.advance)(records.len() as u64);
        }
        !reading.is_stopped.get()
    });
}

impl EventSource for Store {
    fn read(&self, metadata: &Metadata, reading: Reading, visit: &mut dyn FnMut(&Event)) {
        if reading.shard.index == 0 {
            for &(thread, name) in &self.thread_names {
                let id = metadata.thread(thread).tid.into();
                let label = Label { labelled: Labelled::OsThread, id, name, domain: NameId::EMPTY };
                visit(&Event::new(thread, metadata.start, None, Detail::Label(label)));
            }
            each(&self.rows, reading, |row| {
                let thread =
                    if row.thread == u32::MAX { self.main_process } else { Some(ThreadId(row.thread)) };
                if let Some((thread, flat)) = thread.zip(row.flat()) {
                    visit(&self.event(thread, row.start, row.end, Detail::Flat(flat)));
                }
            });
            if reading.kinds.overlaps(crate::Kinds::GPU_WORK) {
                each(&self.works, reading, |work| {
                    if let Some(event) = self.work(metadata, work) {
                        visit(&event);
                    }
                });
            }
        }
        // The first shard has the GPU's work, so the first thread goes to the second.
        for thread in
            (0..self.spans.len()).filter(|thread| (thread + 1) % reading.shard.count == reading.shard.index)
        {
            self.read_thread(ThreadId(thread as u32), reading, visit);
        }
    }

    fn size(&self) -> u64 {
        let of_threads = self.spans.iter().map(Packed::len).chain(self.calls.iter().map(Packed::len));
        (of_threads.sum::<usize>() + self.works.len() + self.rows.len()) as u64
    }

    fn file_bytes(&self) -> u64 {
        self.bytes
    }

    fn flaws(&self, _: &Metadata) -> Vec<String> {
        self.flaws.clone()
    }
}
