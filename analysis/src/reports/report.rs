//! What every report does: it adds up events, in parts that merge, and then makes its table.

use std::any::Any;
use std::hash::Hash;

use cutrace_model::{Event, Kinds, Trace};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::hardware::Hardware;
use crate::table::Table;

/// Adds up the events of a trace, in one reading or more.
///
/// For a parallel reading it is cloned as it stands before that reading. Each clone sees a share of the events,
/// and is then merged back.
pub trait Aggregator: Clone + Send + 'static {
    /// Is called first, with what the user has said about the GPUs.
    fn assume(&mut self, _: &Hardware) {}

    /// Of the kinds that its definition takes, those that the next reading must show it.
    fn needs(&self, _: &Trace) -> Kinds {
        Kinds::ALL
    }

    fn observe(&mut self, trace: &Trace, event: &Event);

    /// Adds what a clone has observed in this reading.
    fn merge(&mut self, other: Self);

    /// Is called after each reading, once the clones have been merged.
    fn needs_another_reading(&mut self) -> bool {
        false
    }

    fn table(self, trace: &Trace) -> Table<'_>;
}

/// An [`Aggregator`] of any type.
pub trait Report: Any + Send {
    fn set_hardware(&mut self, hardware: &Hardware);
    fn needed_kinds(&self, trace: &Trace) -> Kinds;
    fn observe_event(&mut self, trace: &Trace, event: &Event);
    fn fork(&self) -> Box<dyn Report>;
    fn join(&mut self, fork: Box<dyn Report>);
    fn end_reading(&mut self) -> bool;
    fn into_table(self: Box<Self>, trace: &Trace) -> Table<'_>;
}

impl<A: Aggregator> Report for A {
    fn set_hardware(&mut self, hardware: &Hardware) {
        self.assume(hardware);
    }

    fn needed_kinds(&self, trace: &Trace) -> Kinds {
        self.needs(trace)
    }

    fn observe_event(&mut self, trace: &Trace, event: &Event) {
        self.observe(trace, event);
    }

    fn fork(&self) -> Box<dyn Report> {
        Box::new(self.clone())
    }

    fn join(&mut self, fork: Box<dyn Report>) {
        self.merge(*<Box<dyn Any>>::downcast(fork).expect("it was forked from this report"));
    }

    fn end_reading(&mut self) -> bool {
        self.needs_another_reading()
    }

    fn into_table(self: Box<Self>, trace: &Trace) -> Table<'_> {
        self.table(trace)
    }
}

/// Moves each group of `other` into `own`, with `merge` where both have its key.
pub fn merge_groups<Key: Hash + Eq, Group>(
    own: &mut HashMap<Key, Group>,
    other: HashMap<Key, Group>,
    merge: impl Fn(&mut Group, Group),
) {
    for (key, group) in other {
        match own.entry(key) {
            Entry::Occupied(entry) => merge(entry.into_mut(), group),
            Entry::Vacant(entry) => {
                entry.insert(group);
            }
        }
    }
}

/// Adds each of `more` to the total in its place.
pub fn add_each<const N: usize>(totals: &mut [u64; N], more: [u64; N]) {
    for (total, more) in totals.iter_mut().zip(more) {
        *total = total.saturating_add(more);
    }
}
