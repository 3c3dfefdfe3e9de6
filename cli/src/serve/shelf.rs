//! Keeps the last traces open between requests, since opening one of torch.profiler parses all of it.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use anyhow::Result;

use crate::traces::{Fingerprint, open_trace};
use cutrace_model::Trace;

/// Enough to go back and forth between the two sides of a comparison.
const MOST_KEPT: usize = 2;

#[derive(Debug)]
pub struct CannotOpen(anyhow::Error);

impl std::fmt::Display for CannotOpen {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for CannotOpen {}

#[derive(Default)]
pub struct Shelf(RefCell<Vec<(Fingerprint, Trace)>>);

/// A trace that goes back on the shelf when it is dropped.
pub struct Borrowed<'a> {
    shelf: &'a Shelf,
    entry: Option<(Fingerprint, Trace)>,
}

impl Shelf {
    /// The trace as its files are now.
    pub fn borrow(&self, path: &Path) -> Result<Borrowed<'_>> {
        let (fingerprint, mut kept) = (Fingerprint::of(path), self.0.borrow_mut());
        let entry = match kept.iter().position(|(own, _)| *own == fingerprint) {
            Some(at) => kept.remove(at),
            None => {
                let trace = open_trace(path).map_err(CannotOpen)?;
                (fingerprint, trace)
            }
        };
        Ok(Borrowed { shelf: self, entry: Some(entry) })
    }
}

impl Borrowed<'_> {
    /// The trace for good, for a request that changes it. The next request opens it again.
    pub fn into_owned(mut self) -> Trace {
        self.entry.take().expect("it is taken only at its end").1
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let Some((fingerprint, mut trace)) = self.entry.take() else { return };
        trace.filter = None;
        let mut kept = self.shelf.0.borrow_mut();
        kept.insert(0, (fingerprint, trace));
        kept.truncate(MOST_KEPT);
    }
}

impl Deref for Borrowed<'_> {
    type Target = Trace;

    fn deref(&self) -> &Trace {
        &self.entry.as_ref().expect("it is taken only at its end").1
    }
}

impl DerefMut for Borrowed<'_> {
    fn deref_mut(&mut self) -> &mut Trace {
        &mut self.entry.as_mut().expect("it is taken only at its end").1
    }
}
