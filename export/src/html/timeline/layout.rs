//! Arranges what a sieve has kept into groups, tracks and lanes, in the order of the page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::groups::{Groups, Heading};
use super::item::Track;
use super::item::{Owner, TrackKind};
use super::joined::Segment;
use super::lanes;
use super::sieve::Exact;
use cutrace_analysis::queues::QueueNames;

pub struct LaidTrack {
    pub kind: TrackKind,
    pub title: String,
    pub lanes: Vec<Vec<Exact>>,
    pub joined: Vec<Segment>,
}

pub struct LaidGroup {
    pub owner: Owner,
    pub heading: Heading,
    pub tracks: Vec<LaidTrack>,
}

/// `tracks` are by the numbers that `exact` and `joined` use. Owners with nothing to show get no group.
pub fn lay_out(
    (groups, owners, queue_names): (&Groups, &[Owner], &QueueNames),
    tracks: &[Track],
    exact: Vec<Exact>,
    mut joined: HashMap<u32, Vec<Segment>>,
) -> Vec<LaidGroup> {
    let mut by_track: Vec<Vec<Exact>> = tracks.iter().map(|_| Vec::new()).collect();
    for event in exact {
        by_track[event.track as usize].push(event);
    }
    let mut by_owner = HashMap::<Owner, BTreeMap<TrackKind, _>>::new();
    for ((number, track), mut events) in (0..).zip(tracks).zip(by_track) {
        let joined = joined.remove(&number).unwrap_or_default();
        if !events.is_empty() || !joined.is_empty() {
            events.sort_by_key(|event| (event.start, Reverse(event.end), event.depth));
            let lanes = lanes::deal(events, |event| (event.start, event.end));
            by_owner.entry(track.owner).or_default().insert(track.kind, (lanes, joined));
        }
    }
    let (mut laid, mut threads) = (Vec::new(), 0);
    for (owner, tracks) in owners.iter().filter_map(|owner| by_owner.remove_entry(owner)) {
        let kinds: Vec<TrackKind> = tracks.keys().copied().collect();
        let titled = tracks.into_iter().zip(groups.titles(&kinds, queue_names));
        laid.push(LaidGroup {
            owner,
            heading: groups.heading(owner, threads, &kinds),
            tracks: titled
                .map(|((kind, (lanes, joined)), title)| LaidTrack { kind, title, lanes, joined })
                .collect(),
        });
        threads += usize::from(matches!(owner, Owner::Thread(_)));
    }
    laid
}
