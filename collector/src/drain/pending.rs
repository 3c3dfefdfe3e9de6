//! The GPU work that an image has launched, and that has not been seen to end.
//!
//! Launches and records are only listed as they come, and matched when somebody asks.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use cutrace_text::demangle;
use hashbrown::HashSet;

use super::names::Name;
use crate::inspect::report::PendingWork;

/// A queue of the driver's holds far fewer.
const MOST_LISTED: usize = 1 << 16;

pub struct Launch {
    /// When its call returned.
    pub ticks: u64,
    pub correlation: u64,
    pub stream: u64,
    /// The kernel's, or else the call's.
    pub name: Rc<Name>,
}

#[derive(Default)]
pub struct Pending {
    launches: VecDeque<Launch>,
    /// The correlation ids of the latest work that has ended.
    ended: VecDeque<u64>,
}

impl Pending {
    #[inline]
    pub fn add_launch(&mut self, launch: Launch) {
        if self.launches.len() < MOST_LISTED {
            self.launches.push_back(launch);
        }
    }

    #[inline]
    pub fn add_ended(&mut self, correlation: u64) {
        if self.ended.len() == MOST_LISTED {
            self.ended.pop_front();
        }
        self.ended.push_back(correlation);
    }

    /// All work from before these ticks has been read or counted as lost.
    pub fn forget_before(&mut self, ticks: u64) {
        self.launches.retain(|launch| launch.ticks >= ticks);
        if self.launches.is_empty() {
            self.ended.clear();
        }
    }

    /// `nanos_since` gives the time since some ticks.
    pub fn by_stream(&self, nanos_since: impl Fn(u64) -> u64) -> Vec<PendingWork> {
        let ended: HashSet<u64> = self.ended.iter().copied().collect();
        let mut streams = BTreeMap::<u64, Vec<&Launch>>::new();
        for launch in self.launches.iter().filter(|launch| !ended.contains(&launch.correlation)) {
            streams.entry(launch.stream).or_default().push(launch);
        }
        let name = |launch: &Launch| demangle(&String::from_utf8_lossy(&launch.name.text));
        let describe = |(stream, mut launches): (u64, Vec<&Launch>)| {
            launches.sort_by_key(|launch| launch.ticks);
            let (first, last) = (launches[0], launches[launches.len() - 1]);
            PendingWork {
                stream,
                count: launches.len() as u64,
                first: name(first),
                last: name(last),
                duration_ns: nanos_since(first.ticks),
            }
        };
        streams.into_iter().map(describe).collect()
    }
}
