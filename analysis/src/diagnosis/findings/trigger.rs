//! A flight recorder's dump is about what triggered it, however small a part of the dump that is.

use cutrace_model::{Nanos, ThreadId};
use cutrace_text::{counted, duration, stem};

use super::finding::Finding;
use crate::diagnosis::Site;
use crate::diagnosis::facts::{Facts, busy_time};
use crate::diagnosis::frames::Stutters;
use crate::diagnosis::profile::{Period, Profile};
use crate::diagnosis::savings::Cure;
use crate::spelling::Spelling;

pub const KIND: &str = "trigger";
const COMPARED: usize = 100;

/// The period that raised the alarm, and usual ones of its kind.
type Incident = (Period, Vec<Period>);

fn nanos(period: &Period) -> u64 {
    period.3.since(period.2)
}

/// The alarm came as a range passed its limit, so the range is the longest of those that ended last, or not at all.
fn long_range(facts: &Facts, shown: &str) -> Option<Incident> {
    let (timeline, mut all) = (facts.timeline, Vec::new());
    let names = [shown, shown.rsplit_once('@').map_or(shown, |(name, _)| name)].map(stem);
    let mut is_wanted = hashbrown::HashMap::new();
    for (thread, track) in timeline.threads().filter(|&(thread, _)| timeline.is_chosen(thread)) {
        for range in &track.ranges {
            if *is_wanted
                .entry(range.name)
                .or_insert_with(|| names.contains(&Spelling::Stem.of(timeline.trace, range.name).as_str()))
            {
                all.push((
                    timeline.process_of(thread),
                    Some(thread),
                    range.start,
                    range.end.min(timeline.end),
                ));
            }
        }
    }
    let longest = all.iter().map(nanos).max()?;
    let incident = *all.iter().filter(|period| nanos(period) > longest / 2).max_by_key(|period| period.3)?;
    all.retain(|period| *period != incident);
    all.sort_by_key(nanos);
    let from = (all.len() / 2).saturating_sub(COMPARED / 2).max(all.len() / 4);
    Some((incident, all.iter().copied().skip(from).take(COMPARED.min(all.len().div_ceil(2))).collect()))
}

/// The last of the longest gaps of any GPU, up to the dump's end.
fn long_gap(facts: &Facts) -> Option<Incident> {
    let mut gaps: Vec<(u32, Option<ThreadId>, Nanos, Nanos)> = Vec::new();
    for gpu_track in facts.timeline.gpu_tracks.values() {
        let (busy, last) = (busy_time(gpu_track, |_| true), gpu_track.works.last()?);
        let all = busy.gaps().chain(busy.hull().map(|hull| (hull.1, facts.timeline.end)));
        gaps.extend(
            all.map(|(start, end)| (last.process, last.launch.map(|launch| launch.thread), start, end)),
        );
    }
    let longest = gaps.iter().map(nanos).max()?;
    Some((gaps.into_iter().filter(|gap| nanos(gap) > longest / 2).max_by_key(|gap| gap.3)?, Vec::new()))
}

/// The alarm came as a frame ended, so the frame is the last of the longest.
fn slow_frame(facts: &Facts, title: String) -> Option<Finding> {
    let all = || {
        facts
            .timeline
            .frame_loops
            .iter()
            .flat_map(|found| found.frames.iter().enumerate().map(move |frame| (found, frame)))
    };
    let longest = all().map(|(_, (_, frame))| frame.nanos()).max()?;
    let long = all().filter(|(_, (_, frame))| {
        frame.nanos() == longest || frame.is_stutter() && frame.nanos() > longest / 2
    });
    let (found, (place, _)) = long.max_by_key(|(_, (_, frame))| frame.end)?;
    let frame = Stutters::new(facts, found).explain(place);
    let (time, usual) = (duration(frame.time_ns as i64), duration(frame.usual_ns as i64));
    let spent = frame
        .spent
        .iter()
        .map(|most| format!("It spent {} more {}.", duration(most.time_ns as i64), most.what));
    let remedy = "Move that out of the frame, or off its thread. Any other finding is about the whole dump.";
    let finding = Finding::new(
        KIND,
        title,
        (frame.excess(), facts.steady_nanos()),
        (frame.time_ns, Nanos(frame.start_ns)),
        remedy,
    )
    .at(frame.site);
    Some(
        finding
            .mattering_from(0)
            .with([format!("It lasted for {time}, against {usual} for the median of the frames around it.")])
            .with(spent)
            .cured_by(Cure::Known { saving: frame.excess(), step: None }),
    )
}

pub fn find(facts: &Facts) -> Option<Finding> {
    let trace = facts.timeline.trace;
    // The file has only the collector's words for the cause.
    let cause = trace.window.closed.as_ref()?.1.strip_prefix("a dump, because ")?;
    let title = format!("This dump was made because {cause}");
    if cause.starts_with("frame ") {
        return slow_frame(facts, title);
    }
    let range = cause.strip_prefix("the range `").and_then(|rest| rest.rsplit_once("` took over"));
    let (incident, usual) = match range {
        Some((name, _)) => long_range(facts, name)?,
        None => cause.contains(" was idle for over ").then(|| long_gap(facts))??,
    };
    let typical = usual.get(usual.len() / 2).map(nanos);
    let excess = nanos(&incident).saturating_sub(typical.unwrap_or(0));
    let beside = typical.map_or(String::new(), |typical| {
        format!(
            ", against {} for the median of {}",
            duration(typical as i64),
            counted(usual.len(), "usual one")
        )
    });
    let first = format!("It lasted for {}{beside}.", duration(nanos(&incident) as i64));
    let more = if usual.is_empty() { "" } else { " more" };
    let [own, usual] =
        [vec![incident], usual].map(|periods| Profile::of(facts.explainer, periods.into_iter()));
    let spent = own
        .beyond(&usual, trace)
        .into_iter()
        .map(|most| format!("It spent {}{more} {}.", duration(most.time_ns as i64), most.what));
    let remedy = "Move that out of the range, or off its thread. Any other finding is about the whole dump.";
    let finding =
        Finding::new(KIND, title, (excess, facts.steady_nanos()), (nanos(&incident), incident.2), remedy)
            .at(Site::of_process(incident.0, incident.1));
    Some(
        finding
            .mattering_from(0)
            .with([first])
            .with(spent)
            .cured_by(Cure::Known { saving: excess, step: None }),
    )
}
