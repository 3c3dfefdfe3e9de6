//! Reads a trace that has too much GPU work for one timeline as several. One that can seek is read on many threads.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Timeline;
use super::one_way::OneWay;
use super::read::Reader;
use super::survey::Survey;
use cutrace_model::{Activity, Filter, Nanos, Selection, Trace, map_in_parallel};

/// The GPU operations that a part holds for each GPU. Each span of Vulkan counts as one.
const WORKS_OF_A_GPU: u64 = 200_000;
/// The most that any timeline holds. What reads its parts one at a time takes this many, and so has the fewest cuts.
pub const MOST_WORKS: u64 = 2_200_000;

/// How many GPU operations a part of this trace should hold, if several are read at once.
///
/// Small parts let several be read at once. But a part must hold many steps, which have more work with each GPU, and
/// a trace that cannot seek may be read again for each part.
pub fn most_works(trace: &Trace) -> u64 {
    let of_gpus = WORKS_OF_A_GPU * trace.gpus.ids().len().max(1) as u64;
    if trace.can_seek() { of_gpus.min(MOST_WORKS) } else { MOST_WORKS }
}

/// A trace that has been surveyed, and can be read part by part.
pub struct Parts<'a> {
    source: Source<'a>,
    /// In order. Together they are the time that is looked at.
    times: Vec<(Nanos, Nanos)>,
    most_works: u64,
}

enum Source<'a> {
    Seeking(Box<Survey<'a>>),
    OneWay(Box<OneWay<'a>>),
    /// The first reading has given the whole timeline.
    Whole(Box<Timeline<'a>>),
}

impl<'a> Parts<'a> {
    /// Each has about `most_works` operations at most.
    pub fn new(trace: &'a Trace, filter: Option<&'a Filter>, most_works: u64) -> Self {
        let source = if trace.can_seek() {
            Source::Seeking(Box::new(Survey::read(trace, filter)))
        } else {
            OneWay::read(trace, filter, most_works)
                .map_or_else(Source::OneWay, |whole| Source::Whole(Box::new(whole)))
        };
        let times = match &source {
            // The memory for two parts at once also serves one that is twice as large.
            Source::Seeking(survey) if most_works == WORKS_OF_A_GPU && survey.works <= 2 * most_works => {
                vec![survey.time]
            }
            Source::Seeking(survey) => survey.parts(most_works),
            Source::OneWay(one_way) => one_way.survey.parts(most_works),
            Source::Whole(timeline) => vec![(timeline.start, timeline.end)],
        };
        Self { source, times, most_works }
    }

    pub fn count(&self) -> usize {
        self.times.len()
    }

    /// The time that they fill together.
    pub fn time(&self) -> (Nanos, Nanos) {
        (self.times[0].0, self.times[self.count() - 1].1)
    }

    /// The part in this place, if there are several.
    pub fn get(&self, place: usize) -> Option<Timeline<'a>> {
        let mut found = None;
        match &self.source {
            Source::Seeking(survey) => found = Some(seek(survey, self.times[place], true)),
            Source::OneWay(one_way) => {
                one_way.read_all(vec![one_way.part(self.times[place])], &mut |part| found = Some(part))
            }
            Source::Whole(_) => {}
        }
        found
    }

    pub fn into_first(self) -> Timeline<'a> {
        if let Source::Whole(timeline) = self.source {
            return *timeline;
        }
        let (mut first, (start, end)) = (self.get(0).expect("it is not read yet"), self.time());
        first.is_shortened = self.count() > 1;
        if first.is_shortened && first.trace.can_seek() {
            // A program runs out of memory at its end.
            first.memory.add_calls(first.trace, start..=end);
        }
        first
    }

    /// Visits the parts one at a time, in no set order.
    pub fn for_each(self, visit: &mut dyn FnMut(Timeline<'a>)) {
        match self.source {
            Source::Seeking(survey) => self.times.iter().for_each(|&time| visit(seek(&survey, time, true))),
            Source::OneWay(one_way) => {
                one_way.read_all(self.times.iter().map(|&time| one_way.part(time)).collect(), visit)
            }
            Source::Whole(timeline) => visit(*timeline),
        }
    }

    /// What `work` makes of each part, in their order.
    pub fn map<T: Send>(self, work: impl Fn(Timeline<'a>) -> T + Sync) -> Vec<T> {
        if self.count() == 1 {
            vec![work(self.into_first())]
        } else {
            self.map_some(&Vec::from_iter(0..self.count()), work)
        }
    }

    /// [`Self::map`] for the parts in these places, in order, if there are several. Each thread has about the memory of one
    /// GPU's part.
    pub fn map_some<T: Send>(&self, places: &[usize], work: impl Fn(Timeline<'a>) -> T + Sync) -> Vec<T> {
        let times = Vec::from_iter(places.iter().map(|&place| self.times[place]));
        let survey = match &self.source {
            Source::Seeking(survey) => survey,
            Source::OneWay(one_way) => {
                let (mut results, parts) =
                    (BTreeMap::new(), times.iter().map(|&time| one_way.part(time)).collect());
                one_way.read_all(parts, &mut |part| _ = results.insert((part.start, part.end), work(part)));
                return results.into_values().collect();
            }
            Source::Whole(_) => return Vec::new(),
        };
        let trace = survey.trace;
        let threads =
            (trace.reading_threads as u64 * WORKS_OF_A_GPU / self.most_works.max(WORKS_OF_A_GPU)).max(1);
        let progress = Mutex::new((trace.progress.begin(Activity::Reading, times.len() as u64), 0));
        map_in_parallel(times.len(), threads as usize, |place| {
            let result = work(seek(survey, times[place], false));
            let (listener, done) = &mut *progress.lock();
            *done += 1;
            listener(*done);
            result
        })
    }
}

/// If it `is_alone`, no other part is being read, so another core can decode this one.
fn seek<'a>(survey: &Survey<'a>, (start, end): (Nanos, Nanos), is_alone: bool) -> Timeline<'a> {
    let (trace, mut reader) = (survey.trace, Reader::new(survey.trace, survey.filter, (start, end)));
    let is_a_part = (start, end) != (trace.start, trace.duration);
    let time = is_a_part.then_some(start..=end);
    let selection = Selection { time, has_queued_work: true, ..Selection::default() };
    if is_alone {
        trace.read_ahead(&selection, |event| reader.add(event));
    } else {
        trace.for_each_selected(&selection, |event| reader.add(event));
    }
    let mut timeline = survey.finish(reader);
    timeline.memory.is_of_a_part = is_a_part;
    timeline
}

impl<'a> Timeline<'a> {
    /// The filter chooses the time and the GPUs. Every thread is kept, since any may explain another.
    pub fn read(trace: &'a Trace, filter: Option<&'a Filter>) -> Self {
        Self::read_at_most(trace, filter, u64::MAX)
    }

    /// Visits timelines of about `most_works` operations at most, which together are [`Self::read`], in no set order.
    pub fn read_in_parts(
        trace: &'a Trace,
        filter: Option<&'a Filter>,
        most_works: u64,
        visit: &mut dyn FnMut(Self),
    ) {
        Parts::new(trace, filter, most_works).for_each(visit);
    }

    /// The whole if that fits in memory at all, or else as much of its start as two parts would hold.
    pub fn read_whole_or_start(trace: &'a Trace, filter: Option<&'a Filter>) -> Self {
        let mut parts = Parts::new(trace, filter, MOST_WORKS);
        if let Source::Seeking(survey) = &parts.source
            && parts.count() > 1
        {
            parts.times = survey.parts(MOST_WORKS.min(2 * most_works(trace)));
        }
        parts.into_first()
    }

    /// The earliest of [`Self::read_in_parts`].
    pub fn read_at_most(trace: &'a Trace, filter: Option<&'a Filter>, most_works: u64) -> Self {
        Parts::new(trace, filter, most_works).into_first()
    }
}
