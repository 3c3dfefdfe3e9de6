//! Divides a file's blocks into groups that can be decoded apart.
//!
//! A thread's blocks stay together, since a range may span them. So do all the threads of an image that have
//! launches, GPU work or start/end ranges, and so does all that the collector observed from outside.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cutrace_ffi::wire::record::Kind;
use cutrace_format::block::BlockKind;
use cutrace_format::summary::bit_of;
use hashbrown::HashSet;

use super::catalogue::Entry;
use super::records::crosses_threads;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Thread(u32),
    Image(u32),
    Rest,
}

/// The shard of each block. Each group, the largest first, goes to the shard that has least so far.
pub fn assign(entries: &[Entry], shard_count: usize) -> Vec<usize> {
    let crossing = crossing_threads(entries);
    let group_of = |entry: &Entry| match entry.kind {
        BlockKind::Events(owner) if crossing.contains(&owner.thread) => Group::Image(owner.image),
        BlockKind::Events(owner) => Group::Thread(owner.thread),
        BlockKind::Observed { .. } | BlockKind::Notes | BlockKind::Names { .. } | BlockKind::Trailer => {
            Group::Rest
        }
    };
    let mut sizes = BTreeMap::<Group, u64>::new();
    for entry in entries {
        *sizes.entry(group_of(entry)).or_default() += entry.records();
    }
    let mut by_size = Vec::from_iter(sizes);
    by_size.sort_by_key(|&(_, size)| Reverse(size));
    let (mut loads, mut shard_of) = (vec![0; shard_count], BTreeMap::new());
    for (group, size) in by_size {
        let shard = (0..shard_count).min_by_key(|&shard| loads[shard]).unwrap_or(0);
        shard_of.insert(group, shard);
        loads[shard] += size;
    }
    entries.iter().map(|entry| shard_of[&group_of(entry)]).collect()
}

/// The threads that may have a record which belongs with another thread's.
fn crossing_threads(entries: &[Entry]) -> HashSet<u32> {
    let numbers =
        (0..=u8::MAX).filter(|&number| Kind::from_number(number.into()).is_some_and(crosses_threads));
    let kinds = numbers.fold(0, |kinds, number| kinds | bit_of(number));
    let thread_of =
        |entry: &Entry| if let BlockKind::Events(owner) = entry.kind { Some(owner.thread) } else { None };
    let crosses = |entry: &&Entry| entry.summary.as_ref().is_none_or(|summary| summary.kinds & kinds != 0);
    entries.iter().filter(crosses).filter_map(thread_of).collect()
}
