//! Keeps the most important events as they are and joins the rest, in memory that the trace's size does not move.

use std::cmp::Reverse;

use super::importance::{Importance, Ranking};
use super::interner::Interner;
use super::item::{Details, Item, Lead, Owner, Track, TrackKind};
use super::joined::Joined;
use super::label::Label;
use super::properties::Property;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::Nanos;
use hashbrown::HashSet;

/// Beside so many exact events, there is room for one that the analysis has found, and for one count of joined ones.
const EVENTS_FOR_A_DERIVED: usize = 3;
const EVENTS_FOR_A_TALLY: usize = 3;

/// An [`Item`] with its [`Details`], in the sieve's numbers.
pub struct Exact {
    pub track: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub label: u32,
    pub properties: u32,
    pub flags: u8,
    pub depth: u32,
    pub lead: Lead,
    importance: Importance,
}

/// The most important events of one sort.
struct Pool {
    most: usize,
    /// What is no more important than this is joined.
    floor: Importance,
    kept: Vec<Exact>,
}

impl Pool {
    fn new(most: usize) -> Self {
        Self { most, floor: Importance::default(), kept: Vec::new() }
    }

    /// Events of equal importance go together, as a kernel and its launch must.
    fn take_the_excess(&mut self) -> Vec<Exact> {
        if self.kept.len() <= self.most {
            return Vec::new();
        }
        let mut importances: Vec<_> = self.kept.iter().map(|exact| Reverse(exact.importance)).collect();
        self.floor = importances.select_nth_unstable(self.most).1.0;
        self.kept.extract_if(.., |exact| exact.importance <= self.floor).collect()
    }
}

pub struct Sieve<'a> {
    ranking: &'a Ranking,
    /// Those that have a group of their own.
    owners: HashSet<Owner>,
    /// That of what the analysis has found, and that of the trace's own events. In one pool, steps and the critical
    /// path would crowd out the events that they are made of.
    pools: [Pool; 2],
    pub joined: Joined<'a>,
    pub tracks: Interner<Track>,
    pub labels: Interner<Label>,
    pub properties: Interner<Vec<Property>>,
}

impl<'a> Sieve<'a> {
    /// `most_exact` counts the trace's own events.
    pub fn new(timeline: &Timeline<'a>, ranking: &'a Ranking, owners: &[Owner], most_exact: usize) -> Self {
        Self {
            ranking,
            owners: owners.iter().copied().collect(),
            pools: [Pool::new(most_exact / EVENTS_FOR_A_DERIVED), Pool::new(most_exact)],
            joined: Joined::new(timeline, most_exact / EVENTS_FOR_A_TALLY),
            tracks: Interner::default(),
            labels: Interner::default(),
            properties: Interner::default(),
        }
    }

    pub fn add(&mut self, item: Item, details: impl FnOnce() -> Details) {
        let (importance, is_recorded) = (self.ranking.of(&item), item.track.kind.is_recorded());
        if importance == Importance::default() {
            return;
        }
        if !self.owners.contains(&item.track.owner) {
            if is_recorded {
                self.joined.add(self.tracks.add(Track { owner: Owner::Rest, kind: TrackKind::Rest }), &item);
            }
            return;
        }
        let (track, pool) = (self.tracks.add(item.track), &mut self.pools[usize::from(is_recorded)]);
        if importance <= pool.floor {
            return self.joined.add(track, &item);
        }
        let (Item { start, end, label, .. }, Details { flags, depth, lead, properties }) = (item, details());
        let (label, properties) = (self.labels.add(label), self.properties.add(properties));
        pool.kept.push(Exact { track, start, end, label, properties, flags, depth, lead, importance });
        if pool.kept.len() > pool.most + pool.most / 2 {
            self.join_the_excess();
        }
    }

    fn join_the_excess(&mut self) {
        for Exact { track, start, end, label, .. } in self.pools.iter_mut().flat_map(Pool::take_the_excess) {
            let item = Item { track: *self.tracks.get(track), start, end, label: *self.labels.get(label) };
            self.joined.add(track, &item);
        }
    }

    /// Returns what stays exact, and the least `most_exact` that would have kept it all.
    pub fn finish(&mut self) -> (Vec<Exact>, usize) {
        self.join_the_excess();
        let [derived, mut all] = self.pools.each_mut().map(|pool| std::mem::take(&mut pool.kept));
        let needed = all.len().max(EVENTS_FOR_A_DERIVED * derived.len());
        all.extend(derived);
        (all, needed)
    }
}
