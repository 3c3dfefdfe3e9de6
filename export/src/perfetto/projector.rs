//! Finds the GPU work that each of a thread's ranges launched, as its ranges and launches go by in order.
//!
//! A launch belongs to every open range, and thousands may be open. So it is noted once, under the range that opened
//! last, and a range that closes takes in all that is noted under it or under a later one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use cutrace_model::{GpuId, Nanos};

/// Numbers a thread's ranges in the order in which they open.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RangeNumber(u64);

/// A GPU, with the first start and the last end of some work on it.
pub type Work = (GpuId, Nanos, Nanos);

/// The least of the values that are noted under a range or a later one. A value that can never be the answer is not
/// kept, so the values rise with their ranges.
struct Least<T>(BTreeMap<RangeNumber, T>);

impl<T: Copy + Ord> Least<T> {
    fn from(&self, range: RangeNumber) -> Option<T> {
        self.0.range(range..).next().map(|(_, &value)| value)
    }

    fn note(&mut self, range: RangeNumber, value: T) {
        if self.from(range).is_some_and(|known| known <= value) {
            return;
        }
        while let Some((&earlier, _)) = self.0.range(..range).next_back().filter(|known| *known.1 >= value) {
            self.0.remove(&earlier);
        }
        self.0.insert(range, value);
    }

    /// Returns the range's answer, and leaves its own value to the open range before it.
    fn close(&mut self, range: RangeNumber, before: Option<RangeNumber>) -> Option<T> {
        let least = self.from(range)?;
        if let Some((own, before)) = self.0.remove(&range).zip(before) {
            self.note(before, own);
        }
        Some(least)
    }
}

#[derive(Default)]
pub struct Projector {
    open: BTreeSet<RangeNumber>,
    /// The open ranges that no launch has come after, which are not in `open` yet. Most close before one does.
    fresh: Vec<RangeNumber>,
    latest: RangeNumber,
    /// Launches that are not noted yet, since a range that closes during a call did not launch its work. Each has the
    /// end of its call, and the latest range at its start.
    in_progress: BinaryHeap<Reverse<(Nanos, RangeNumber, Work)>>,
    /// The starts and the ends of the work on each GPU.
    noted: BTreeMap<GpuId, (Least<Nanos>, Least<Reverse<Nanos>>)>,
}

impl Projector {
    pub fn open(&mut self) -> RangeNumber {
        self.latest.0 += 1;
        self.fresh.push(self.latest);
        self.latest
    }

    /// Every range that ends by the start of the call must have been closed.
    pub fn launch(&mut self, (call_start, call_end): (Nanos, Nanos), work: Work) {
        self.note_calls_until(call_start);
        self.open.extend(self.fresh.drain(..));
        if !self.open.is_empty() {
            self.in_progress.push(Reverse((call_end, self.latest, work)));
        }
    }

    /// Returns the range's work on each GPU. Ranges must be closed in the order of their ends.
    pub fn close(&mut self, range: RangeNumber, end: Nanos) -> Vec<Work> {
        if self.fresh.pop_if(|last| *last == range).is_some() {
            return Vec::new();
        }
        self.open.extend(self.fresh.drain(..));
        self.note_calls_until(end);
        self.open.remove(&range);
        let before = self.open.range(..range).next_back().copied();
        let all = self.noted.iter_mut().filter_map(|(&gpu, (starts, ends))| {
            Some((gpu, starts.close(range, before)?, ends.close(range, before)?.0))
        });
        all.collect()
    }

    fn note_calls_until(&mut self, time: Nanos) {
        while let Some(&Reverse((call_end, latest, (gpu, start, end)))) = self.in_progress.peek()
            && call_end <= time
        {
            self.in_progress.pop();
            if let Some(&range) = self.open.range(..=latest).next_back() {
                let (starts, ends) =
                    self.noted.entry(gpu).or_insert_with(|| (Least(BTreeMap::new()), Least(BTreeMap::new())));
                starts.note(range, start);
                ends.note(range, Reverse(end));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_follows_the_open_ranges_and_not_the_launches() {
        let mut projector = Projector::default();
        let outer = projector.open();
        for time in (0..1000).map(|step| 10 * step) {
            let (step, work) = (projector.open(), (GpuId(0), Nanos(time + 5), Nanos(time + 9)));
            projector.launch((Nanos(time), Nanos(time + 1)), work);
            assert_eq!(projector.close(step, Nanos(time + 2)), [work]);
        }
        let (starts, ends) = &projector.noted[&GpuId(0)];
        assert_eq!([starts.0.len(), ends.0.len(), projector.in_progress.len()], [1, 1, 0]);
        assert_eq!(projector.close(outer, Nanos(10_000)), [(GpuId(0), Nanos(5), Nanos(9999))]);
    }
}
