//! A timeline in Perfetto's own format.
//!
//! Events come in no order, and a track's slices must. So each is described and sorted, and then laid out. Laying
//! out a thread finds what its ranges launched, which is sorted and laid out in turn.

mod layout;
mod open_tracks;
mod output;
mod packets;
mod projector;
pub mod proto;
mod record;
mod sorter;
mod tracks;
mod wire;

use std::io::{self, Write};
use std::path::Path;

use hashbrown::HashMap;

use self::layout::{DRIVER_CALL, INNERMOST, LAUNCH, Layout, RUNTIME_CALL, START_END};
use self::packets::{Packets, Placement, TextKind};
use self::proto::Track;
use self::record::Record;
use self::sorter::{Place, Sorter};
use self::tracks::{Row, Tracks};
use super::fields::{self, Fields, Name, Value};
use cutrace_analysis::queues::depth_of;
use cutrace_model::{
    Api, CounterSample, Detail, Event, Flat, Float, GpuWork, Labelled, MemoryKind, Nanos, Selection,
    Severity, Style, ThreadId, ThreadState, Timing, Trace,
};

struct Describer<'a> {
    trace: &'a Trace,
    packets: Packets<'a>,
    tracks: Tracks<'a>,
    records: Sorter,
    fields: Fields<'a>,
    /// The interned id of each name, with whether it is our own overhead's, and what is put after it.
    names: HashMap<(Name, bool, Option<&'static str>), u64>,
    /// The description of the event that is being added.
    described: Vec<u8>,
    flow_count: u64,
}

/// Writes the timeline. `scratch` is a directory for temporary files.
pub fn write(trace: &Trace, scratch: &Path, out: &mut dyn Write) -> io::Result<()> {
    let mut describer = Describer {
        trace,
        packets: Packets::new(out, trace.reading_threads)?,
        tracks: Tracks::new(trace),
        records: Sorter::new(scratch, trace),
        fields: Fields::new(trace),
        names: HashMap::new(),
        described: Vec::new(),
        flow_count: 0,
    };
    describer.packets.origin = trace.start.min(Nanos(0));
    trace.try_read_ahead(&Selection::default(), |event| describer.add(event))?;
    let Describer { mut packets, mut tracks, records, .. } = describer;
    let mut projections = Sorter::new(scratch, trace);
    write_log(trace, &mut packets)?;
    Layout::write(records, &mut packets, &mut tracks, Some(&mut projections))?;
    Layout::write(projections, &mut packets, &mut tracks, None)?;
    packets.finish()
}

impl Describer<'_> {
    fn thread_group(&mut self, thread: ThreadId) -> u32 {
        let thread = self.trace.thread(thread);
        self.tracks.group(thread.image, Row::Thread { tid: thread.tid })
    }

    fn add(&mut self, event: &Event) -> io::Result<()> {
        let (trace, image) = (self.trace, self.trace.thread(event.thread).image);
        let Some((kind, name)) = fields::identify(trace, event) else {
            self.tracks.thread_names.observe(trace, event);
            self.tracks.queue_names.observe(trace, event);
            if let Detail::Label(label) = event.detail
                && label.labelled == Labelled::Stream
            {
                self.tracks.stream_names.insert((trace.image(image).process, label.id), label.name);
            }
            return Ok(());
        };
        let last_seen =
            || trace.image(image).end.unwrap_or(trace.duration).min(trace.duration).max(event.start);
        let end = event.end.or(event.was_open_at_the_end.then(last_seen));
        let mut place =
            Place { group: 0, start: event.start, end: end.unwrap_or(event.start), layer: INNERMOST };
        let mut record = Record { is_instant: end.is_none(), ..Record::default() };
        if matches!(event.detail, Detail::Flat(flat) if flat.kind().track == cutrace_model::Track::Undrawn) {
            return Ok(());
        }
        self.packets.origin = self.packets.origin.min(event.start);
        if let Detail::MemoryUse(used) = event.detail {
            let gpu = (!matches!(used.memory, MemoryKind::Pinned | MemoryKind::Pageable))
                .then(|| trace.gpus.id_of(image, used.device));
            place.group = self.tracks.group(image, Row::Memory { gpu, kind: used.memory as u8 });
            record.change =
                Some((used.bytes.min(i64::MAX as u64) as i64) * if used.is_freed { -1 } else { 1 });
            return self.add_bare(place, record);
        }
        if let Detail::Flat(Flat::Metric(metric)) = event.detail {
            place.group =
                self.tracks.group(image, Row::Metric { device: metric.device, quantity: metric.quantity });
            record.change = Some(metric.value as i64);
            return self.add_bare(place, record);
        }
        if let Some((row, value)) = counter_of(event) {
            // A value that is not finite would spoil the scale of the whole track.
            if !value.is_finite() {
                return Ok(());
            }
            (place.group, place.end) = (self.tracks.group(image, row), place.start);
            return self.add_bare(place, Record { sample: Some(value), ..record });
        }
        if let Detail::Scheduled { state: ThreadState::Ended, .. } = event.detail {
            return Ok(());
        }
        let name = self.intern(event, name)?;
        self.packets.describe(kind, name, self.fields.of(event), &mut self.described)?;
        let (row, layer) = row_and_layer(trace, event);
        place.group = self.tracks.group(image, row);
        place.layer = layer;
        if let Detail::Range(..) = event.detail {
            record.name = Some(name);
        } else if let Detail::ApiCall(call) = event.detail {
            record.stream_handle = call.stream;
        }
        if let Some(work) = event.gpu_work() {
            self.tracks.groups[place.group as usize].is_approximate |= work.timing == Timing::Events;
            record.flow = self.add_launch(place, work)?;
        }
        self.records.add(place, |bytes| record.put(place.start, &self.described, bytes))
    }

    /// Adds a record that has no event to describe.
    fn add_bare(&mut self, place: Place, record: Record) -> io::Result<()> {
        self.records.add(place, |bytes| record.put(place.start, &[], bytes))
    }

    fn intern(&mut self, event: &Event, name: Name) -> io::Result<u64> {
        let is_overhead = matches!(event.detail, Detail::Overhead(_));
        let after = if event.cut.is_any() {
            Some(" (cut)")
        } else {
            event.is_unfinished().then_some(if event.was_open_at_the_end {
                " (unfinished)"
            } else {
                " (end missing)"
            })
        };
        if let Some(&known) = self.names.get(&(name, is_overhead, after)) {
            return Ok(known);
        }
        let before = if is_overhead { "cutrace: " } else { "" };
        let id = self
            .packets
            .intern(TextKind::Name, &format!("{before}{}{}", name.text(self.trace), after.unwrap_or("")))?;
        self.names.insert((name, is_overhead, after), id);
        Ok(id)
    }

    /// Ties work to its call, and returns the id of the arrow between them. Work that seems to start before its call
    /// gets no arrow, which would point backwards.
    fn add_launch(&mut self, place: Place, work: &GpuWork) -> io::Result<Option<u64>> {
        let Some(launch) = work.launch else { return Ok(None) };
        self.flow_count += 1;
        let flow = (launch.start < place.start).then_some(self.flow_count);
        let record = Record { flow, work: Some((place.group, place.start, place.end)), ..Record::default() };
        let group = self.thread_group(launch.thread);
        self.add_bare(Place { group, start: launch.start, end: launch.end, layer: LAUNCH }, record)?;
        Ok(flow)
    }
}

/// The track and the value of a sample that need not be a whole number.
fn counter_of(event: &Event) -> Option<(Row, f64)> {
    if let Detail::Flat(Flat::CounterSample(sample)) = event.detail {
        Some((Row::Counter(CounterSample { value: Float::new(0.0), ..sample }), sample.value.get()))
    } else if let Detail::Flat(Flat::GpuCounter(counter)) = event.detail {
        Some((Row::GpuCounter { device: counter.device, name: counter.name }, counter.value.get()))
    } else {
        None
    }
}

/// Where a slice or an instant is drawn, and how it nests among those with the same times.
fn row_and_layer(trace: &Trace, event: &Event) -> (Row, u32) {
    let tid = trace.thread(event.thread).tid;
    let own = Row::Thread { tid };
    let beside = |what| (Row::Beside { tid, what }, INNERMOST);
    match &event.detail {
        Detail::Range(_, Style::PushPop { depth }) => (own, depth.min(&(LAUNCH - 2)) + 1),
        Detail::Range(_, Style::StartEnd { .. }) => (own, START_END),
        Detail::ApiCall(call) => (own, if call.api == Api::Runtime { RUNTIME_CALL } else { DRIVER_CALL }),
        Detail::OsCall(call) => (own, INNERMOST.saturating_add(call.nesting)),
        Detail::GpuWork(work) if work.migration().is_some() => (Row::Migrations { gpu: work.gpu }, INNERMOST),
        Detail::GpuWork(work) if event.is_of_vulkan() => {
            (Row::Queue { gpu: work.gpu, queue: work.stream }, INNERMOST + depth_of(None))
        }
        Detail::Flat(Flat::VulkanSpan(span)) => {
            let gpu = trace.gpus.id_of(trace.thread(event.thread).image, span.device);
            (Row::Queue { gpu, queue: span.queue }, INNERMOST + depth_of(Some(span.kind)))
        }
        Detail::GpuWork(work) => {
            (Row::Stream { gpu: work.gpu, context: work.context, stream: work.stream }, INNERMOST)
        }
        Detail::Scheduled { .. } => beside("state"),
        Detail::Sample { .. } => beside("samples"),
        Detail::Backtrace { .. } => beside("backtraces"),
        Detail::PythonStack { call: cutrace_model::NameId::EMPTY, .. } => beside("Python samples"),
        Detail::PythonStack { .. } => beside("Python at calls"),
        Detail::Flat(Flat::DriverOverhead(_)) => (own, INNERMOST),
        Detail::Flat(flat) => match flat.kind().track {
            cutrace_model::Track::Thread | cutrace_model::Track::Undrawn => (own, LAUNCH - 1),
            cutrace_model::Track::BesideThread(what) => beside(what),
            cutrace_model::Track::Process(what) | cutrace_model::Track::Machine(what) => {
                (Row::Named { what }, INNERMOST)
            }
        },
        Detail::Mark(_) | Detail::Overhead(_) | Detail::MemoryUse(_) | Detail::Label(_) => (own, INNERMOST),
    }
}

/// Writes the log, with what the trace lacks as slices over its whole length, where nobody can miss them.
fn write_log(trace: &Trace, packets: &mut Packets) -> io::Result<()> {
    let (from, to) = trace.filter.as_ref().map_or((trace.start, trace.duration), |filter| filter.hull());
    let (from, to) = (from.max(trace.start), to.min(trace.duration).max(from));
    let caveats = trace.caveats();
    let mut track =
        |name: &str, parent| packets.add_track(Track { name: Some(name.into()), parent, ..Track::default() });
    // The UI folds a lone track away into a group, and always shows a parent.
    let warnings = if caveats.is_empty() { None } else { Some(track("cutrace: what is missing", None)?) };
    let log = track("cutrace: log", warnings)?;
    let mut add = |track, kind, time, text: &str, fields: &[(&'static str, Value)]| {
        let (name, mut described) = (packets.intern(TextKind::Name, text)?, Vec::new());
        packets.describe("log", name, fields, &mut described)?;
        packets.add_event(time, Placement { kind, track, ..Placement::default() }, &described)
    };
    add(log, proto::INSTANT, from, "The trace starts", &[])?;
    for entry in trace.diagnostics.iter().filter(|entry| {
        entry.severity > Severity::Info
            || entry.explains.is_some()
            || Some(entry.text.as_str()) == trace.alignment()
    }) {
        let fields = [("severity", Value::Text(entry.severity.name())), ("code", Value::Text(&entry.code))];
        add(log, proto::INSTANT, entry.time.max(from).min(to), &entry.text, &fields)?;
    }
    if let Some(warnings) = warnings {
        add(warnings, proto::SLICE_BEGIN, from, &caveats.join(" "), &[])?;
        packets.add_event(
            to,
            Placement { kind: proto::SLICE_END, track: warnings, ..Placement::default() },
            &[],
        )?;
    }
    Ok(())
}
