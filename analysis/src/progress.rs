//! When each thread made *progress*: began or ended a range, launched GPU work or saw it end, returned from a library, or
//! moved data. Waits, polls and short messages are no progress, since a stuck program goes on with those.

use cutrace_model::{
    ApiClass, Detail, Event, Flat, LibraryClass, NameId, Nanos, OsClass, RangeClass, Selection, ThreadId,
    Trace,
};
use hashbrown::HashMap;

/// A shorter time without progress is never a hang, unless a trigger says so.
pub const LEAST_STALL: u64 = 2_000_000_000;
/// Progress with no longer pause in it is one burst.
const BURST_GAP: u64 = 100_000_000;
/// A heartbeat or a line of a log is smaller. A larger result is an address, as that of `fopen` is.
const BYTES_OF_DATA: std::ops::Range<i64> = 4096..1 << 31;
const EINTR: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub start: Nanos,
    pub end: Nanos,
}

impl Period {
    /// What was open at the end lasts until its process, or the trace, does.
    pub fn of(trace: &Trace, event: &Event) -> Self {
        let end = match event.end {
            Some(end) => end,
            None if event.was_open_at_the_end => Self::life(trace, event.thread).end.max(event.start),
            None => event.start,
        };
        Self { start: event.start, end }
    }

    /// The time in which the thread's process was recorded.
    pub fn life(trace: &Trace, thread: ThreadId) -> Self {
        let image = trace.process_of(thread);
        let end = image.end.unwrap_or(trace.duration).min(trace.duration);
        Self { start: image.start.max(trace.start).min(end), end }
    }

    pub fn nanos(self) -> u64 {
        self.end.since(self.start)
    }

    pub fn middle(self) -> Nanos {
        Nanos(self.start.0.midpoint(self.end.0))
    }

    pub fn contains(self, time: Nanos) -> bool {
        (self.start..=self.end).contains(&time)
    }

    pub fn overlap(self, other: Self) -> u64 {
        self.end.min(other.end).since(self.start.max(other.start))
    }
}

/// Whether it is a call that a signal ended.
pub fn was_interrupted(event: &Event) -> bool {
    matches!(event.detail, Detail::OsCall(call) if call.errno == EINTR)
}

#[derive(Clone, Copy)]
struct Burst {
    time: Period,
    /// The length of the ranges, calls and GPU work that ended in it.
    work: u64,
    beats: u64,
}

#[derive(Clone, Default)]
pub struct ThreadProgress {
    /// In order and apart, once the reading is finished.
    bursts: Vec<Burst>,
    /// Its calls of at least [`LEAST_STALL`] that returned.
    pub long_calls: Vec<Period>,
    /// Whether a signal ended one of those.
    pub was_interrupted: bool,
    /// Whether it has such a call that never returned.
    pub is_left_in_a_long_call: bool,
    /// Whether that call waits for a mutex whose holder is known.
    pub is_left_at_a_mutex: bool,
}

impl Burst {
    /// Returns false if the other is too far away.
    fn absorb(&mut self, other: &Self) -> bool {
        let is_near =
            other.time.start.since(self.time.end).max(self.time.start.since(other.time.end)) <= BURST_GAP;
        if is_near {
            self.time = Period {
                start: self.time.start.min(other.time.start),
                end: self.time.end.max(other.time.end),
            };
            self.work = self.work.saturating_add(other.work);
            self.beats += other.beats;
        }
        is_near
    }
}

impl ThreadProgress {
    fn add(&mut self, time: Nanos, work: u64, is_a_beat: bool) {
        let burst = Burst { time: Period { start: time, end: time }, work, beats: is_a_beat.into() };
        if !self.bursts.last_mut().is_some_and(|last| last.absorb(&burst)) {
            self.bursts.push(burst);
        }
    }

    fn after(&self, time: Nanos) -> &[Burst] {
        &self.bursts[self.bursts.partition_point(|burst| burst.time.end < time)..]
    }

    /// A *beat* is a sign of the program's loop: a launch, a present, a message, or the start of a range that is no operator or chore.
    pub fn beats(&self) -> u64 {
        self.beats_from(Nanos(i64::MIN))
    }

    pub fn beats_from(&self, time: Nanos) -> u64 {
        self.after(time).iter().map(|burst| burst.beats).sum()
    }

    /// The times without progress in the thread's `life`, in order.
    pub fn stalls(&self, life: Period) -> impl Iterator<Item = Period> {
        let starts = [life.start].into_iter().chain(self.bursts.iter().map(|burst| burst.time.end));
        let ends = self.bursts.iter().map(|burst| burst.time.start).chain([life.end]);
        starts.zip(ends).map(move |(start, end)| Period { start, end: end.min(life.end) })
    }

    /// It is empty if the thread was making progress then.
    pub fn stall_at(&self, life: Period, time: Nanos) -> Period {
        self.stalls(life).find(|stall| stall.contains(time)).unwrap_or(Period { start: time, end: time })
    }

    /// Whether what it finished fills a tenth of the time. A thread that only ticks does less.
    pub fn has_worked_in(&self, time: Period) -> bool {
        let share = |burst: &Burst| {
            u128::from(burst.work) * (u128::from(burst.time.overlap(time)) + 1)
                / (u128::from(burst.time.nanos()) + 1)
        };
        let during = self.after(time.start).iter().take_while(|burst| burst.time.start <= time.end);
        during.map(share).sum::<u128>() > u128::from(time.nanos() / 10)
    }
}

/// By [`ThreadId`].
#[derive(Clone, Default)]
pub struct Progress(Vec<ThreadProgress>);

impl Progress {
    pub fn read(trace: &Trace) -> Self {
        let mut shares = Vec::from_iter((0..crate::threads_for(trace)).map(|_| ProgressReader::default()));
        trace.read_unordered(&Selection::default(), &mut shares, |share, event| share.observe(trace, event));
        let mut all = ProgressReader::default();
        for share in shares {
            all.merge(share);
        }
        all.finish(trace)
    }

    pub fn of(&self, thread: ThreadId) -> &ThreadProgress {
        &self.0[thread.0 as usize]
    }
}

/// The class of each range, by its name and domain.
#[derive(Default)]
pub struct RangeClasses(HashMap<(NameId, NameId), RangeClass>);

impl RangeClasses {
    pub fn of(&mut self, trace: &Trace, name: NameId, domain: NameId) -> RangeClass {
        *self.0.entry((name, domain)).or_insert_with(|| trace.names.range_class(name, domain))
    }
}

#[derive(Default)]
struct ProgressReader {
    threads: Vec<ThreadProgress>,
    classes: RangeClasses,
}

impl ProgressReader {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        if self.threads.is_empty() {
            self.threads.resize_with(trace.threads.len(), ThreadProgress::default);
        }
        let (names, time) = (&trace.names, Period::of(trace, event));
        let (own, has_ended) =
            (&mut self.threads[event.thread.0 as usize], event.end.is_some() && !event.cut.at_end);
        if time.nanos() >= LEAST_STALL && event.call_name().is_some() {
            own.long_calls.extend(has_ended.then_some(time));
            own.is_left_in_a_long_call |= !has_ended;
            own.was_interrupted |= was_interrupted(event);
            if let Detail::OsCall(call) = event.detail {
                own.is_left_at_a_mutex |= !has_ended && call.holder != 0;
            }
        }
        match event.detail {
            Detail::Range(range, _) => {
                let class = self.classes.of(trace, range.name, range.domain);
                // A loop that only polls makes garbage too.
                if class == RangeClass::GarbageCollection {
                    return;
                }
                if !event.cut.at_start {
                    use RangeClass::{Checkpoint, Collective, Operator};
                    own.add(time.start, 0, !matches!(class, Operator | Collective | Checkpoint));
                }
                if has_ended {
                    own.add(time.end, time.nanos(), false);
                }
            }
            Detail::Mark(_) => own.add(time.start, 0, false),
            Detail::OsCall(call) if has_ended && BYTES_OF_DATA.contains(&call.result) => {
                use OsClass::{File, FileWrite, Receive, Send, Write};
                if matches!(names.os_class(call.name), File | FileWrite | Write | Receive | Send) {
                    own.add(time.end, time.nanos(), false);
                }
            }
            Detail::ApiCall(call) if has_ended && names.api_class(call.name) == ApiClass::Present => {
                // A present that is only suboptimal has still shown its frame.
                if !call.has_failed() {
                    own.add(time.end, time.nanos(), true);
                }
            }
            // A wait of Vulkan that has timed out is no error, and no progress either.
            Detail::ApiCall(call) if has_ended && call.result == 0 => {
                let class = names.api_class(call.name);
                if class.submits_work() || matches!(class, ApiClass::Synchronize | ApiClass::EventSynchronize)
                {
                    own.add(
                        time.end,
                        time.nanos(),
                        matches!(class, ApiClass::KernelLaunch | ApiClass::GraphLaunch | ApiClass::Submit),
                    );
                }
            }
            Detail::Flat(Flat::LibraryCall(call)) if has_ended => {
                own.add(time.end, time.nanos(), names.library_class(call.name) != LibraryClass::Other);
            }
            // However short, GPU work is no heartbeat.
            Detail::GpuWork(work) if time.end <= trace.duration => {
                let launcher = work.launch.map_or(event.thread, |launch| launch.thread);
                self.threads[launcher.0 as usize].add(time.end, time.nanos().max(BURST_GAP), false);
            }
            Detail::OsCall(_)
            | Detail::ApiCall(_)
            | Detail::GpuWork(_)
            | Detail::MemoryUse(_)
            | Detail::Label(_)
            | Detail::Overhead(_)
            | Detail::Scheduled { .. }
            | Detail::Sample { .. }
            | Detail::Backtrace { .. }
            | Detail::PythonStack { .. }
            | Detail::Flat(_) => {}
        }
    }

    /// Adds what was seen of other events.
    fn merge(&mut self, other: Self) {
        self.threads.resize_with(self.threads.len().max(other.threads.len()), ThreadProgress::default);
        for (own, other) in self.threads.iter_mut().zip(other.threads) {
            own.bursts.extend(other.bursts);
            own.long_calls.extend(other.long_calls);
            own.was_interrupted |= other.was_interrupted;
            own.is_left_in_a_long_call |= other.is_left_in_a_long_call;
            own.is_left_at_a_mutex |= other.is_left_at_a_mutex;
        }
    }

    fn finish(self, trace: &Trace) -> Progress {
        let mut threads = self.threads;
        threads.resize_with(trace.threads.len(), ThreadProgress::default);
        for thread in &mut threads {
            thread.long_calls.sort_by_key(|call| (call.end, std::cmp::Reverse(call.start)));
            thread.bursts.sort_unstable_by_key(|burst| burst.time.start);
            thread.bursts.dedup_by(|later, kept| kept.absorb(later));
        }
        Progress(threads)
    }
}
