//! Counts the events that a page has no room to show by themselves, by their track, their time and their name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::interner::Interner;
use super::item::Item;
use super::label::{Label, Name};
use cutrace_analysis::texts::Digest;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{NameId, Nanos, Trace};
use cutrace_text::stem;

/// The finest division of the timeline.
const MOST_BINS: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    track: u32,
    bin: u64,
    label: u32,
}

#[derive(Clone, Copy)]
struct Tally {
    start: Nanos,
    end: Nanos,
    count: u64,
    nanos: u64,
}

impl Tally {
    fn absorb(&mut self, other: Self) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        (self.count, self.nanos) = (self.count + other.count, self.nanos.saturating_add(other.nanos));
    }
}

/// The joined events of one track that start in one stretch of time.
pub struct Segment {
    pub start: Nanos,
    /// The end of the last, or that of the stretch if this is earlier. So a track's segments are apart.
    pub end: Nanos,
    /// Their lengths added up.
    pub nanos: u64,
    /// How many have each label. The label with the most time is first.
    pub counts: Vec<(Label, u64)>,
}

pub struct Joined<'a> {
    trace: &'a Trace,
    time: (Nanos, Nanos),
    /// A bin is 2 to this power nanoseconds.
    width: u32,
    most_tallies: usize,
    tallies: HashMap<Key, Tally>,
    labels: Interner<Label>,
    /// The first name that was seen with each stem.
    stems: HashMap<Digest, NameId>,
}

impl<'a> Joined<'a> {
    pub fn new(timeline: &Timeline<'a>, most_tallies: usize) -> Self {
        Self {
            trace: timeline.trace,
            time: (timeline.start, timeline.end),
            width: (timeline.end.since(timeline.start) / MOST_BINS + 1).next_power_of_two().ilog2(),
            most_tallies,
            tallies: HashMap::new(),
            labels: Interner::default(),
            stems: HashMap::new(),
        }
    }

    /// `track` is the number of the item's track.
    pub fn add(&mut self, track: u32, item: &Item) {
        if item.end < self.time.0 || item.start > self.time.1 {
            return;
        }
        let (start, label) = (item.start.max(self.time.0), self.number_of(item.label));
        let key = Key { track, bin: start.since(self.time.0) >> self.width, label };
        self.count(key, Tally { start, end: item.end, count: 1, nanos: item.end.since(item.start) });
        while self.tallies.len() > self.most_tallies && self.time.1.since(self.time.0) >> self.width > 0 {
            self.width += 1;
            // The table will be as full again, so it keeps its size.
            for (key, tally) in Vec::from_iter(self.tallies.drain()) {
                self.count(Key { bin: key.bin / 2, ..key }, tally);
            }
        }
    }

    fn count(&mut self, key: Key, tally: Tally) {
        self.tallies.entry(key).and_modify(|known| known.absorb(tally)).or_insert(tally);
    }

    /// Names with counters could take all the room, so past a half of it only their stems are kept.
    fn number_of(&mut self, mut label: Label) -> u32 {
        if let Some(number) = self.labels.find(&label) {
            return number;
        }
        let (count, most) = (self.labels.values.len(), self.most_tallies / 8);
        if let Name::Given(name) = label.name
            && count >= most / 2
            && let text = self.trace.names.text(name)
            && stem(&text).len() < text.len()
        {
            let digest = Digest::of(stem(&text));
            let first = self.stems.get(&digest).copied().unwrap_or(name);
            self.stems.extend((count < most).then_some((digest, first)));
            label.name = Name::Stem(first);
        }
        let fitting = if count < most { label } else { Label { name: Name::LeftOut, ..label } };
        self.labels.find(&label).unwrap_or_else(|| self.labels.add(fitting))
    }

    /// The segments of each track, in order, by the track's number.
    pub fn into_segments(self) -> HashMap<u32, Vec<Segment>> {
        let mut bins = BTreeMap::<_, Vec<(Label, Tally)>>::new();
        for (key, tally) in self.tallies {
            bins.entry((key.track, key.bin)).or_default().push((*self.labels.get(key.label), tally));
        }
        let mut tracks = HashMap::<u32, Vec<Segment>>::new();
        for ((track, bin), mut tallies) in bins {
            tallies.sort_by_key(|&(label, tally)| (Reverse(tally.nanos), label));
            let mut whole = tallies[0].1;
            for &(_, tally) in &tallies[1..] {
                whole.absorb(tally);
            }
            let bin_end = self.time.0.0.saturating_add_unsigned((bin + 1).saturating_mul(1 << self.width));
            tracks.entry(track).or_default().push(Segment {
                start: whole.start,
                end: whole.end.min(Nanos(bin_end)),
                nanos: whole.nanos,
                counts: tallies.into_iter().map(|(label, tally)| (label, tally.count)).collect(),
            });
        }
        tracks
    }
}
