//! Pairs the two ends of NVTX ranges. A range whose end is not known for certain comes out unfinished.

use std::collections::BTreeMap;

use crate::{Annotation, Detail, Event, ImageId, NameId, Nanos, Style, ThreadId};

#[derive(Clone)]
struct Pushed {
    start: Nanos,
    depth: u32,
    annotation: Annotation,
}

/// Adds what the end of a range says about it.
fn amend(annotation: &mut Annotation, amendment: &Annotation) {
    if amendment.name != NameId::EMPTY {
        (annotation.name, annotation.is_registered) = (amendment.name, amendment.is_registered);
    }
    if amendment.category != 0 {
        annotation.category = amendment.category;
    }
    (annotation.color, annotation.fields[1]) = (amendment.color.or(annotation.color), amendment.fields[1]);
}

/// One thread's push/pop ranges. Each domain nests by itself.
#[derive(Clone, Default)]
pub struct PushPops(Vec<(NameId, Vec<Pushed>)>);

impl PushPops {
    #[inline(always)]
    fn of(&mut self, domain: NameId) -> &mut Vec<Pushed> {
        let index = self.0.iter().position(|stack| stack.0 == domain).unwrap_or_else(|| self.add(domain));
        &mut self.0[index].1
    }

    #[cold]
    fn add(&mut self, domain: NameId) -> usize {
        self.0.push((domain, Vec::new()));
        self.0.len() - 1
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        thread: ThreadId,
        start: Nanos,
        depth: u32,
        annotation: Annotation,
        visit: &mut impl FnMut(&Event),
    ) {
        let stack = self.of(annotation.domain);
        close(stack, thread, depth, None, visit);
        stack.push(Pushed { start, depth, annotation });
    }

    /// Ends the range at `depth`, at `end` if that is known. Any still open inside it lost their pops.
    #[inline(always)]
    pub fn pop(
        &mut self,
        thread: ThreadId,
        domain: NameId,
        depth: u32,
        end: Option<Nanos>,
        visit: &mut impl FnMut(&Event),
    ) {
        close(self.of(domain), thread, depth, end, visit);
    }

    /// Call before the range at `depth` is popped.
    pub fn amend(&mut self, domain: NameId, depth: u32, amendment: &Annotation) {
        let mut closing = self.of(domain).iter_mut().rev().take_while(|range| range.depth >= depth);
        if let Some(range) = closing.find(|range| range.depth == depth) {
            amend(&mut range.annotation, amendment);
        }
    }

    /// The name of the open range that began last, in any domain.
    pub fn innermost(&self) -> Option<NameId> {
        let tops = self.0.iter().filter_map(|(_, stack)| stack.last());
        tops.max_by_key(|range| range.start).map(|range| range.annotation.name)
    }

    pub fn close_all(&mut self, thread: ThreadId, visit: &mut impl FnMut(&Event)) {
        for (_, stack) in &mut self.0 {
            close(stack, thread, 0, None, visit);
        }
    }
}

#[inline(always)]
fn close(
    stack: &mut Vec<Pushed>,
    thread: ThreadId,
    depth: u32,
    end: Option<Nanos>,
    visit: &mut impl FnMut(&Event),
) {
    // Popping first would copy the range twice, and the CPU stalls between the two copies.
    while let Some(range) = stack.last().filter(|range| range.depth >= depth) {
        let detail = Detail::Range(range.annotation, Style::PushPop { depth: range.depth });
        let end = end.filter(|_| range.depth == depth).map(|end| end.max(range.start));
        visit(&Event::new(thread, range.start, end, detail));
        stack.pop();
    }
}

/// Start/end ranges. They may end on another thread, whose block may come first in the file.
#[derive(Clone, Default)]
pub struct StartEnds {
    starts: BTreeMap<(ImageId, u64), (ThreadId, Nanos, Annotation)>,
    ends: BTreeMap<(ImageId, u64), (ThreadId, Nanos)>,
    /// What those ends say about their ranges.
    amendments: BTreeMap<(ImageId, u64), Annotation>,
}

fn start_end(
    id: u64,
    (thread, start, annotation): (ThreadId, Nanos, Annotation),
    end: Option<(ThreadId, Nanos)>,
) -> Event {
    let style = Style::StartEnd { id, end_thread: end.map(|end| end.0) };
    let event = Event::new(thread, start, end.map(|end| end.1.max(start)), Detail::Range(annotation, style));
    Event { was_open_at_the_end: end.is_none(), ..event }
}

impl StartEnds {
    pub fn start(
        &mut self,
        key: (ImageId, u64),
        mut start: (ThreadId, Nanos, Annotation),
        visit: &mut impl FnMut(&Event),
    ) {
        if let Some(amendment) = self.amendments.remove(&key) {
            amend(&mut start.2, &amendment);
        }
        match self.ends.remove(&key) {
            Some(end) => visit(&start_end(key.1, start, Some(end))),
            None => _ = self.starts.insert(key, start),
        }
    }

    /// Call before the range is ended.
    pub fn amend(&mut self, key: (ImageId, u64), amendment: Annotation) {
        match self.starts.get_mut(&key) {
            Some(start) => amend(&mut start.2, &amendment),
            None => _ = self.amendments.insert(key, amendment),
        }
    }

    pub fn end(&mut self, key: (ImageId, u64), end: (ThreadId, Nanos), visit: &mut impl FnMut(&Event)) {
        match self.starts.remove(&key) {
            Some(start) => visit(&start_end(key.1, start, Some(end))),
            None => _ = self.ends.insert(key, end),
        }
    }

    pub fn close_all(self, visit: &mut impl FnMut(&Event)) {
        for ((_, id), start) in self.starts {
            visit(&start_end(id, start, None));
        }
    }
}
