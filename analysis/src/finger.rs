//! Searches a sorted list from where its last search ended.
//!
//! The diagnosis walks through time, so each search ends near the one before. Halving a list of millions from the
//! top would instead miss the CPU's cache at nearly every step.

use std::cell::Cell;

#[derive(Clone, Default)]
pub struct Finger(Cell<usize>);

impl Finger {
    /// The same as [`slice::partition_point`].
    #[inline(always)]
    pub fn find<T>(&self, items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
        let (near, mut step) = (self.0.get().min(items.len()), 1);
        let found = if items.get(near).is_some_and(&is_before) {
            while items.get(near + step).is_some_and(&is_before) {
                step *= 2;
            }
            let from = near + step / 2 + 1;
            from + items[from..items.len().min(near + step)].partition_point(is_before)
        } else {
            while near >= step && !is_before(&items[near - step]) {
                step *= 2;
            }
            let from = (near + 1).saturating_sub(step);
            from + items[from..near - step / 2].partition_point(is_before)
        };
        self.0.set(found);
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_every_place_from_every_other() {
        for len in 0..20 {
            let items = Vec::from_iter(0..len);
            for (from, wanted) in (0..25).flat_map(|from| (0..=len).map(move |wanted| (from, wanted))) {
                assert_eq!(Finger(Cell::new(from)).find(&items, |&item| item < wanted), wanted);
            }
        }
    }
}
