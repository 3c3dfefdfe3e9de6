//! The NVTX ranges that are open, which a later capture starts with and triggers look at.

use std::collections::BTreeMap;
use std::rc::Rc;

use cutrace_ffi::wire::record::{Annotation, Kind, to_fields};
use cutrace_format::block::EventsOf;
use cutrace_format::columns::Columns;
use cutrace_format::writer::TraceWriter;

use super::names::Name;
use crate::flight::{Incident, TimedRange, Triggers};
use crate::options::RangeName;

/// A program that never ends its ranges must not use up our memory.
const MOST_PUSHED: usize = 4096;
const MOST_STARTED: usize = 1 << 16;

pub struct OpenRange {
    /// 0 if it is not known.
    pub ticks: u64,
    pub name: Rc<Name>,
    pub domain: Option<Rc<Name>>,
    /// A push's depth, or the id of a start/end range.
    pub place: u64,
    /// Set once the range has raised an alarm, and dropped when it ends.
    pub incident: Option<Incident>,
}

impl OpenRange {
    /// As users type it after `--nvtx-capture`.
    pub fn shown(&self) -> String {
        RangeName::shown(&self.name.text, self.domain.as_ref().map(|domain| &*domain.text))
    }

    /// Tells the triggers that the range has lasted at least until these ticks.
    #[inline]
    pub fn check(&mut self, until: u64, triggers: &mut Triggers) {
        if self.name.is_watched {
            let domain = self.domain.as_ref().map(|domain| &*domain.text);
            let range = TimedRange { name: &self.name.text, domain, start: self.ticks, until };
            triggers.check_range(&range, &mut self.incident);
        }
    }

    #[inline]
    fn is_in(&self, domain: Option<&Rc<Name>>) -> bool {
        match (&self.domain, domain) {
            (Some(ours), Some(theirs)) => Rc::ptr_eq(ours, theirs) || ours.text == theirs.text,
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.place == other.place && self.is_in(other.domain.as_ref())
    }

    /// `kind` is that of a push or a start.
    pub fn store(&self, kind: Kind, columns: &mut Columns, writer: &mut TraceWriter) {
        let (depth, range_id) = if kind == Kind::Push { (self.place, 0) } else { (0, self.place) };
        let domain = self.domain.as_ref().map_or(0, |domain| domain.stored(writer));
        let record =
            Annotation { name: self.name.stored(writer), domain, depth, range_id, ..Annotation::default() };
        columns.push(kind as u8, self.ticks, to_fields(&record));
    }
}

/// One thread's push/pop ranges of every domain, oldest first.
#[derive(Default)]
pub struct PushedRanges(pub Vec<OpenRange>);

impl PushedRanges {
    #[inline]
    pub fn push(&mut self, range: OpenRange) {
        if self.0.len() < MOST_PUSHED {
            self.0.push(range);
        }
    }

    /// These and the thread's start/end ranges, the outermost first. One whose start is not known stays just inside the one
    /// that was pushed before it.
    pub fn nested_with<'a>(&'a self, started: impl Iterator<Item = &'a OpenRange>) -> Vec<&'a OpenRange> {
        let pushed = self.0.iter().scan(0, |latest, range| {
            *latest = range.ticks.max(*latest);
            Some((*latest, range))
        });
        let mut all: Vec<_> = pushed.chain(started.map(|range| (range.ticks, range))).collect();
        all.sort_by_key(|range| range.0);
        all.into_iter().map(|range| range.1).collect()
    }

    /// Returns the range at `depth`, and forgets any inside it.
    #[inline]
    pub fn pop(&mut self, domain: Option<&Rc<Name>>, depth: u64) -> Option<OpenRange> {
        self.0
            .pop_if(|last| last.place == depth && last.is_in(domain))
            .or_else(|| self.pop_within(domain, depth))
    }

    #[inline(never)]
    fn pop_within(&mut self, domain: Option<&Rc<Name>>, depth: u64) -> Option<OpenRange> {
        loop {
            let at = self
                .0
                .iter()
                .rposition(|range| range.is_in(domain))
                .filter(|&at| self.0[at].place >= depth)?;
            let range = self.0.remove(at);
            if range.place == depth {
                return Some(range);
            }
        }
    }
}

/// One image's start/end ranges. An end may be drained before its start, but by no more than one pass.
#[derive(Default)]
pub struct StartedRanges {
    pub open: BTreeMap<u64, (EventsOf, OpenRange)>,
    /// The ticks of the ends that have no start yet, by id: from this pass, and from the one before.
    early_ends: [BTreeMap<u64, u64>; 2],
}

impl StartedRanges {
    /// Returns the range and the ticks of its end, if that was drained first.
    pub fn start(&mut self, owner: EventsOf, range: OpenRange) -> Option<(OpenRange, u64)> {
        if let Some(end) = self.early_ends.iter_mut().find_map(|ends| ends.remove(&range.place)) {
            return Some((range, end));
        }
        if self.open.len() >= MOST_STARTED {
            self.open.pop_last();
        }
        self.open.insert(range.place, (owner, range));
        None
    }

    /// Returns the range and the ticks of its end, if its start has been drained.
    pub fn end(&mut self, id: u64, ticks: u64) -> Option<(OpenRange, u64)> {
        let range = self.open.remove(&id).map(|(_, range)| (range, ticks));
        if range.is_none() {
            self.early_ends[0].insert(id, ticks);
        }
        range
    }

    /// The ids and ticks of the ends whose starts are still to come.
    pub fn early_ends(&self) -> impl Iterator<Item = (u64, u64)> {
        self.early_ends.iter().flatten().map(|(&id, &ticks)| (id, ticks))
    }

    pub fn next_pass(&mut self) {
        self.early_ends = [BTreeMap::new(), std::mem::take(&mut self.early_ends[0])];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNER: EventsOf = EventsOf { image: 1, thread: 1, tid: 7, sequence: 0 };

    fn name(text: &str) -> Rc<Name> {
        Rc::new(Name::new(text.as_bytes().into(), false))
    }

    fn range(text: &str, domain: Option<&str>, place: u64) -> OpenRange {
        OpenRange { ticks: 1, name: name(text), domain: domain.map(name), place, incident: None }
    }

    fn pushed(ranges: impl IntoIterator<Item = OpenRange>) -> PushedRanges {
        let mut pushed = PushedRanges::default();
        for range in ranges {
            pushed.push(range);
        }
        pushed
    }

    fn shown(pushed: &PushedRanges) -> Vec<String> {
        pushed.0.iter().map(OpenRange::shown).collect()
    }

    #[test]
    fn a_pop_ends_the_range_of_its_own_domain() {
        let mut ranges =
            pushed([range("a", Some("lib"), 0), range("b", None, 0), range("c", Some("other"), 0)]);
        assert_eq!(ranges.pop(Some(&name("lib")), 0).unwrap().shown(), "a@lib");
        assert_eq!(shown(&ranges), ["b", "c@other"]);
    }

    #[test]
    fn a_pop_forgets_the_ranges_inside_it_whose_pops_were_lost() {
        let mut ranges = pushed([
            range("a", None, 0),
            range("b", None, 1),
            range("x", Some("lib"), 2),
            range("c", None, 2),
        ]);
        assert_eq!(ranges.pop(None, 1).unwrap().shown(), "b");
        assert_eq!(shown(&ranges), ["a", "x@lib"]);
    }

    #[test]
    fn a_pop_whose_push_was_lost_ends_no_outer_range() {
        let mut ranges = pushed([range("a", None, 0)]);
        assert!(ranges.pop(None, 1).is_none());
        assert_eq!(shown(&ranges), ["a"]);
    }

    #[test]
    fn ranges_that_never_end_are_kept_only_up_to_a_limit() {
        assert_eq!(pushed((0..5000).map(|depth| range("a", None, depth))).0.len(), MOST_PUSHED);
    }

    #[test]
    fn an_end_waits_one_pass_for_a_start_from_another_thread() {
        let mut ranges = StartedRanges::default();
        assert!(ranges.end(1, 100).is_none() && ranges.end(2, 200).is_none());
        ranges.next_pass();
        assert_eq!(ranges.start(OWNER, range("a", None, 1)).map(|(_, end)| end), Some(100));
        assert_eq!(ranges.early_ends().collect::<Vec<_>>(), [(2, 200)]);
        ranges.next_pass();
        assert!(ranges.start(OWNER, range("b", None, 2)).is_none());
        assert_eq!(ranges.end(2, 300).map(|(range, end)| (range.shown(), end)), Some(("b".into(), 300)));
        assert!(ranges.open.is_empty());
    }
}
