//! An open trace, and the ways to read its events.

use std::cell::Cell;
use std::fmt;
use std::ops::{ControlFlow, Deref};

use parking_lot::Mutex;

use crate::reading::{EventSource, Reading, Shard};
use crate::recorded::Recorded;
use crate::{Activity, Detail, Event, Filter, Metadata, Progress, Selection};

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
        Self { metadata, filter: None, progress: Progress::default(), origin }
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
        let reading = Reading { needs_gpu_work: false, shard: Shard::WHOLE, is_stopped, advance };
        self.source().read(self, reading, &mut |event| {
            if event.gpu_work().is_none() {
                visit(event);
            }
        });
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
        let (advance, count) = (self.begin_reading(), states.len());
        let unread = Mutex::new(states.iter_mut().enumerate());
        let next = || unread.lock().next();
        let read = || {
            while let Some((index, state)) = next() {
                let shard = Shard { index, count };
                self.read_shard(selection, shard, &Cell::new(false), &advance, |event| visit(state, event));
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..count {
                // If no thread can be had, the others read its share.
                let _ = std::thread::Builder::new().spawn_scoped(scope, read);
            }
            read();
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

    fn read_whole(&self, selection: &Selection, is_stopped: &Cell<bool>, visit: impl FnMut(&Event)) {
        self.read_shard(selection, Shard::WHOLE, is_stopped, &self.begin_reading(), visit);
    }

    fn read_shard(
        &self,
        selection: &Selection,
        shard: Shard,
        is_stopped: &Cell<bool>,
        advance: &dyn Fn(u64),
        mut visit: impl FnMut(&Event),
    ) {
        let reading = Reading { needs_gpu_work: selection.has_gpu_work, shard, is_stopped, advance };
        let takes_all = self.filter.is_none() && selection.time.is_none() && self.window.is_whole_run();
        match &self.origin {
            Origin::Recorded(file) if takes_all => file.decode(self, reading, visit),
            Origin::Recorded(_) | Origin::Other(_) => self.source().read(self, reading, &mut |event| {
                if self.selects(selection, event) {
                    visit(event);
                }
            }),
        }
    }

    fn selects(&self, selection: &Selection, event: &Event) -> bool {
        let is_in_time = selection.time.as_ref().is_none_or(|time| {
            let process_end = || self.process_of(event.thread).end.unwrap_or(self.duration);
            let last_seen = event.end.or_else(|| event.was_open_at_the_end.then(process_end));
            matches!(event.detail, Detail::Label(_))
                || event.start <= *time.end() && last_seen.unwrap_or(event.start) >= *time.start()
        });
        is_in_time
            && (selection.has_gpu_work || event.gpu_work().is_none())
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
