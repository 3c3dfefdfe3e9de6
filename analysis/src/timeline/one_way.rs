//! Reads the parts of a trace that cannot seek.
//!
//! The first reading notes where in the stream of events each stretch of time is. Parts whose events do not mingle
//! then share a reading.

use std::ops::Range;

use super::Timeline;
use super::read::Reader;
use super::survey::{BINS, Survey};
use cutrace_model::{Detail, Event, Filter, Flat, Nanos, Trace};

/// An event of more bins comes in the stream long after its start, so it is kept from the first reading.
const LONG: usize = 64;
const MOST_LONG_EVENTS: usize = 200_000;

pub struct Part {
    time: (Nanos, Nanos),
    places: Range<u64>,
}

pub struct OneWay<'a> {
    pub survey: Survey<'a>,
    /// For each bin: where in the stream the events lie that start in it.
    places: Vec<Option<Range<u64>>>,
    count: u64,
    /// The events that last over [`LONG`] bins, with their places in the stream.
    long_events: Vec<(u64, Event)>,
    /// The most bins by which another event outlasts its first.
    reach: usize,
}

impl<'a> OneWay<'a> {
    /// The whole timeline, if it fits.
    pub fn read(
        trace: &'a Trace,
        filter: Option<&'a Filter>,
        most_works: u64,
    ) -> Result<Timeline<'a>, Box<Self>> {
        let survey = Survey::new(trace, filter);
        let mut whole = Some(Reader::new(trace, filter, survey.time));
        let mut own =
            Box::new(Self { survey, places: vec![None; BINS], count: 0, long_events: Vec::new(), reach: 0 });
        trace.for_each_event(|event| {
            own.add(event);
            match &mut whole {
                Some(reader) if own.survey.works <= most_works => reader.add(event),
                _ => whole = None,
            }
        });
        match whole {
            Some(reader) => Ok(own.survey.finish(reader)),
            None => Err(own),
        }
    }

    fn add(&mut self, event: &Event) {
        let (survey, place) = (&mut self.survey, self.count);
        self.count += 1;
        survey.add(event);
        let end = event.end.unwrap_or(if event.was_open_at_the_end { survey.time.1 } else { event.start });
        let launched = event.gpu_work().and_then(|work| work.launch).map(|launch| launch.start);
        let first = survey.bin_of(launched.unwrap_or(event.start).min(event.start));
        let reach = survey.bin_of(end).saturating_sub(first);
        let is_for_all = matches!(event.detail, Detail::Flat(Flat::GraphNode(_)));
        if (reach > LONG || is_for_all) && self.long_events.len() < MOST_LONG_EVENTS {
            self.long_events.push((place, *event));
        } else {
            self.reach = self.reach.max(reach);
            self.places[first].get_or_insert(place..place).end = place + 1;
        }
    }

    pub fn part(&self, time: (Nanos, Nanos)) -> Part {
        let bins = self.survey.bin_of(time.0).saturating_sub(self.reach)..=self.survey.bin_of(time.1);
        let all = self.places[bins].iter().flatten().cloned();
        Part {
            time,
            places: all.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default(),
        }
    }

    /// Visits the parts in no set order.
    pub fn read_all(&self, mut left: Vec<Part>, visit: &mut dyn FnMut(Timeline<'a>)) {
        left.sort_by_key(|part| part.places.start);
        while !left.is_empty() {
            let mut reached = 0;
            let is_clear =
                |part: &mut Part| (part.places.start >= reached).then(|| reached = part.places.end).is_some();
            self.read_together(&left.extract_if(.., is_clear).collect::<Vec<_>>(), visit);
        }
    }

    /// Reads several parts in one reading. Their places in the stream must be in order and apart.
    fn read_together(&self, parts: &[Part], visit: &mut dyn FnMut(Timeline<'a>)) {
        let Survey { trace, filter, .. } = self.survey;
        let mut finish = |mut reader: Reader<'a>| {
            for (_, event) in &self.long_events {
                reader.add(event);
            }
            visit(self.survey.finish(reader));
        };
        let mut readers =
            parts.iter().map(|part| (&part.places, Reader::new(trace, filter, part.time))).peekable();
        let (mut long_events, mut place) = (self.long_events.iter().peekable(), 0);
        trace.for_each_event(|event| {
            while let Some((_, reader)) = readers.next_if(|(places, _)| places.end <= place) {
                finish(reader);
            }
            if long_events.next_if(|long| long.0 == place).is_none()
                && let Some((_, reader)) = readers.peek_mut().filter(|(places, _)| places.start <= place)
            {
                reader.add(event);
            }
            place += 1;
        });
        for (_, reader) in readers {
            finish(reader);
        }
    }
}
