//! What can be done only once the whole file has been read: ordering, joining and numbering.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_ffi::calls::RangeClass;
use cutrace_text::counted;

use super::{Converter, ThreadEvents};
use crate::chrome::json::Damage;
use crate::chrome::store::{NO_END, Row, Span, Store};
use crate::innermost::Innermost;
use crate::metadata::{CUT_SHORT, OTHER_PROFILER, TORCH_PROFILER};
use crate::{
    Diagnostic, Flat, GpuId, Gpus, ImageId, Launch, Metadata, NameId, Nanos, OpenErrorKind, Severity, Source,
    ThreadId,
};

/// 2001. A time before that is not a time of day.
const EARLIEST_UNIX_NANOS: i64 = 1_000_000_000_000_000_000;

impl Converter {
    pub fn finish(mut self, damage: Damage, bytes: u64) -> Result<(Metadata, Store), OpenErrorKind> {
        if !damage.has_events || self.span.is_none() && !self.header.is_from_torch {
            return Err(OpenErrorKind::NoTraceEvents);
        }
        self.place_overheads();
        self.arrange_threads();
        self.number_gpus();
        self.describe_run(damage.is_cut_short);
        let Self { mut metadata, mut store, threads, timeless, .. } = self;
        store.thread_names = threads.finish(&mut metadata);
        (store.bytes, store.flaws) = (bytes, damage.flaws());
        store.flaws.extend(
            (timeless > 0).then(|| format!("Left out: {}, for lack of a time.", counted(timeless, "event"))),
        );
        Ok((metadata, store))
    }

    /// Each goes to the thread that was in a call at its middle.
    fn place_overheads(&mut self) {
        for events in &mut self.by_thread {
            events.calls.sort_unstable_by_key(|call| (call.start, Reverse(call.end)));
        }
        let callers: Vec<_> =
            (0..).map(ThreadId).zip(&self.by_thread).filter(|(_, events)| !events.calls.is_empty()).collect();
        for (start, end, overhead) in std::mem::take(&mut self.overheads) {
            let middle = start.midpoint(end);
            let is_in_a_call = |events: &ThreadEvents| {
                events.calls[..events.calls.partition_point(|call| call.start <= middle)]
                    .last()
                    .is_some_and(|call| call.end >= middle)
            };
            let thread = callers.iter().find(|(_, events)| is_in_a_call(events)).map(|caller| caller.0);
            self.store.rows.push(Row::new(thread, start, end, Flat::DriverOverhead(overhead)));
        }
    }

    /// Packs each thread's events in order, and notes the calls that have work, each with the range around it.
    fn arrange_threads(&mut self) {
        let mut with_work = Vec::new();
        self.store.works.visit_while(|works| {
            with_work.extend(works.iter().map(|work| work.correlation).filter(|&id| id != 0));
            true
        });
        with_work.sort_unstable();
        let frames =
            self.metadata.names.find(RangeClass::FRAMES).and_then(|name| self.domains.get(&name).copied());
        for (thread, ThreadEvents { mut spans, calls, .. }) in
            (0..).map(ThreadId).zip(std::mem::take(&mut self.by_thread))
        {
            // Of two with the same times, the file has the outer first.
            if !spans.is_sorted_by_key(|span| (span.start, Reverse(span.end))) {
                spans.sort_by_key(|span| (span.start, Reverse(span.end)));
            }
            let (first, store) = (self.store.launches.len(), &mut self.store);
            for call in &calls {
                if let Some(record) = self.event_records.remove(&call.correlation) {
                    store.rows.push(Row::new(None, call.start, NO_END, Flat::EventRecord(record)));
                }
                // The runtime's call and the driver's inside it may have one id.
                let is_inner = store.launches[first..].last().is_some_and(|last| last.0 == call.correlation);
                if !is_inner && with_work.binary_search(&call.correlation).is_ok() {
                    let (start, end, name) = (Nanos(call.start), Nanos(call.end), NameId(call.name));
                    store.launches.push((call.correlation, Launch { thread, start, end, name, range: None }));
                }
            }
            let mut innermost =
                Innermost::new(store.launches[first..].iter_mut().map(|launch| &mut launch.1).collect());
            for span in spans.iter().filter(|span| span.style == Span::NESTED && Some(span.domain) != frames)
            {
                innermost.add_range(Nanos(span.start), Nanos(span.end - 1), NameId(span.name));
            }
            innermost.finish();
            store.spans.push(spans.into_iter().collect());
            store.calls.push(calls.into_iter().collect());
        }
        self.store.launches.sort_unstable_by_key(|(id, launch)| (*id, launch.start));
        self.store.launches.shrink_to_fit();
    }

    /// The file gives a device the place of a process. Its work is of the process that launched it, or else of the
    /// one with the most events.
    fn number_gpus(&mut self) {
        let Self { metadata, store, threads, header, .. } = self;
        if store.works.len() + store.rows.len() == 0 {
            return;
        }
        let busiest = (0..store.spans.len())
            .max_by_key(|&thread| (store.calls[thread].len(), store.spans[thread].len()));
        let pid = busiest.map_or(0, |thread| metadata.process_of(ThreadId(thread as u32)).pid);
        store.main_process = Some(threads.with_ids(metadata, pid, 0));
        store.process_threads = vec![None; metadata.images.len()];
        for thread in store.launches.iter().map(|launch| launch.1.thread).chain(store.main_process) {
            let (image, pid) = (metadata.thread(thread).image, metadata.process_of(thread).pid);
            store.process_threads[image.0 as usize].get_or_insert_with(|| threads.with_ids(metadata, pid, 0));
        }
        for &pid in &self.xla_devices {
            // Such as "/device:GPU:0".
            let ordinal = threads
                .process_name(pid)
                .and_then(|name| name.split([':', ' ']).find_map(|word| word.parse().ok()));
            store.ordinals.insert(pid, ordinal.unwrap_or(pid));
        }
        let (mut described, mut by_ordinal) = (BTreeMap::new(), BTreeMap::new());
        for &ordinal in store.ordinals.values() {
            described.insert(GpuId(ordinal), header.devices.get(&ordinal).cloned().unwrap_or_default());
            let users = (0..).map(ImageId).zip(&store.process_threads).filter(|(_, thread)| thread.is_some());
            by_ordinal.extend(users.map(|(image, _)| ((image, ordinal), GpuId(ordinal))));
        }
        metadata.gpus = Gpus::described(described, by_ordinal);
    }

    fn describe_run(&mut self, is_cut_short: bool) {
        let Self { metadata, store, header, .. } = self;
        let (first, last) = self.span.unwrap_or_default();
        (store.origin, store.base_nanos, store.rank_count) = (first, header.base_nanos, header.rank_count);
        metadata.duration = Nanos(last.saturating_sub(first));
        let start = first.saturating_add(header.base_nanos.unwrap_or(0));
        metadata.session.start_unix_nanos = if start >= EARLIEST_UNIX_NANOS { start } else { 0 };
        metadata.session.sources = [Source::Cuda, Source::Nvtx].map(|source| source.name().into()).into();
        metadata.session.host = header.host.clone();
        for image in &mut metadata.images {
            (image.host, image.rank) = (header.host.clone(), header.rank);
        }
        let writer = if header.is_from_torch { TORCH_PROFILER } else { OTHER_PROFILER };
        metadata.exported_by = Some(writer.into());
        metadata.window.opened_by = Some(writer.into());
        metadata.window.closed = Some((metadata.duration, writer.into()));
        let mut log = |code: &str, text: String, explains: Option<Source>| {
            let explains = explains.map(|source| source.name().into());
            let entry = Diagnostic {
                time: Nanos(0),
                severity: Severity::Info,
                code: code.into(),
                text,
                explains,
                image: None,
            };
            metadata.diagnostics.push(entry);
        };
        log(
            "imported",
            "This kind of file has no OS calls; `cutrace profile` records them.".into(),
            Some(Source::Osrt),
        );
        if is_cut_short {
            log(
                CUT_SHORT,
                "The file is cut short, so it may lack any of the GPU's work.".into(),
                Some(Source::Cuda),
            );
        } else if store.works.len() == 0 && header.is_from_torch {
            let text = "The profile has no GPU work. To record it, give torch.profiler the activity ProfilerActivity.CUDA, and no profiler_metrics.";
            log("imported", text.into(), Some(Source::Cuda));
        }
        for (what, &count) in &self.left_out {
            let (noun, rest) = what.split_once(' ').unwrap_or((what, ""));
            log("not-imported", format!("Not read: {} {rest}.", counted(count, noun)), None);
        }
    }
}
