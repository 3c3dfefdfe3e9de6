//! A list that sums up any stretch of itself, or searches by those sums, in logarithmic time.

use std::ops::Range;

/// A summary of some items, such as their minimum. The order in which summaries are joined must not matter.
pub trait Join: Copy {
    /// The summary of no items.
    const NONE: Self;

    fn join(self, other: Self) -> Self;
}

pub struct SegmentTree<T> {
    /// Node `n` joins the nodes `2n` and `2n + 1`. The items are in the second half, whose length is a power of two.
    nodes: Vec<T>,
    len: usize,
}

impl<T: Join> Default for SegmentTree<T> {
    fn default() -> Self {
        Self::new(std::iter::empty())
    }
}

impl<T: Join> SegmentTree<T> {
    pub fn new(items: impl ExactSizeIterator<Item = T>) -> Self {
        let (len, first_leaf) = (items.len(), items.len().next_power_of_two());
        let mut nodes = vec![T::NONE; 2 * first_leaf];
        for (leaf, item) in nodes[first_leaf..].iter_mut().zip(items) {
            *leaf = item;
        }
        for node in (1..first_leaf).rev() {
            nodes[node] = nodes[2 * node].join(nodes[2 * node + 1]);
        }
        Self { nodes, len }
    }

    fn first_leaf(&self) -> usize {
        self.nodes.len() / 2
    }

    pub fn push(&mut self, item: T) {
        if self.len == self.first_leaf() {
            self.nodes.push(item);
            *self = Self::new(self.nodes[self.len..].iter().copied());
        } else {
            self.len += 1;
            self.set(self.len - 1, item);
        }
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, item: T) {
        let mut node = self.first_leaf() + at;
        self.nodes[node] = item;
        while node > 1 {
            node /= 2;
            self.nodes[node] = self.nodes[2 * node].join(self.nodes[2 * node + 1]);
        }
    }

    /// The summary of all items.
    pub fn whole(&self) -> T {
        self.nodes[1]
    }

    /// The summary of the items in these places.
    pub fn part(&self, places: Range<usize>) -> T {
        let (mut start, mut end) = (self.first_leaf() + places.start, self.first_leaf() + places.end);
        let mut summary = T::NONE;
        while start < end {
            if start % 2 == 1 {
                summary = summary.join(self.nodes[start]);
            }
            if end % 2 == 1 {
                summary = summary.join(self.nodes[end - 1]);
            }
            (start, end) = (start.div_ceil(2), end / 2);
        }
        summary
    }

    /// The place of the first item from `start` on that is wanted. A summary must be wanted exactly if one of its
    /// items is.
    pub fn position(&self, start: usize, is_wanted: impl Fn(T) -> bool) -> Option<usize> {
        if start >= self.len {
            return None;
        }
        let mut node = self.first_leaf() + start;
        while !is_wanted(self.nodes[node]) {
            // The largest subtree that starts after this one. The root means that there is none.
            node = (node + 1) >> node.trailing_ones();
            if node == 1 {
                return None;
            }
        }
        while node < self.first_leaf() {
            node = 2 * node + usize::from(!is_wanted(self.nodes[2 * node]));
        }
        Some(node - self.first_leaf())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    thread_local!(static JOINS: Cell<u32> = const { Cell::new(0) });

    #[derive(Clone, Copy)]
    struct Greatest(u32);

    impl Join for Greatest {
        const NONE: Self = Self(0);

        fn join(self, other: Self) -> Self {
            JOINS.set(JOINS.get() + 1);
            Self(self.0.max(other.0))
        }
    }

    #[test]
    fn no_operation_looks_at_more_than_three_nodes_on_a_level() {
        const LEVELS: u32 = 12;
        let (mut tree, len, looks) = (SegmentTree::default(), 1 << LEVELS, Cell::new(0));
        for item in 0..len {
            tree.push(Greatest(item));
        }
        assert!(JOINS.replace(0) <= len * (LEVELS + 2));
        assert_eq!(tree.part(1..len as usize - 1).0, len - 2);
        assert!(JOINS.get() <= 2 * LEVELS);
        let is_last = |summary: Greatest| {
            looks.set(looks.get() + 1);
            summary.0 == len - 1
        };
        assert_eq!(tree.position(1, is_last), Some(len as usize - 1));
        assert!(looks.get() <= 3 * LEVELS);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_answers_as_a_scan_would(mut items in prop::collection::vec(0..100u32, 1..40), start in 0..45usize, len in 0..45usize, least in 1..100u32) {
            let mut tree = SegmentTree::default();
            for &item in &items {
                tree.push(Greatest(item));
            }
            let changed = len % items.len();
            items[changed] = least;
            tree.set(changed, Greatest(least));
            let places = start.min(items.len())..(start + len).min(items.len());
            prop_assert_eq!(tree.part(places.clone()).0, items[places].iter().copied().max().unwrap_or(0));
            prop_assert_eq!(Some(&tree.whole().0), items.iter().max());
            prop_assert_eq!(tree.position(start, |summary| summary.0 >= least), (start..items.len()).find(|&at| items[at] >= least));
        }
    }
}
