//! Compares the collectives that each rank called on a communicator of NCCL. Its calls only queue a kernel, so the call that
//! went wrong has long returned.

use std::collections::{BTreeMap, VecDeque};

use cutrace_model::{ImageId, LibraryCall, NameId};

/// A rank cannot call many more after the one that never ends, before its launches block.
const MOST_CALLS: usize = 4096;

/// A collective's name and bytes.
pub type Signature = (NameId, u64);

#[derive(Default)]
struct Calls {
    count: usize,
    last: VecDeque<Signature>,
}

impl Calls {
    fn get(&self, number: usize) -> Option<Signature> {
        self.last.get(number.checked_sub(self.count - self.last.len())?).copied()
    }
}

/// The first collective on which the ranks of a communicator disagree.
pub struct Disagreement {
    /// From 1.
    pub number: usize,
    /// The ranks by what they called, which is `None` if they never did. The fewest are first.
    pub sides: Vec<(Option<Signature>, Vec<ImageId>)>,
}

#[derive(Default)]
pub struct CollectiveOrder(BTreeMap<u64, BTreeMap<ImageId, Calls>>);

impl CollectiveOrder {
    pub fn add(&mut self, image: ImageId, call: &LibraryCall) {
        let calls = self.0.entry(call.communicator).or_default().entry(image).or_default();
        if calls.last.len() == MOST_CALLS {
            calls.last.pop_front();
        }
        calls.last.push_back((call.name, call.bytes));
        calls.count += 1;
    }

    /// The trace must begin with the program, or the ranks' counts would not start together. Different calls say more than
    /// a missing one, which may follow from them on another communicator.
    pub fn disagreement(&self) -> Option<Disagreement> {
        let all = self.0.values().filter_map(first_disagreement);
        all.min_by_key(|found| found.sides.iter().any(|side| side.0.is_none()))
    }
}

fn first_disagreement(ranks: &BTreeMap<ImageId, Calls>) -> Option<Disagreement> {
    let from = ranks.values().map(|calls| calls.count - calls.last.len()).max()?;
    let (first, most) = (ranks.values().next()?, ranks.values().map(|calls| calls.count).max()?);
    let at = (from..most).find(|&at| ranks.values().any(|calls| calls.get(at) != first.get(at)))?;
    let mut sides = BTreeMap::<_, Vec<ImageId>>::new();
    for (&image, calls) in ranks {
        sides.entry(calls.get(at)).or_default().push(image);
    }
    let mut sides = Vec::from_iter(sides);
    sides.sort_by_key(|side| side.1.len());
    Some(Disagreement { number: at + 1, sides })
}
