//! Which of a thread's ranges describe each moment: the innermost, the one that owns its host code, the operator that
//! the program called, and the annotations around them.

use cutrace_model::{NameId, Nanos, RangeClass};

use crate::finger::Finger;
use crate::intervals::between_edges;

/// No more annotations than this are looked through from one moment, however deep the nesting.
const DEEPEST: usize = 64;

#[derive(Clone, Copy)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
    /// The same for all ranges whose names have the same stem.
    pub name: NameId,
    pub class: RangeClass,
    /// It is named like a step, or is a module, or a frame of Python itself or of a package. That says little about what runs inside.
    pub is_general: bool,
    pub is_whole: bool,
}

impl Span {
    pub(super) fn unnamed(start: Nanos, end: Nanos) -> Self {
        Self {
            start,
            end,
            name: NameId::EMPTY,
            class: RangeClass::Annotation,
            is_general: false,
            is_whole: false,
        }
    }

    pub(super) fn frame(start: Nanos, end: Nanos, name: NameId) -> Self {
        Self { name, class: RangeClass::PythonFrame, ..Self::unnamed(start, end) }
    }

    pub(crate) fn is_operator(&self) -> bool {
        matches!(self.class, RangeClass::Operator | RangeClass::Collective)
    }

    fn is_annotation(&self) -> bool {
        !self.is_operator() && !matches!(self.class, RangeClass::PythonFrame | RangeClass::Module)
    }
}

struct Enclosing {
    /// Its name is the same for all layers.
    span: Span,
    outer: Option<u32>,
}

/// Each list but `annotations` is in order and apart.
#[derive(Default)]
pub struct Nesting {
    pub(super) innermost: Vec<Span>,
    /// `None` if that is always the innermost.
    owners: Option<Vec<Span>>,
    /// The operators that lie in no other.
    operators: Vec<Span>,
    /// By start. Those that are named like a step are left out.
    annotations: Vec<Enclosing>,
    /// The innermost frames of Python, and the innermost of the user's own.
    frames: [Vec<Span>; 2],
    fingers: Fingers,
}

/// One for each list of a [`Nesting`].
#[derive(Default)]
struct Fingers {
    innermost: Finger,
    owners: Finger,
    operators: Finger,
    annotations: Finger,
    frames: [Finger; 2],
}

/// The innermost of the ranges at each time. They must come by start, with the outer first.
fn flatten(ranges: impl Iterator<Item = Span>) -> Vec<Span> {
    let (mut flat, mut open, mut reached) = (Vec::new(), Vec::<Span>::new(), Nanos(i64::MIN));
    for next in ranges.chain([Span::unnamed(Nanos(i64::MAX), Nanos(i64::MAX))]) {
        while let Some(&top) = open.last() {
            let end = top.end.min(next.start);
            if end > reached {
                flat.push(Span { start: std::mem::replace(&mut reached, end), end, ..top });
            }
            if top.end > next.start {
                break;
            }
            open.pop();
        }
        reached = next.start;
        open.push(next);
    }
    flat
}

/// Fills the time that `spans` leave free, or say little about, with `lines`. Both are in order and apart.
fn filled(spans: &[Span], lines: &[Span]) -> Vec<Span> {
    let rank =
        |span: &Span| if span.class == RangeClass::PythonFrame { 1 } else { 2 * u8::from(!span.is_general) };
    let (mut flat, fingers) = (Vec::<Span>::new(), <[Finger; 2]>::default());
    for (start, end) in between_edges(spans.iter().chain(lines).map(|span| (span.start, span.end))) {
        let Some(&span) = [at(spans, &fingers[0], start), at(lines, &fingers[1], start)]
            .into_iter()
            .flatten()
            .max_by_key(|span| rank(span))
        else {
            continue;
        };
        match flat.last_mut() {
            Some(last) if last.end == start && last.name == span.name && span.start < start => last.end = end,
            _ => flat.push(Span { start, end, ..span }),
        }
    }
    flat
}

#[inline]
fn at<'a>(spans: &'a [Span], finger: &Finger, time: Nanos) -> Option<&'a Span> {
    spans.get(finger.find(spans, |span| span.end <= time)).filter(|span| span.start <= time)
}

impl Nesting {
    /// `ranges` are by start, with the outer first. `layer_of` gives one id to the names of all layers.
    pub(super) fn new(ranges: &[Span], mut layer_of: impl FnMut(NameId) -> NameId) -> Self {
        let mut operators: Vec<Span> = Vec::new();
        for &range in ranges.iter().filter(|range| range.is_operator()) {
            if operators.last().is_none_or(|outer| outer.end <= range.start) {
                operators.push(range);
            }
        }
        let (mut annotations, mut open) = (Vec::<Enclosing>::new(), Vec::<u32>::new());
        for &range in ranges.iter().filter(|range| range.is_annotation() && !range.is_general) {
            while open.pop_if(|outer| annotations[*outer as usize].span.end < range.end).is_some() {}
            annotations.push(Enclosing {
                span: Span { name: layer_of(range.name), ..range },
                outer: open.last().copied(),
            });
            open.push(annotations.len() as u32 - 1);
        }
        let frames = || ranges.iter().copied().filter(|range| range.class == RangeClass::PythonFrame);
        let frames = [flatten(frames()), flatten(frames().filter(|frame| !frame.is_general))];
        let nesting = Self {
            innermost: Vec::new(),
            owners: None,
            operators,
            annotations,
            frames,
            fingers: Fingers::default(),
        };
        // What the program's author has named says most. Outside that, an operator does, and then a Python function.
        let can_own = |range: &Span| {
            let is_in_no_other = || match nesting.operator_at(range.start) {
                Some(outer) => {
                    range.is_operator()
                        && (outer.start, outer.end, outer.name) == (range.start, range.end, range.name)
                }
                None => !range.is_general,
            };
            range.is_annotation() || is_in_no_other() && nesting.annotations_at(range.start).next().is_none()
        };
        let owners = (!ranges.iter().all(Span::is_annotation))
            .then(|| flatten(ranges.iter().copied().filter(can_own)));
        let is_shown = |range: &Span| range.is_annotation() || !range.is_general;
        Self { innermost: flatten(ranges.iter().copied().filter(is_shown)), owners, ..nesting }
    }

    /// Takes the frames from stacks, in place of those that are ranges. They are as in `frames`.
    pub(super) fn add_lines(&mut self, frames: [Vec<Span>; 2]) {
        if !frames[1].is_empty() {
            self.innermost = filled(&self.innermost, &frames[1]);
            self.owners = self.owners.as_ref().map(|owners| filled(owners, &frames[1]));
            self.frames = frames;
        }
    }

    /// The innermost frames of the user's own code, in order and apart.
    pub(crate) fn own_frames(&self) -> &[Span] {
        &self.frames[1]
    }

    pub(crate) fn own_frame_at(&self, time: Nanos) -> Option<&Span> {
        at(self.own_frames(), &self.fingers.frames[1], time)
    }

    pub(crate) fn innermost_at(&self, time: Nanos) -> Option<&Span> {
        at(&self.innermost, &self.fingers.innermost, time)
    }

    /// The range to which host code at this time is charged. `innermost` is the innermost there.
    pub(super) fn owner_at<'a>(&'a self, time: Nanos, innermost: Option<&'a Span>) -> Option<&'a Span> {
        self.owners.as_ref().map_or(innermost, |owners| at(owners, &self.fingers.owners, time))
    }

    /// The operator that the program called, which may have called others.
    pub(crate) fn operator_at(&self, time: Nanos) -> Option<&Span> {
        at(&self.operators, &self.fingers.operators, time)
    }

    /// The pieces of a time that lie in the user's own code: its innermost frame, the innermost of all, and the length.
    pub(crate) fn frames_in(
        &self,
        start: Nanos,
        end: Nanos,
    ) -> impl Iterator<Item = ((NameId, NameId), u64)> {
        let all = &self.frames[0];
        let during = all[self.fingers.frames[0].find(all, |frame| frame.end <= start)..]
            .iter()
            .take_while(move |frame| frame.start < end);
        during.filter_map(move |frame| {
            let from = frame.start.max(start);
            Some(((self.own_frame_at(from)?.name, frame.name), frame.end.min(end).since(from)))
        })
    }

    /// From the innermost outwards. Their names are the same for all layers.
    pub(crate) fn annotations_at(&self, time: Nanos) -> impl Iterator<Item = &Span> {
        let last = self.annotations
            [..self.fingers.annotations.find(&self.annotations, |annotation| annotation.span.start <= time)]
            .last();
        let outwards = std::iter::successors(last, |inner| Some(&self.annotations[inner.outer? as usize]));
        outwards.take(DEEPEST).map(|annotation| &annotation.span).filter(move |span| span.end > time)
    }
}
