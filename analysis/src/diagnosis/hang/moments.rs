//! The moment at which each process is looked at. That is its end, unless a signal or a watchdog has ended its stall and
//! it has then only wound down.

use cutrace_model::{Event, ImageId, Kinds, Nanos, Selection, ThreadId, Trace};

use crate::progress::{LEAST_STALL, Period, Progress, ThreadProgress, was_interrupted};

/// A trigger may have a limit of less than [`LEAST_STALL`].
const LEAST_TRIGGERED_STALL: u64 = 200_000_000;
/// Winding down may take one range of its own.
const BEATS_OF_WINDING_DOWN: u64 = 1;
/// A stall of this length may have been ended by a watchdog.
const LEAST_TIME_OUT: u64 = 60_000_000_000;
/// Once a watchdog has aborted its collective, a program may run on for this long before it notices.
const RUN_ON: i64 = 1_000_000_000;

pub struct ProcessMoment {
    pub time: Nanos,
    pub life: Period,
    /// The main thread, unless only another has beats.
    pub leader: ThreadId,
    pub threads: Vec<ThreadId>,
}

pub struct Moments {
    /// By [`ImageId`]. `None` for an image without threads.
    by_image: Vec<Option<ProcessMoment>>,
    /// The cause of the dump, if the trigger for a hang made it.
    pub trigger: Option<String>,
    /// The program exited with 0, and no signal had interrupted it.
    pub has_ended_well: bool,
    pub least_stall: u64,
}

impl Moments {
    /// False if there can be no hang. It reads little or nothing.
    pub fn may_be_any(trace: &Trace) -> bool {
        // Other profilers keep no call that never returned, so a stuck thread would seem to run.
        if trace.exported_by.as_ref().is_some_and(|exporter| !exporter.starts_with("cutrace")) {
            return false;
        }
        // A program that exited with 0 can only have hung in a call that a signal or the exit then ended.
        let calls = Kinds::OS_CALLS.and(Kinds::CUDA_CALLS).and(Kinds::LIBRARY_CALLS);
        let long_calls = Selection { least_nanos: LEAST_STALL, ..Selection::of(calls) };
        let is_suspect = |event: &Event| event.end.is_none() || event.cut.at_end || was_interrupted(event);
        trace.wait_status != Some(0)
            || trigger(trace).is_some()
            || trace.try_read(&long_calls, |event| if is_suspect(event) { Err(()) } else { Ok(()) }).is_err()
    }

    /// `None` if there is no hang, which spares a reading.
    pub fn choose(trace: &Trace, progress: &Progress) -> Option<Self> {
        let threads = || (0..trace.threads.len() as u32).map(ThreadId);
        let mains = || threads().filter(|&thread| is_main(trace, thread));
        let was_cut_short = trace.wait_status.is_some_and(|status| status != 0)
            || mains().any(|main| progress.of(main).was_interrupted);
        let mut of_images = vec![Vec::new(); trace.images.len()];
        for thread in threads() {
            of_images[trace.thread(thread).image.0 as usize].push(thread);
        }
        let moment = |threads| ProcessMoment::choose(trace, progress, threads, was_cut_short);
        let trigger = trigger(trace);
        let moments = Self {
            by_image: of_images.into_iter().map(moment).collect(),
            has_ended_well: trace.wait_status == Some(0) && !was_cut_short && trigger.is_none(),
            least_stall: if trigger.is_some() { LEAST_TRIGGERED_STALL } else { LEAST_STALL },
            trigger,
        };
        let may_hang = |thread: ThreadId| {
            let (own, moment) = (progress.of(thread), moments.of(trace, thread));
            if moments.has_ended_well {
                own.is_left_at_a_mutex || own.is_left_in_a_long_call && is_main(trace, thread)
            } else {
                own.stall_at(moment.life, moment.time).nanos() >= moments.least_stall
            }
        };
        threads().any(may_hang).then_some(moments)
    }

    pub fn of(&self, trace: &Trace, thread: ThreadId) -> &ProcessMoment {
        self.by_image[trace.thread(thread).image.0 as usize].as_ref().expect("its image has a thread")
    }

    pub fn all(&self) -> impl Iterator<Item = (ImageId, &ProcessMoment)> {
        (0..).map(ImageId).zip(&self.by_image).filter_map(|(image, moment)| Some((image, moment.as_ref()?)))
    }
}

impl ProcessMoment {
    fn choose(
        trace: &Trace,
        progress: &Progress,
        threads: Vec<ThreadId>,
        was_cut_short: bool,
    ) -> Option<Self> {
        let main = threads.iter().copied().find(|&thread| is_main(trace, thread));
        let rank = |&thread: &ThreadId| {
            let beats = progress.of(thread).beats();
            (beats > 0, Some(thread) == main, beats)
        };
        let leader = threads.iter().copied().max_by_key(rank)?;
        let life = Period::life(trace, leader);
        let before_the_end = was_cut_short.then(|| before_winding_down(progress.of(leader), life)).flatten();
        Some(Self { time: before_the_end.unwrap_or(life.end), life, leader, threads })
    }

    pub fn has_wound_down(&self) -> bool {
        self.time < self.life.end
    }
}

/// The last moment of the stall from which the thread never went back to its loop.
fn before_winding_down(leader: &ThreadProgress, life: Period) -> Option<Nanos> {
    let is_late = |time: &Period| time.nanos() >= LEAST_STALL.max(life.end.since(time.end));
    let is_final = |stall: &Period| {
        let (after, run_on) = (leader.beats_from(stall.end), Nanos(stall.end.0.saturating_add(RUN_ON)));
        let has_only_run_on = leader.beats_from(run_on) == 0 && 2 * after < leader.beats();
        after <= BEATS_OF_WINDING_DOWN || stall.nanos() >= LEAST_TIME_OUT && has_only_run_on
    };
    let stalls: Vec<Period> = leader.stalls(life).filter(is_late).filter(is_final).collect();
    // Winding down can stall too, though far more briefly.
    let longest = stalls.iter().map(|stall| stall.nanos()).max()?;
    let stall = stalls.into_iter().rfind(|stall| stall.nanos() >= longest / 3)?;
    let calls =
        leader.long_calls.iter().copied().filter(|call| is_late(call) && call.contains(stall.middle()));
    let end = calls.map(|call| call.end).fold(stall.end, Nanos::min);
    // What waited ends a little before the range around it does.
    (end < life.end).then(|| Nanos(end.0.saturating_sub_unsigned(LEAST_STALL / 10)))
}

pub fn is_main(trace: &Trace, thread: ThreadId) -> bool {
    trace.thread(thread).tid == trace.process_of(thread).pid
}

/// The file has only the collector's words for the cause.
fn trigger(trace: &Trace) -> Option<String> {
    let logged = trace.diagnostics.iter().filter(|entry| entry.code == "dump-cause").map(|entry| &entry.text);
    let cause = |text: &String| {
        let is_for_a_hang =
            text.contains("nothing made progress for") || text.contains("waited for a mutex for over");
        let at = text.find("because ").filter(|_| is_for_a_hang)?;
        Some(text[at..].trim_end_matches('.').to_owned())
    };
    logged.chain(trace.window.closed.iter().map(|closed| &closed.1)).find_map(cause)
}
