//! The session's one stream of blocks, with its clock, its running totals and its log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::wire::session::Source;
use cutrace_format::block::EventsOf;
use cutrace_format::columns::Columns;
use cutrace_format::notes::Note;
use cutrace_format::writer::{Audience, FileId, Segment, TraceWriter};

use crate::diagnostics::{self, Finding, Log};
use crate::notice::Notice;
use crate::sampler::Sampler;
use crate::tally::Tally;

const CLOCK_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Stream {
    writer: TraceWriter,
    is_on: bool,
    /// The [`Source::bit`] of each whose records are stored now.
    taken: u32,
    muted: u32,
    sampler: Sampler,
    last_sample_ticks: u64,
    sample_interval_ticks: u64,
    tally: Tally,
    log: Log,
    thread_count: u32,
    /// For the message about dropped events.
    overflow_timeout: Option<Duration>,
}

/// Keeps the calling thread from taking a CPU away from the program as soon as it is woken. Its share stays the same.
fn stop_preempting() {
    // SAFETY: zeros are a valid `sched_param`, which the call only reads.
    unsafe {
        // A service's filter of system calls may kill whoever asks.
        if libc::prctl(libc::PR_GET_SECCOMP) == 0 && libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

impl Stream {
    pub fn new(sampler: Sampler, overflow_timeout: Option<Duration>) -> io::Result<Self> {
        let mut writer = TraceWriter::new()?;
        writer.when_written(stop_preempting);
        Ok(Self {
            writer,
            is_on: false,
            taken: 0,
            muted: 0,
            last_sample_ticks: 0,
            sample_interval_ticks: sampler.ticks_in(CLOCK_SAMPLE_INTERVAL),
            sampler,
            tally: Tally::default(),
            log: Log::default(),
            thread_count: 0,
            overflow_timeout,
        })
    }

    /// Whether a file or the flight recorder takes events. If not, records only update what is known.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Switches the stream on. The new segment is also kept in `memory`, and its context is to be written next.
    pub fn start_segment(&mut self, memory: Option<Arc<Segment>>) {
        self.writer.start_segment(memory);
        (self.is_on, self.taken) = (true, !self.muted);
    }

    pub fn switch_off(&mut self) {
        (self.is_on, self.taken) = (false, 0);
    }

    /// Leaves out the sources with these bits, although the hooks record them. The GPU's work goes with CUDA's calls.
    pub fn mute(&mut self, sources: u32) {
        self.muted = sources | if sources & Source::Cuda.bit() != 0 { Source::Gpu.bit() } else { 0 };
        self.taken = if self.is_on { !self.muted } else { 0 };
    }

    /// Whether the stream is on, and stores this source.
    #[inline(always)]
    pub fn takes(&self, source: Source) -> bool {
        self.taken & source.bit() != 0
    }

    #[inline(always)]
    pub fn writer(&mut self) -> &mut TraceWriter {
        &mut self.writer
    }

    pub fn sampler(&self) -> &Sampler {
        &self.sampler
    }

    /// In ticks.
    pub fn now(&self) -> u64 {
        self.sampler.source.now()
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    #[inline(always)]
    pub fn tally_mut(&mut self) -> &mut Tally {
        &mut self.tally
    }

    pub fn note(&mut self, note: &Note) {
        if self.is_on {
            self.writer.note(note);
        }
    }

    pub fn sample_clock(&mut self) {
        let sample = self.sampler.sample();
        self.last_sample_ticks = sample.ticks;
        self.note(&Note::Clock(sample));
        if self.sampler.follow(sample) {
            self.log(None, diagnostics::clock::jumped());
        }
    }

    /// Gives a thread a number that is unique in the stream.
    pub fn new_thread(&mut self, image: u32, tid: u32) -> EventsOf {
        self.thread_count = self.thread_count.wrapping_add(1);
        EventsOf { image, thread: self.thread_count, tid, sequence: 0 }
    }

    pub fn write_events(&mut self, audience: Audience, owner: EventsOf, columns: Columns) {
        if self.now().wrapping_sub(self.last_sample_ticks) > self.sample_interval_ticks {
            self.sample_clock();
        }
        self.writer.events(audience, owner, columns);
    }

    /// Counts records that a ring did not take, and logs why.
    pub fn count_dropped(&mut self, image: u32, source: Source, count: u64) {
        self.log(Some(image), diagnostics::events_lost(self.overflow_timeout));
        self.count_lost(image, source, count);
    }

    pub fn count_lost(&mut self, image: u32, source: Source, count: u64) {
        let lost = &mut self.tally.lost[source as usize];
        *lost = lost.saturating_add(count);
        self.note(&Note::Loss { image, source: source.name().into(), count, ticks: self.now() });
    }

    /// Counts what a notice says was cut short or lost.
    pub fn count_notice(&mut self, image: u32, notice: &Notice) {
        if matches!(notice.kind, NoticeKind::NameCut | NoticeKind::TooManyDomains) {
            *self.tally.past_limits.entry(notice.kind).or_default() += 1;
        } else if notice.kind.counts_lost_work() && notice.value > 0 {
            self.count_lost(image, Source::Gpu, notice.value);
        }
    }

    pub fn logged(&self) -> &Log {
        &self.log
    }

    /// Adds to the log of every open file, and of later ones for which it still holds.
    pub fn log(&mut self, image: Option<u32>, finding: Finding) {
        self.log_at(image, finding, self.now());
    }

    pub fn log_at(&mut self, image: Option<u32>, finding: Finding, ticks: u64) {
        self.log.add(finding, image, ticks, &mut self.writer);
    }

    /// Adds to the log of one file alone.
    pub fn log_to(&mut self, id: FileId, finding: Finding, ticks: u64) {
        self.log.add_to(id, finding, ticks, &mut self.writer);
    }

    pub fn forget_logged(&mut self, code: &str) {
        self.log.forget(code);
    }

    pub fn open_log(&mut self, id: FileId, start_ticks: u64) {
        self.log.open(id, start_ticks, &mut self.writer);
    }

    pub fn close_log(&mut self, id: FileId) {
        self.log.close(id);
    }
}
