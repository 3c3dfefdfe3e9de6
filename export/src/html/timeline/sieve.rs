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

pub struct Sieve<'a> {
    ranking: &'a Ranking,
    /// Those that have a group of their own.
    owners: HashSet<Owner>,
    most_exact: usize,
    /// What is no more important than this is joined.
    floor: Importance,
    pub exact: Vec<Exact>,
    pub joined: Joined<'a>,
    pub tracks: Interner<Track>,
    pub labels: Interner<Label>,
    pub properties: Interner<Vec<Property>>,
}

impl<'a> Sieve<'a> {
    pub fn new(timeline: &Timeline<'a>, ranking: &'a Ranking, owners: &[Owner], most_exact: usize) -> Self {
        Self {
            ranking,
            owners: owners.iter().copied().collect(),
            most_exact,
            floor: Importance::default(),
            exact: Vec::new(),
            joined: Joined::new(timeline, most_exact / 3),
            tracks: Interner::default(),
            labels: Interner::default(),
            properties: Interner::default(),
        }
    }

    pub fn add(&mut self, item: Item, details: impl FnOnce() -> Details) {
        let importance = self.ranking.of(&item);
        if importance == Importance::default() {
            return;
        }
        if !self.owners.contains(&item.track.owner) {
            if item.track.kind.is_recorded() {
                self.joined.add(self.tracks.add(Track { owner: Owner::Rest, kind: TrackKind::Rest }), &item);
            }
            return;
        }
        let track = self.tracks.add(item.track);
        if importance <= self.floor {
            return self.joined.add(track, &item);
        }
        let (Item { start, end, label, .. }, Details { flags, depth, lead, properties }) = (item, details());
        let (label, properties) = (self.labels.add(label), self.properties.add(properties));
        self.exact.push(Exact { track, start, end, label, properties, flags, depth, lead, importance });
        if self.exact.len() > self.most_exact + self.most_exact / 2 {
            self.join_the_excess();
        }
    }

    /// Call this after the last event too. Events of equal importance go together, as a kernel and its launch must.
    pub fn join_the_excess(&mut self) {
        if self.exact.len() <= self.most_exact {
            return;
        }
        let mut importances: Vec<_> = self.exact.iter().map(|exact| Reverse(exact.importance)).collect();
        self.floor = importances.select_nth_unstable(self.most_exact).1.0;
        for Exact { track, start, end, label, .. } in
            self.exact.extract_if(.., |exact| exact.importance <= self.floor)
        {
            self.joined.add(
                track,
                &Item { track: *self.tracks.get(track), start, end, label: *self.labels.get(label) },
            );
        }
    }
}
