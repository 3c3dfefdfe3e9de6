//! Turns one ring's records into blocks of the file. It parses a copy, since the program may scribble.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use cutrace_ffi::calls::{OsClass, os_class_by_wire_name};
use cutrace_ffi::wire::functions;
use cutrace_ffi::wire::gpu::Work;
use cutrace_ffi::wire::kept::KeptRange;
use cutrace_ffi::wire::record::{
    self, Annotation, Backtrace, CudaCall, Head, Kind, Label, Labelled, Level, PackedLaunch, UnfinishedCall,
    from_fields,
};
use cutrace_ffi::wire::ring::{Corrupt, RingReader};
use cutrace_ffi::wire::session::{SOURCE_COUNT, Source};
use cutrace_format::block::{EventsOf, FULL_BLOCK_BYTES};
use cutrace_format::columns::Columns;
use cutrace_format::observed;
use cutrace_format::writer::Audience;

use super::arena::Arena;
use super::consumers::Consumers;
use super::context::{Context, Labelling};
use super::gpu;
use super::left_calls::LeftCalls;
use super::names::{Name, WireNames};
use super::open_calls::{self, OpenCall};
use super::open_ranges::{OpenRange, PushedRanges};
use super::pending::Launch;
use super::python_lines::PythonLines;
use super::sources::{source_of, source_of_call};
use crate::notice::Notice;
use crate::stream::Stream;

/// More than any record has.
const MAX_FIELDS: usize = 32;

pub struct Ring {
    reader: RingReader,
    /// `None` until a thread has said that the ring is its own.
    owner: Option<EventsOf>,
    image: u32,
    pid: u32,
    columns: Columns,
    has_gpu_work: bool,
    names: WireNames,
    python_lines: PythonLines,
    pushed: PushedRanges,
    /// Kept ranges that this segment has been given, and must not get again when the thread spills them.
    stored_kept: Vec<OpenRange>,
    /// The calls that were in progress when last noted, less those that have returned.
    open_calls: Vec<OpenCall>,
    left_calls: LeftCalls,
    /// How many of the ring's dropped records have been counted, by source.
    dropped: [u64; SOURCE_COUNT],
    last_submission: u64,
}

impl Ring {
    pub fn new(image: u32, pid: u32, first_chunk: u32, names: WireNames) -> Self {
        Self {
            reader: RingReader::new(first_chunk),
            owner: None,
            image,
            pid,
            columns: Columns::default(),
            has_gpu_work: false,
            names,
            python_lines: PythonLines::default(),
            pushed: PushedRanges::default(),
            stored_kept: Vec::new(),
            open_calls: Vec::new(),
            left_calls: LeftCalls::default(),
            dropped: [0; SOURCE_COUNT],
            last_submission: 0,
        }
    }

    pub fn tid(&self) -> u32 {
        self.owner.map_or(0, |owner| owner.tid)
    }

    fn owner(&mut self, stream: &mut Stream) -> &mut EventsOf {
        self.owner.get_or_insert_with(|| stream.new_thread(self.image, 0))
    }

    /// When the thread last put work on a GPU, or 0.
    pub fn last_submission(&self) -> u64 {
        self.last_submission
    }

    pub fn open_ranges(&mut self) -> &mut [OpenRange] {
        &mut self.pushed.0
    }

    /// Replaces `words` with a copy of the next records. Returns whether more are waiting.
    pub fn read(&mut self, arena: &mut Arena, words: &mut Vec<u64>) -> Result<bool, Corrupt> {
        self.reader.read(arena, words)
    }

    /// Frees the whole ring unread, so that its thread never waits for room.
    pub fn discard(&self, arena: &mut Arena) {
        self.reader.discard(arena);
    }

    /// Pushes, pops and short OS calls are most of what fast programs record, so they are handled here, and the rest out of line.
    pub fn parse(
        &mut self,
        mut words: &[u64],
        context: &mut Context,
        stream: &mut Stream,
        consumers: &mut Consumers,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Corrupt> {
        while let [head, ticks, ref rest @ ..] = *words {
            let head = Head(head);
            let fields;
            (fields, words) =
                head.words().checked_sub(2).and_then(|len| rest.split_at_checked(len)).ok_or(Corrupt)?;
            match (head.kind().ok_or(Corrupt)?, fields) {
                (Kind::Push, []) if stream.takes(Source::Nvtx) => {
                    let [name, depth] = head.short_fields();
                    let name = self.names.get(name)?;
                    stream.tally_mut().events[Source::Nvtx as usize] += 1;
                    let push = [name.stored(stream.writer()), depth];
                    if let Some(end) = take_pop(&mut words, name, 0, depth) {
                        self.columns.push_two(
                            [Kind::Push as u8, Kind::Pop as u8],
                            [ticks, end],
                            [push, [0, depth]],
                        );
                        continue;
                    }
                    self.columns.push(Kind::Push as u8, ticks, &push);
                    self.pushed.push(OpenRange {
                        ticks,
                        name: name.clone(),
                        domain: None,
                        place: depth,
                        incident: None,
                    });
                }
                (Kind::Push, &[name, depth, domain, ..]) if stream.takes(Source::Nvtx) => {
                    let Some(end) = take_pop(&mut words, self.names.get(name)?, domain, depth) else {
                        self.take_record(Kind::Push, ticks, fields, context, stream, consumers)?;
                        continue;
                    };
                    let mut stored = [0; MAX_FIELDS];
                    let stored = self.renumber(Kind::Push, fields, &mut stored, stream)?;
                    self.columns.push(Kind::Push as u8, ticks, stored);
                    self.columns.push(Kind::Pop as u8, end, &[stored[2], depth]);
                }
                (Kind::Pop, []) if stream.takes(Source::Nvtx) => {
                    let [domain, depth] = head.short_fields();
                    let domain = self.names.domain(domain)?;
                    let stored = domain.map_or(0, |domain| domain.stored(stream.writer()));
                    self.columns.push(Kind::Pop as u8, ticks, &[stored, depth]);
                    if let Some(mut range) = self.pushed.pop(domain, depth) {
                        range.check(ticks, &mut consumers.triggers);
                    }
                }
                (kind @ (Kind::DriverCall | Kind::NestedDriverCall), _)
                    if head.0 == Head::of_packed_launch(kind).0 =>
                {
                    let call = CudaCall::from(from_fields::<PackedLaunch>(fields));
                    self.take_record(kind, ticks, record::to_fields(&call), context, stream, consumers)?
                }
                // With no more fields than these, it names nothing but its function.
                (Kind::OsCall, &[name, duration, result])
                    if stream.takes(Source::Osrt) && self.open_calls.is_empty() =>
                {
                    context.io_calls += u64::from(os_class_by_wire_name(name).is_some_and(OsClass::is_io));
                    stream.tally_mut().events[Source::Osrt as usize] += 1;
                    let name = self.names.get(name)?.stored(stream.writer());
                    self.columns.push(Kind::OsCall as u8, ticks, &[name, duration, result]);
                }
                (Kind::Notice, _) => notices.push(Notice::parse(ticks, fields).ok_or(Corrupt)?),
                (kind, []) => {
                    self.take_record(kind, ticks, &head.short_fields(), context, stream, consumers)?
                }
                (kind, _) => self.take_record(kind, ticks, fields, context, stream, consumers)?,
            }
        }
        if self.columns.bytes() >= FULL_BLOCK_BYTES {
            self.flush(stream);
        }
        if words.is_empty() { Ok(()) } else { Err(Corrupt) }
    }

    /// Learns what a record tells about later ones, and stores it if it is an event.
    #[inline(never)]
    fn take_record(
        &mut self,
        kind: Kind,
        ticks: u64,
        fields: &[u64],
        context: &mut Context,
        stream: &mut Stream,
        consumers: &mut Consumers,
    ) -> Result<(), Corrupt> {
        let translated = context.tids.as_mut().and_then(|tids| tids.translate(kind, fields));
        let (fields, mut ended) = (translated.as_deref().unwrap_or(fields), None);
        match (kind, fields) {
            (Kind::Text, &[number, len, ref text @ ..]) => {
                let text = bytemuck::cast_slice::<u64, u8>(text).get(..len as usize).ok_or(Corrupt)?;
                return self.names.define(number, text, consumers.triggers.watches(text));
            }
            (Kind::ThreadStart, &[tid]) => {
                self.store_left_calls(stream);
                self.flush(stream);
                context.forget_thread(self.tid(), ticks);
                (self.pushed, self.stored_kept) = Default::default();
                self.owner = Some(stream.new_thread(self.image, tid as u32));
                return Ok(());
            }
            (Kind::CallSite, &[inner_return, caller]) => {
                consumers.observer.add_call_site(self.pid, inner_return, caller);
                return Ok(());
            }
            (Kind::Text | Kind::ThreadStart | Kind::GraphNode | Kind::CallSite, _) => return Err(Corrupt),
            (Kind::PythonLine | Kind::PythonStack | Kind::GraphNodeCaptured | Kind::GraphNodeCloned, _) => {
                return self.take_python_record(kind, ticks, fields, context, stream, consumers);
            }
            (Kind::GpuClock | Kind::GpuDevice, _) => {
                stream.note(&context.gpu.learn(self.image, kind, ticks, fields));
                return Ok(());
            }
            (Kind::Backtrace, _) => {
                let stack = fields.get(size_of::<Backtrace>() / 8..).ok_or(Corrupt)?;
                let backtrace: Backtrace = from_fields(fields);
                if stream.takes(source_of_call(backtrace.name)) {
                    consumers.observer.add_backtrace((self.pid, self.tid()), ticks, &backtrace, stack);
                }
                return Ok(());
            }
            (Kind::KeptPush, _) => {
                self.store_kept(fields, stream, consumers)?;
                self.pushed.push(self.open_range(Kind::Push, 0, fields, stream, consumers)?);
                return Ok(());
            }
            (Kind::Push, _) => self.pushed.push(self.open_range(kind, ticks, fields, stream, consumers)?),
            (Kind::Pop | Kind::PopsLost, _) => {
                let level: Level = from_fields(fields);
                let range = self.pushed.pop(self.names.domain(level.domain)?, level.depth);
                ended = range.filter(|_| kind == Kind::Pop).map(|range| (range, ticks));
            }
            (Kind::RangesAbandoned, _) => self.pushed = PushedRanges::default(),
            (Kind::RangeStart, _) => {
                let range = self.open_range(kind, ticks, fields, stream, consumers)?;
                ended = context.started.start(*self.owner(stream), range);
            }
            (Kind::RangeEnd, &[id, ..]) => ended = context.started.end(id, ticks),
            (Kind::Label, _) => {
                let label: Label = from_fields(fields);
                let (name, domain) =
                    (self.names.get(label.name)?.clone(), self.names.get(label.domain)?.clone());
                let labelling = Labelling { owner: *self.owner(stream), ticks, name, domain };
                if let Some(labelled) = Labelled::from_number(label.labelled) {
                    context.label(labelled, label.id, labelling);
                }
            }
            (Kind::UnifiedMemory | Kind::DriverOverhead | Kind::VulkanSpan, _) => {
                self.has_gpu_work |= stream.is_on()
            }
            (Kind::GpuWork, _) => {
                self.has_gpu_work |= stream.is_on();
                context.pending.add_ended(from_fields::<Work>(fields).correlation);
                if let Some(&id @ 1..) =
                    fields.get(offset_of!(Work, graph_node) / 8).filter(|_| stream.is_on())
                    && let Some(node) = context.graph_nodes.take_record(id, stream.writer())
                {
                    self.columns.push(Kind::GraphNode as u8, stream.now(), record::to_fields(&node));
                }
                if let Some(idleness) = consumers.triggers.gpu_idle() {
                    context.gpu.report_busy(ticks, fields, idleness);
                }
            }
            (
                Kind::OsCall
                | Kind::DriverCall
                | Kind::NestedDriverCall
                | Kind::VulkanCall
                | Kind::LibraryCall
                | Kind::UnfinishedCall,
                &[name, ..],
            ) => {
                self.open_calls.retain(|open| (open.record.name, open.ticks) != (name, ticks));
                let is_io = kind == Kind::OsCall && os_class_by_wire_name(name).is_some_and(OsClass::is_io);
                context.io_calls += u64::from(is_io);
                if kind == Kind::LibraryCall {
                    self.left_calls.note_return(name, ticks);
                } else if functions::index_of(name).is_some() && stream.takes(Source::Library) {
                    let oldest = self.left_calls.hold(ticks, from_fields(fields));
                    return oldest.map_or(Ok(()), |(ticks, call)| self.store_left_call(ticks, &call, stream));
                }
            }
            _ => {}
        }
        if let Some((mut range, end)) = ended {
            range.check(end, &mut consumers.triggers);
        }
        if stream.takes(source_of(kind, fields)) {
            let mut stored = [0; MAX_FIELDS];
            let stored = self.renumber(kind, fields, &mut stored, stream)?;
            if matches!(kind, Kind::DriverCall | Kind::NestedDriverCall | Kind::VulkanCall)
                && let Some(ticks) = gpu::submitted_at(ticks, stored)
            {
                self.last_submission = ticks;
                stream.tally_mut().submissions += 1;
                let CudaCall { name, kernel, correlation, stream, .. } = from_fields(fields);
                let name = self.names.get(if kernel == 0 { name } else { kernel })?.clone();
                context.pending.add_launch(Launch { ticks, correlation, stream, name });
            }
            self.columns.push(kind as u8, ticks, stored);
        }
        Ok(())
    }

    fn store_left_call(
        &mut self,
        ticks: u64,
        call: &UnfinishedCall,
        stream: &mut Stream,
    ) -> Result<(), Corrupt> {
        let mut stored = [0; MAX_FIELDS];
        let stored = self.renumber(Kind::UnfinishedCall, record::to_fields(call), &mut stored, stream)?;
        self.columns.push(Kind::UnfinishedCall as u8, ticks, stored);
        Ok(())
    }

    fn store_left_calls(&mut self, stream: &mut Stream) {
        for (ticks, call) in self.left_calls.take_all() {
            if stream.takes(Source::Library) {
                let _ = self.store_left_call(ticks, &call, stream);
            }
        }
    }

    /// The records that only `--python` makes.
    fn take_python_record(
        &mut self,
        kind: Kind,
        ticks: u64,
        fields: &[u64],
        context: &mut Context,
        stream: &mut Stream,
        consumers: &mut Consumers,
    ) -> Result<(), Corrupt> {
        match (kind, fields) {
            (Kind::PythonLine, &[number, len, ref text @ ..]) => self
                .python_lines
                .define(number, bytemuck::cast_slice(text).get(..len as usize).ok_or(Corrupt)?)?,
            (Kind::PythonStack, &[name, duration, ref frames @ ..]) => {
                let (stack, name) = (self.python_lines.stack(frames)?, self.names.get(name)?);
                if stream.takes(Source::Python) && stream.takes(source_of_call(fields[0])) {
                    let (pid, tid, call) = (self.pid.into(), self.tid().into(), name.stored(stream.writer()));
                    let record = observed::PythonStack { pid, tid, frames: 0, duration, call };
                    consumers.observer.add_python_call(ticks, record, &stack, stream);
                }
            }
            (Kind::GraphNodeCaptured, &[id, ref frames @ ..]) => {
                let started = context.started.open.values().filter(|(owner, _)| owner.tid == self.tid());
                let open = self.pushed.nested_with(started.map(|(_, range)| range));
                context.graph_nodes.captured(id, &open, &*self.python_lines.stack(frames)?);
            }
            (Kind::GraphNodeCloned, &[id, original]) => context.graph_nodes.cloned(id, original),
            _ => return Err(Corrupt),
        }
        Ok(())
    }

    fn parse_range(&self, kind: Kind, ticks: u64, fields: &[u64]) -> Result<OpenRange, Corrupt> {
        let Annotation { name, depth, domain, range_id, .. } = from_fields(fields);
        let (name, domain) = (self.names.get(name)?.clone(), self.names.domain(domain)?.cloned());
        let place = if kind == Kind::Push { depth } else { range_id };
        Ok(OpenRange { ticks, name, domain, place, incident: None })
    }

    fn open_range(
        &self,
        kind: Kind,
        ticks: u64,
        fields: &[u64],
        stream: &Stream,
        consumers: &mut Consumers,
    ) -> Result<OpenRange, Corrupt> {
        let range = self.parse_range(kind, ticks, fields)?;
        if !stream.is_on() && !range.name.is_listed.replace(true) {
            consumers.evidence.note_range(&range.shown());
        }
        Ok(range)
    }

    /// Gives a record the file's numbers for its names, and counts it.
    #[inline(always)]
    fn renumber<'a>(
        &self,
        kind: Kind,
        fields: &[u64],
        room: &'a mut [u64],
        stream: &mut Stream,
    ) -> Result<&'a [u64], Corrupt> {
        let stored = room.get_mut(..fields.len()).ok_or(Corrupt)?;
        for (index, (stored, &field)) in stored.iter_mut().zip(fields).enumerate() {
            let is_name = kind.name_fields() >> index & 1 != 0;
            *stored = if is_name { self.names.get(field)?.stored(stream.writer()) } else { field };
        }
        stream.tally_mut().count(kind, stored);
        Ok(stored)
    }

    /// Stores a range that began while nothing was captured, unless this segment has it already.
    fn store_kept(
        &mut self,
        fields: &[u64],
        stream: &mut Stream,
        consumers: &mut Consumers,
    ) -> Result<(), Corrupt> {
        let range = self.open_range(Kind::Push, 0, fields, stream, consumers)?;
        if stream.takes(Source::Nvtx) && !self.stored_kept.iter().any(|stored| stored.is_same_as(&range)) {
            range.store(Kind::Push, &mut self.columns, stream.writer());
            stream.tally_mut().events[Source::Nvtx as usize] += 1;
            self.stored_kept.push(range);
        }
        Ok(())
    }

    pub fn flush(&mut self, stream: &mut Stream) {
        if self.columns.bytes() > 0 {
            let audience =
                if std::mem::take(&mut self.has_gpu_work) { Audience::All } else { Audience::Host };
            let owner = *self.owner(stream);
            stream.write_events(audience, owner, std::mem::take(&mut self.columns));
            self.owner = Some(EventsOf { sequence: owner.sequence.wrapping_add(1), ..owner });
        }
    }

    pub fn write_context(&mut self, stream: &mut Stream) {
        self.stored_kept.clear();
        let (mut columns, takes_ranges) = (Columns::default(), stream.takes(Source::Nvtx));
        for range in self.pushed.0.iter().filter(|_| takes_ranges) {
            range.store(Kind::Push, &mut columns, stream.writer());
        }
        if columns.bytes() > 0 {
            // It stands in for the block before the next, so that a reader sees no gap.
            let next = *self.owner(stream);
            stream.write_events(
                Audience::Context,
                EventsOf { sequence: next.sequence.wrapping_sub(1), ..next },
                columns,
            );
        }
    }

    pub fn count_losses(&mut self, arena: &mut Arena, stream: &mut Stream) {
        let Ok(header) = self.reader.header(arena) else { return };
        for &source in Source::ALL {
            let (total, counted) =
                (header.dropped[source as usize].load(Relaxed), &mut self.dropped[source as usize]);
            if total > *counted {
                stream.count_dropped(self.image, source, total - std::mem::replace(counted, total));
            }
        }
    }

    /// Counts the OS calls that were still waiting to be written when the process ended.
    pub fn count_postponed(&mut self, arena: &mut Arena, stream: &mut Stream) {
        if let Ok(count @ 1..) = self.reader.header(arena).map(|header| header.postponed_count.load(Relaxed))
        {
            stream.count_dropped(self.image, Source::Osrt, count.into());
        }
    }

    /// The thread, and the calls that it is in now.
    pub fn calls_now(&self, arena: &mut Arena, context: &mut Context) -> Option<(EventsOf, Vec<OpenCall>)> {
        let header = self.reader.header(arena).ok()?;
        Some((self.owner?, open_calls::read(header, &self.names, self.pid, context.tids.as_mut())))
    }

    /// The thread's open ranges, the outermost first: each name, and its start or 0.
    pub fn ranges_now(&self, arena: &mut Arena, context: &Context) -> Vec<(String, u64)> {
        let started = context.started.open.values().filter(|(owner, _)| owner.tid == self.tid());
        let known = self.pushed.nested_with(started.map(|(_, range)| range)).into_iter();
        let mut ranges: Vec<_> = known.map(|range| (range.shown(), range.ticks)).collect();
        if let Ok(header) = self.reader.header(arena) {
            for range in header.kept.iter().take(header.kept_count.load(Acquire) as usize) {
                let kept = self.parse_range(Kind::Push, 0, &KeptRange(range.load(Relaxed)).fields());
                ranges.extend(kept.map(|range| (range.shown(), 0)));
            }
        }
        ranges
    }

    /// Takes what only the header knows. Call while hooks are recording, after a drain and before another.
    pub fn note_unfinished(
        &mut self,
        arena: &mut Arena,
        context: &mut Context,
        stream: &mut Stream,
        consumers: &mut Consumers,
    ) {
        let Ok(header) = self.reader.header(arena) else { return };
        self.open_calls = open_calls::read(header, &self.names, self.pid, context.tids.as_mut());
        for range in header.kept.iter().take(header.kept_count.load(Acquire) as usize) {
            let _ = self.store_kept(&KeptRange(range.load(Relaxed)).fields(), stream, consumers);
        }
    }

    /// Stores the noted calls that have not returned since.
    pub fn write_open_calls(&mut self, audience: Audience, stream: &mut Stream) {
        self.store_left_calls(stream);
        self.flush(stream);
        let mut columns = Columns::default();
        for OpenCall { ticks, record: call, .. } in std::mem::take(&mut self.open_calls) {
            if !stream.takes(source_of_call(call.name)) {
                continue;
            }
            if let Ok(stored) =
                self.renumber(Kind::UnfinishedCall, record::to_fields(&call), &mut [0; MAX_FIELDS], stream)
            {
                columns.push(Kind::UnfinishedCall as u8, ticks, stored);
            }
        }
        if columns.bytes() > 0 {
            let owner = *self.owner(stream);
            stream.write_events(audience, owner, columns);
        }
    }
}

/// The ticks of a range's pop, if that comes next. Most ranges have nothing inside them, and need not be kept as open.
#[inline(always)]
fn take_pop(words: &mut &[u64], name: &Name, domain: u64, depth: u64) -> Option<u64> {
    let (&[head, ticks], rest) = words.split_first_chunk()?;
    if head != Head::short(Kind::Pop, domain as u16, depth as u32).0 || name.is_watched {
        return None;
    }
    *words = rest;
    Some(ticks)
}
