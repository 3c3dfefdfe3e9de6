//! The calls that may have launched the work in some blocks.
//!
//! A reading of a part must keep no others. Their work never comes, so they would pile up, and push out the call of a
//! kernel that is still running.

use cutrace_format::summary::Bounds;
use hashbrown::HashMap;

use super::catalogue::{Catalogue, Series, runs_of};
use crate::ImageId;

/// The ids of each series, as runs that are in order and apart.
#[derive(Clone, Default)]
pub struct NeededCalls(HashMap<Series, Vec<Bounds>>);

/// Those of one image: its even ids, and its odd ones.
#[derive(Clone, Copy)]
pub struct NeededIds<'a>([&'a [Bounds]; 2]);

impl NeededCalls {
    pub fn new(ids: impl Iterator<Item = (Series, Bounds)>) -> Self {
        let mut all: HashMap<Series, Vec<Bounds>> = HashMap::new();
        for (series, bounds) in ids {
            all.entry(series).or_default().push(bounds);
        }
        Self(all.into_iter().map(|(series, ids)| (series, runs_of(ids))).collect())
    }

    /// In order: the places of the blocks that may have any of them.
    pub fn places(&self, catalogue: &Catalogue) -> Vec<usize> {
        let runs = self.0.iter().flat_map(|(&series, runs)| runs.iter().map(move |&run| (series, run)));
        let mut places =
            Vec::from_iter(runs.flat_map(|(series, run)| catalogue.blocks_with_calls(series, run)));
        places.sort_unstable();
        places.dedup();
        places
    }

    pub fn of(&self, image: ImageId) -> NeededIds<'_> {
        NeededIds([0, 1].map(|parity| self.0.get(&(image, parity)).map_or(&[][..], Vec::as_slice)))
    }
}

impl NeededIds<'_> {
    /// `id` is as it is stored.
    #[inline]
    pub fn contains(self, id: u64) -> bool {
        let runs = self.0[(id % 2) as usize];
        runs.get(runs.partition_point(|run| run.most < id)).is_some_and(|run| run.least <= id)
    }
}
