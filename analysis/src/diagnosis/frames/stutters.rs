//! What a slow frame did that the frames around it did not. Users' scripts read the names of the fields here.

use std::collections::BTreeMap;

use cutrace_model::{NameId, Trace};
use cutrace_text::duration;
use serde::Serialize;

use super::gpu_parts::{GpuParts, most_telling};
use super::shares::{cause_of_call, walk};
use crate::cause::Cause;
use crate::diagnosis::Site;
use crate::diagnosis::blame::{self, Frames, Shares, ThreadActivity};
use crate::diagnosis::facts::Facts;
use crate::diagnosis::profile::Difference;
use crate::diagnosis::words;
use crate::frames::Frame;
use crate::spelling::{callers, spell_callers};
use crate::timeline::{FrameLoop, TimeSlice};

/// The usual frames among this many on each side stand for what a frame does.
const COMPARED: usize = 8;
const LISTED: usize = 3;
/// Fewer samples in one function are chance.
const LEAST_SAMPLES: u64 = 3;

#[derive(Serialize)]
pub struct Stutter {
    /// It begins as this present of its process returns. `None` unless the trace has all presents from the first on.
    pub frame: Option<u64>,
    pub start_ns: i64,
    pub time_ns: u64,
    /// The median of the frames around it.
    pub usual_ns: u64,
    /// What it spent more time on than those did, the main reason first.
    pub spent: Vec<Difference>,
    #[serde(skip)]
    pub site: Site,
}

impl Stutter {
    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add_unsigned(self.time_ns)
    }

    pub fn excess(&self) -> u64 {
        self.time_ns.saturating_sub(self.usual_ns)
    }
}

/// What says more about one activity of a thread.
#[derive(Default)]
struct Evidence {
    /// For how much of it the thread was preempted.
    preempted: u64,
    subjects: Shares<NameId>,
    lines: Frames,
    /// The time of calls by their callers, and the number of samples by their functions.
    callers: Shares<Vec<NameId>>,
    samples: Shares<Vec<NameId>>,
}

impl Evidence {
    fn spell(&self, trace: &Trace, doing: ThreadActivity) -> String {
        let most = |stacks: &Shares<Vec<NameId>>, least| {
            let most = stacks.ranked().into_iter().next()?;
            (most.1 >= least && most.1 > stacks.total() / 3 && !most.0.is_empty())
                .then(|| spell_callers(trace, &most.0))
        };
        let place = Some(words::at_line(trace, doing, &self.lines))
            .filter(|line| !line.is_empty())
            .or_else(|| Some(format!(", called from `{}`", most(&self.callers, 1)?)))
            .or_else(|| Some(format!(", with most samples in `{}`", most(&self.samples, LEAST_SAMPLES)?)));
        words::doing(trace, doing, &self.subjects) + &place.unwrap_or_default()
    }
}

pub struct Stutters<'a> {
    facts: &'a Facts<'a>,
    frame_loop: &'a FrameLoop,
    pub(super) gpu_parts: GpuParts,
}

impl<'a> Stutters<'a> {
    pub fn new(facts: &'a Facts<'a>, frame_loop: &'a FrameLoop) -> Self {
        Self { facts, frame_loop, gpu_parts: GpuParts::of(facts.timeline, frame_loop.process) }
    }

    /// The time of the mean of these frames by activity, where `None` is the wait for the GPU.
    fn mean_of(
        &self,
        frames: &[&Frame],
    ) -> (Shares<Option<ThreadActivity>>, BTreeMap<ThreadActivity, Evidence>) {
        let (timeline, mut shares, mut all) =
            (self.facts.timeline, Shares::default(), BTreeMap::<_, Evidence>::new());
        for frame in frames {
            walk(self.facts, self.frame_loop, frame, &mut |slice, for_gpu| {
                let (doing, nanos) = (
                    blame::doing(&TimeSlice { cause: cause_of_call(slice), ..*slice }),
                    slice.nanos() - for_gpu,
                );
                shares.add(Some(None), for_gpu);
                shares.add(Some(Some(doing)), nanos);
                let (evidence, track) =
                    (all.entry(doing).or_default(), slice.thread.map(|thread| timeline.thread_track(thread)));
                evidence.preempted += if slice.cause == Cause::Preempted { nanos } else { 0 };
                evidence.subjects.add(blame::subject(slice), nanos);
                evidence.lines.add_slice(track, slice);
                let Some(cpu) = track.map(|track| &track.cpu) else { return };
                if let Some(call) = slice.call {
                    let stack = cpu.backtrace_in(call.start, call.end).filter(|_| !call.is_of_vulkan);
                    evidence.callers.add(stack.map(|stack| callers(timeline.trace, stack)), nanos);
                } else {
                    for &(_, stack) in cpu.samples_in(slice.start, slice.end) {
                        evidence.samples.add(Some(callers(timeline.trace, stack)), 1);
                    }
                }
            });
        }
        (shares.divided_by(frames.len()), all)
    }

    fn spell_gpu_wait(&self, frame: &Frame, usual: &[&Frame], waited: u64) -> String {
        let extra = self.gpu_parts.mean_in(&[frame]).beyond(&self.gpu_parts.mean_in(usual));
        match most_telling(&extra).filter(|most| most.1 > waited / 4) {
            Some((part, nanos)) => {
                let part = part.spell(self.facts.timeline.trace);
                format!("waiting for the GPU, where {part} took {} more", duration(nanos as i64))
            }
            None if self.frame_loop.has_gpu_times => {
                "waiting for the GPU, though no timed work was much slower".into()
            }
            None => "waiting for the GPU".into(),
        }
    }

    /// The frame at this place in the loop.
    pub fn explain(&self, place: usize) -> Stutter {
        let (trace, frames) = (self.facts.timeline.trace, &self.frame_loop.frames);
        let around = place.saturating_sub(COMPARED)..frames.len().min(place + COMPARED + 1);
        let usual: Vec<&Frame> =
            around.filter(|&at| at != place && !frames[at].is_stutter()).map(|at| &frames[at]).collect();
        let (frame, (own, evidence)) = (&frames[place], self.mean_of(&[&frames[place]]));
        let extra = own.beyond(&self.mean_of(&usual).0);
        let describe = |(doing, time_ns): (Option<ThreadActivity>, u64)| match doing {
            None => Difference { what: self.spell_gpu_wait(frame, &usual, time_ns), cause: None, time_ns },
            Some(doing) => {
                let own = &evidence[&doing];
                let is_unnamed =
                    doing == (Cause::HostCode, None, None) && own.samples.total() < LEAST_SAMPLES;
                let (mut what, preempted) = (own.spell(trace, doing), own.preempted.min(time_ns));
                if preempted > time_ns / 4 {
                    what += &format!(", preempted for {} of that", duration(preempted as i64));
                }
                // A busy machine stretches all work. Only a delay that is little else is the machine's own.
                let cause = if preempted > time_ns / 8 * 7 {
                    Cause::Preempted
                } else if is_unnamed {
                    Cause::Unknown
                } else {
                    doing.0
                };
                Difference { what, cause: Some(cause), time_ns }
            }
        };
        let largest = extra.ranked().into_iter().take(LISTED).enumerate();
        let mut largest: Vec<_> = largest
            .filter(|(at, part)| part.1 > if *at == 0 { 0 } else { extra.total() / 10 })
            .map(|(_, part)| part)
            .collect();
        // A paced frame that is late waits for the next refresh. That follows from what made it late, which so comes first.
        largest.sort_by_key(|&(doing, nanos)| {
            let is_a_wait =
                matches!(doing, Some((Cause::Presenting | Cause::Synchronisation | Cause::Sleep, ..)));
            self.frame_loop.paced_at.is_some() && is_a_wait && nanos <= frame.usual
        });
        Stutter {
            frame: self.facts.timeline.has_every_present().then_some(frame.number),
            start_ns: frame.start.0,
            time_ns: frame.nanos(),
            usual_ns: frame.usual,
            spent: largest.into_iter().map(describe).collect(),
            site: Site::of_process(self.frame_loop.process, Some(frame.thread)),
        }
    }
}
