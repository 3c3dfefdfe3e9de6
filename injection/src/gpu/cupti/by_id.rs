//! A map by correlation id, for values that come and go nearly in the order of their ids. Both then take constant time.

pub struct ById<T> {
    /// Sorted, except for those that were added since the last [`Self::settle`]. A removed value leaves `None`.
    entries: Vec<(u64, Option<T>)>,
    is_sorted: bool,
    /// The place after the one that was last found.
    next: usize,
}

impl<T> ById<T> {
    pub const fn new() -> Self {
        Self { entries: Vec::new(), is_sorted: true, next: 0 }
    }

    /// [`Self::settle`] must follow before anything is looked up.
    pub fn add(&mut self, id: u64, value: T) {
        self.is_sorted &= self.entries.last().is_none_or(|last| last.0 < id);
        self.entries.push((id, Some(value)));
    }

    /// `merge` is given the first value of an id, and each later one.
    pub fn settle(&mut self, merge: impl Fn(&mut T, &T)) {
        if core::mem::replace(&mut self.is_sorted, true) {
            return;
        }
        self.retain(|_, _| true);
        self.entries.sort_by_key(|entry| entry.0);
        self.entries.dedup_by(|later, first| match (later, first) {
            ((id, Some(later)), (first_id, Some(first))) if id == first_id => {
                merge(first, later);
                true
            }
            _ => false,
        });
    }

    /// The id's value, which can be taken out. `None` if it has had none.
    pub fn slot(&mut self, id: u64) -> Option<&mut Option<T>> {
        let is_next = self.entries.get(self.next).is_some_and(|entry| entry.0 == id);
        let at = if is_next { self.next } else { self.position(id)? };
        self.next = at + 1;
        Some(&mut self.entries[at].1)
    }

    pub fn contains(&self, id: u64) -> bool {
        self.position(id).is_some_and(|at| self.entries[at].1.is_some())
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.entries.binary_search_by_key(&id, |entry| entry.0).ok()
    }

    /// It also frees the places of the values that were taken out.
    pub fn retain(&mut self, mut keep: impl FnMut(u64, &mut T) -> bool) {
        self.entries.retain_mut(|(id, value)| value.as_mut().is_some_and(|value| keep(*id, value)));
        self.next = 0;
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().filter_map(|entry| entry.1.as_ref())
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().filter_map(|entry| entry.1.as_mut())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        core::mem::replace(self, Self::new()).entries.into_iter().filter_map(|entry| entry.1)
    }
}
