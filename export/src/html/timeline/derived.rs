//! Puts what the analysis has found on its tracks: idle time with its causes, steps, frames and the critical path.

use hashbrown::HashMap;

use super::item::{Details, Item, Lead, Owner, Track, TrackKind, flags};
use super::label::{Colour, Label, Name};
use super::sieve::Sieve;
use cutrace_analysis::diagnosis::{CriticalPath, Explainer, Ledger, PathPlace, PathSubject};
use cutrace_analysis::steps::Steps;
use cutrace_analysis::timeline::{GpuTrack, TimeSlice, Timeline, Work};
use cutrace_model::{GpuId, Nanos, ThreadId};

/// Collects one GPU's idle time. Host code comes in a slice for each range inside its owner, and those become one item.
struct IdleTime<'a, 'b> {
    timeline: &'b Timeline<'b>,
    sieve: &'b mut Sieve<'a>,
    gpu: (GpuId, &'b GpuTrack),
    open: Option<(Item, Option<ThreadId>)>,
}

impl IdleTime<'_, '_> {
    fn close(&mut self) {
        let Some((item, thread)) = self.open.take() else { return };
        let (timeline, gpu_track) = (self.timeline, self.gpu.1);
        let began_earlier = item.start == timeline.start
            && (gpu_track.began_earlier || timeline.start > timeline.trace.start);
        let ended_later =
            item.end == timeline.end && (gpu_track.ends_later || timeline.end < timeline.trace.duration);
        self.sieve.add(item, || Details {
            flags: u8::from(began_earlier) * flags::BEGAN_EARLIER
                + u8::from(ended_later) * flags::ENDED_LATER,
            lead: thread.map_or(Lead::Nowhere, |thread| Lead::Meanwhile(Owner::Thread(thread))),
            ..Details::default()
        });
    }
}

impl<'w> Ledger<'w> for IdleTime<'_, '_> {
    fn add(&mut self, slice: &TimeSlice<'w>, _: Option<&'w Work>) {
        let subject =
            slice.call.map(|call| PathSubject::Call(call.name)).or(slice.range.map(PathSubject::Range));
        let label = Label {
            name: Name::Idle(slice.cause, subject),
            colour: Colour::Cause(slice.cause),
            noun: "idle time",
        };
        match &mut self.open {
            _ if slice.start >= slice.end => {}
            Some((item, thread))
                if slice.call.is_none()
                    && (item.end, item.label, *thread) == (slice.start, label, slice.thread) =>
            {
                item.end = slice.end;
            }
            Some(_) | None => {
                self.close();
                let track = Track { owner: Owner::Gpu(self.gpu.0), kind: TrackKind::Idle };
                self.open = Some((Item { track, start: slice.start, end: slice.end, label }, slice.thread));
            }
        }
    }
}

pub fn add_idle_time(sieve: &mut Sieve, explainer: &Explainer) {
    let timeline = explainer.timeline;
    for (&gpu, gpu_track) in &timeline.gpu_tracks {
        let mut idle = IdleTime { timeline, sieve, gpu: (gpu, gpu_track), open: None };
        explainer.explain_gpu(gpu_track, timeline.start, timeline.end, &mut idle);
        idle.close();
    }
}

/// They have the numbers that they have in the chart of the steps.
pub fn add_steps(sieve: &mut Sieve, timeline: &Timeline, steps: Option<&Steps>, most_processes: usize) {
    let mut add = |kind, (start, end): (Nanos, Nanos), noun, number, is_slow| {
        let colour = if is_slow { Colour::SlowStep } else { Colour::Step };
        let label = Label { name: Name::Number(number), colour, noun };
        sieve.add(Item { track: Track { owner: Owner::Run, kind }, start, end, label }, Details::default);
    };
    for frame_loop in timeline.frame_loops.iter().take(most_processes) {
        let kind = TrackKind::Frames { process: frame_loop.process };
        for frame in &frame_loop.frames {
            add(kind, (frame.start, frame.end), "frame", frame.number, frame.is_stutter());
        }
    }
    let Some(steps) = steps.filter(|steps| !steps.are_frames()) else { return };
    let noun = if steps.is_repeat { "repeat" } else { "step" };
    for (number, step) in steps.by_process().take(most_processes).flat_map(|own| (0..).zip(own)) {
        add(
            TrackKind::Steps { process: step.process, are_repeats: steps.is_repeat },
            (step.start, step.end),
            noun,
            number,
            steps.is_slow(step),
        );
    }
}

pub fn add_critical_path(sieve: &mut Sieve, timeline: &Timeline, path: &CriticalPath) {
    let mut gpus = HashMap::new();
    for (&gpu, gpu_track) in &timeline.gpu_tracks {
        for work in &gpu_track.works {
            gpus.insert((work.process, work.stream), gpu);
        }
    }
    let track = Track { owner: Owner::Run, kind: TrackKind::CriticalPath };
    for segment in path.chains.iter().flatten() {
        let owner = match segment.place {
            PathPlace::Thread(thread) => Some(Owner::Thread(thread)),
            PathPlace::Stream(process, stream) => gpus.get(&(process, stream)).copied().map(Owner::Gpu),
        };
        let label = Label::of_path(segment.kind, segment.what);
        let details = || Details { lead: owner.map_or(Lead::Nowhere, Lead::Meanwhile), ..Details::default() };
        sieve.add(Item { track, start: segment.start, end: segment.end, label }, details);
    }
}
