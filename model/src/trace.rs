//! An open trace, and the ways to read its events.

use std::cell::Cell;
use std::fmt;
use std::ops::{ControlFlow, Deref};

use parking_lot::Mutex;

use crate::parallel::{cores, map_in_parallel};
use crate::reading::{EventSource, Reading, Shard};
use crate::recorded::{RECORDS_IN_A_PIECE, Recorded};
use crate::{Activity, Event, Filter, Kinds, Metadata, Progress, Selection};

pub enum Origin {
    /// Kept apart from the others, so that a visitor can be compiled into its loop.
    Recorded(Box<Recorded>),
    Other(Box<dyn EventSource>),
}

/// An open trace. It dereferences to its [`Metadata`], so `trace.names` and `trace.images` work.
///
/// Events stay in the file, and each reading decodes them again. So memory follows the ranges that are open, not
/// the size of the trace. Several threads may read one trace at once.
pub struct Trace {
    /// All that is known about the run besides its events.
    pub metadata: Metadata,
    /// Readings visit only the events that pass this.
    pub filter: Option<Filter>,
    /// Is told how far each reading has come.
    pub progress: Progress,
    /// How many threads a reading may use. At first that is one for each core. It changes no result.
    pub reading_threads: usize,
    /// About how many records a thread of [`Self::read_unordered`] takes at a time. It changes no result either.
    pub piece_records: u64,
    pub(crate) origin: Origin,
}

impl Deref for Trace {
    type Target = Metadata;

    #[inline]
    fn deref(&self) -> &Metadata {
        &self.metadata
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Trace").field("metadata", &self.metadata).finish_non_exhaustive()
    }
}

impl Trace {
    pub(crate) fn new(metadata: Metadata, origin: Origin) -> Self {
        Self {
            metadata,
            filter: None,
            progress: Progress::default(),
            reading_threads: cores(),
            piece_records: RECORDS_IN_A_PIECE,
            origin,
        }
    }

    pub(crate) fn source(&self) -> &dyn EventSource {
        match &self.origin {
            Origin::Recorded(file) => &**file,
            Origin::Other(source) => &**source,
        }
    }

    /// Visits every event once. The order is not that of time, but is the same in each reading.
    pub fn for_each_event(&self, visit: impl FnMut(&Event)) {
        self.read_whole(&Selection::default(), &Cell::new(false), visit);
    }

    /// Visits the selected events, in the same order.
    pub fn for_each_selected(&self, selection: &Selection, visit: impl FnMut(&Event)) {
        self.read_whole(selection, &Cell::new(false), visit);
    }

    /// Visits every event, until the first error.
    pub fn try_for_each_event<E>(&self, visit: impl FnMut(&Event) -> Result<(), E>) -> Result<(), E> {
        self.try_read(&Selection::default(), visit)
    }

    /// Visits the selected events, until the first error.
    pub fn try_read<E>(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        let until_error = |event: &Event| visit(event).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        self.read(selection, until_error).break_value().map_or(Ok(()), Err)
    }

    /// Visits every event but the GPU's work, whatever [`Self::filter`] is. This is for a state that builds up over
    /// the whole run, such as the memory that is held.
    pub fn for_each_unfiltered_host_event(&self, mut visit: impl FnMut(&Event)) {
        let (is_stopped, advance) = (&Cell::new(false), &self.begin_reading());
        let reading = self.reading(&Selection::of(Kinds::ALL.without(Kinds::GPU_WORK)), is_stopped, advance);
        self.source().read(self, Reading { time: None, ..reading }, &mut |event| {
            if event.gpu_work().is_none() {
                visit(event);
            }
        });
    }

    /// Whether it has an event of these kinds, whatever [`Self::filter`] is.
    pub fn has_any(&self, kinds: Kinds) -> bool {
        let (is_found, advance) = (&Cell::new(false), &self.begin_reading());
        let reading = Reading {
            time: None,
            needs_launches: false,
            ..self.reading(&Selection::of(kinds), is_found, advance)
        };
        self.source().read(self, reading, &mut |event| {
            is_found.set(is_found.get() || kinds.overlaps(Kinds::of(event)))
        });
        is_found.get()
    }

    /// Visits the selected events until `visit` breaks. The rest of the file is then left unread.
    ///
    /// ```
    /// # use std::ops::ControlFlow;
    /// # use cutrace_model::{Nanos, Selection, TraceBuilder};
    /// # let mut builder = TraceBuilder::new();
    /// # let main = builder.process("app", 1);
    /// # builder.range(main, "early", 0..10);
    /// # builder.range(main, "late", 90..200);
    /// # let trace = builder.build();
    /// let selection = Selection { time: Some(Nanos(100)..=Nanos(150)), ..Selection::default() };
    /// let first = trace.read(&selection, |event| ControlFlow::Break(event.start));
    /// assert_eq!(first.break_value(), Some(Nanos(90)));
    /// ```
    pub fn read<B>(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Event) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (mut outcome, is_stopped) = (ControlFlow::Continue(()), Cell::new(false));
        self.read_whole(selection, &is_stopped, |event| {
            if !is_stopped.get() {
                outcome = visit(event);
                is_stopped.set(outcome.is_break());
            }
        });
        outcome
    }

    /// Divides the selected events among `states`, and visits each one's share on a thread of its own. The caller
    /// then merges the states. With no state, nothing is read.
    ///
    /// The events that one thread of the program recorded stay together, in their order. A trace that cannot be
    /// divided so far leaves some states with nothing: a SQLite export goes to one, and so does a process's CUDA.
    ///
    /// ```
    /// # let mut builder = cutrace_model::TraceBuilder::new();
    /// # for pid in 1..=3 {
    /// #     let main = builder.process("app", pid);
    /// #     builder.range(main, "step", 0..10);
    /// # }
    /// # let trace = builder.build();
    /// let mut counts = [0; 4];
    /// trace.read_in_parallel(&Default::default(), &mut counts, |count, _event| *count += 1);
    /// assert_eq!(counts.iter().sum::<u64>(), 3);
    /// ```
    pub fn read_in_parallel<State: Send>(
        &self,
        selection: &Selection,
        states: &mut [State],
        visit: impl Fn(&mut State, &Event) + Sync,
    ) {
        self.read_shards(selection, None, states, visit);
    }

    /// [`Self::read_in_parallel`], for states that need the events in no order. A trace that [can seek](Self::can_seek) is
    /// then divided evenly, even if one thread has recorded it all.
    pub fn read_unordered<State: Send>(
        &self,
        selection: &Selection,
        states: &mut [State],
        visit: impl Fn(&mut State, &Event) + Sync,
    ) {
        self.read_shards(selection, Some(self.piece_records).filter(|_| states.len() > 1), states, visit);
    }

    /// Whether reading a part of it takes time only for that part. That is so for .cutrace files, merged or not.
    pub fn can_seek(&self) -> bool {
        self.source().can_seek()
    }

    fn read_shards<State: Send>(
        &self,
        selection: &Selection,
        piece_records: Option<u64>,
        states: &mut [State],
        visit: impl Fn(&mut State, &Event) + Sync,
    ) {
        let (advance, count) = (self.begin_reading(), states.len());
        let states: Vec<Mutex<&mut State>> = states.iter_mut().map(Mutex::new).collect();
        map_in_parallel(count, count, |index| {
            let (state, is_stopped) = (&mut **states[index].lock(), Cell::new(false));
            let reading = self.reading(selection, &is_stopped, &advance);
            let reading = Reading { shard: Shard { index, count }, piece_records, ..reading };
            self.read_shard(selection, reading, |event| visit(state, event));
        });
    }

    /// Returns what adds to the progress of one reading, from any thread.
    fn begin_reading(&self) -> impl Fn(u64) + Sync {
        let progress = Mutex::new((self.progress.begin(Activity::Reading, self.source().size()), 0));
        move |more| {
            let (listener, done) = &mut *progress.lock();
            *done += more;
            listener(*done);
        }
    }

    fn reading<'a>(
        &self,
        selection: &Selection,
        is_stopped: &'a Cell<bool>,
        advance: &'a dyn Fn(u64),
    ) -> Reading<'a> {
        let of_filter = self.filter.as_ref().map(|filter| (filter.start, filter.end));
        let time = (selection.time.as_ref().map(|time| (*time.start(), *time.end())))
            .or(of_filter.filter(|&(start, end)| start > self.start || end < self.duration));
        // A window and a filter go by the launch.
        let needs_launches = selection.needs_launches
            || time.is_some()
            || self.filter.is_some()
            || !self.window.is_whole_run();
        let (kinds, threads) = (selection.kinds, self.reading_threads);
        Reading {
            kinds,
            time,
            least_nanos: selection.least_nanos,
            needs_launches,
            piece_records: None,
            threads,
            shard: Shard::WHOLE,
            is_stopped,
            advance,
        }
    }

    fn read_whole(&self, selection: &Selection, is_stopped: &Cell<bool>, visit: impl FnMut(&Event)) {
        self.read_shard(selection, self.reading(selection, is_stopped, &self.begin_reading()), visit);
    }

    fn read_shard(&self, selection: &Selection, reading: Reading, mut visit: impl FnMut(&Event)) {
        let takes_all = self.filter.is_none()
            && selection.time.is_none()
            && selection.least_nanos == 0
            && self.window.is_whole_run();
        match &self.origin {
            Origin::Recorded(file) if takes_all => file.decode(self, reading, |event| {
                if reading.kinds.overlaps(Kinds::of(event)) {
                    visit(event);
                }
            }),
            Origin::Recorded(_) | Origin::Other(_) => self.source().read(self, reading, &mut |event| {
                if self.selects(selection, event) {
                    visit(event);
                }
            }),
        }
    }

    #[inline]
    fn selects(&self, selection: &Selection, event: &Event) -> bool {
        let process_end = || self.process_of(event.thread).end.unwrap_or(self.duration).max(event.start);
        let last_seen =
            event.end.or_else(|| event.was_open_at_the_end.then(process_end)).unwrap_or(event.start);
        let is_in_time = selection.time.as_ref().is_none_or(|time| {
            let was_queued = || {
                event
                    .gpu_work()
                    .and_then(|work| work.launch)
                    .is_some_and(|launch| launch.start <= *time.end())
            };
            (event.start <= *time.end() || selection.has_queued_work && was_queued())
                && last_seen >= *time.start()
                || event.is_timeless()
        });
        is_in_time
            && last_seen.since(event.start) >= selection.least_nanos
            && selection.kinds.overlaps(Kinds::of(event))
            && self.filter.as_ref().is_none_or(|filter| filter.passes(self, event))
    }

    /// The size of the file.
    pub fn file_bytes(&self) -> u64 {
        self.source().file_bytes()
    }

    /// What tells each recording in the trace from any other, in whatever form it is stored.
    pub fn recordings(&self) -> Vec<String> {
        self.source().recordings(self)
    }

    /// What is wrong with the file itself. Ask after reading the events, which may find more.
    pub fn flaws(&self) -> Vec<String> {
        self.source().flaws(self)
    }

    /// Every reason why figures from this trace may fall short of what the program did.
    pub fn caveats(&self) -> Vec<String> {
        [self.flaws(), self.gaps()].concat()
    }
}
