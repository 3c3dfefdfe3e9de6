//! The tracks of one row, each with the slices that are open on it. Ranges that overlap take a track each, so there
//! may be thousands, and nothing here visits them all.

use cutrace_analysis::segment_tree::{Join, SegmentTree};
use cutrace_model::Nanos;

/// The innermost open slices of some tracks.
#[derive(Clone, Copy)]
struct Tops {
    /// When the first of them ends.
    first_end: Option<Nanos>,
    /// The latest end that a new slice may have, on the usual tracks and on those for start/end ranges.
    room: [Option<Nanos>; 2],
}

impl Join for Tops {
    const NONE: Self = Self { first_end: None, room: [None; 2] };

    fn join(self, other: Self) -> Self {
        Self {
            first_end: self.first_end.into_iter().chain(other.first_end).min(),
            room: [self.room[0].max(other.room[0]), self.room[1].max(other.room[1])],
        }
    }
}

pub struct OpenTrack<Slice> {
    pub uuid: u64,
    pub is_for_start_end: bool,
    can_nest: bool,
    /// Each open slice with its end, the outermost first.
    stack: Vec<(Nanos, Slice)>,
}

impl<Slice> OpenTrack<Slice> {
    /// How many slices are open on it.
    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    fn top(&self) -> Tops {
        let mut top = Tops { first_end: self.stack.last().map(|&(end, _)| end), ..Tops::NONE };
        top.room[usize::from(self.is_for_start_end)] =
            top.first_end.map_or(Some(Nanos(i64::MAX)), |end| self.can_nest.then_some(end));
        top
    }
}

pub struct OpenTracks<Slice> {
    all: Vec<OpenTrack<Slice>>,
    tops: SegmentTree<Tops>,
    /// Whether any track is not for start/end ranges.
    pub has_usual_track: bool,
}

impl<Slice> OpenTracks<Slice> {
    pub fn new() -> Self {
        Self { all: Vec::new(), tops: SegmentTree::default(), has_usual_track: false }
    }

    /// The place of the first track of that kind on which a slice with this end fits.
    pub fn find_room(&self, is_for_start_end: bool, end: Nanos) -> Option<usize> {
        self.tops.position(0, |tops| tops.room[usize::from(is_for_start_end)] >= Some(end))
    }

    /// Adds an empty track, and returns its place.
    pub fn add(&mut self, uuid: u64, is_for_start_end: bool, can_nest: bool) -> usize {
        let track = OpenTrack { uuid, is_for_start_end, can_nest, stack: Vec::new() };
        self.has_usual_track |= !is_for_start_end;
        self.tops.push(track.top());
        self.all.push(track);
        self.all.len() - 1
    }

    pub fn uuid(&self, at: usize) -> u64 {
        self.all[at].uuid
    }

    #[inline(always)]
    pub fn open(&mut self, at: usize, end: Nanos, slice: Slice) {
        self.all[at].stack.push((end, slice));
        self.tops.set(at, self.all[at].top());
    }

    /// Closes the slice that ends first, if it ends by `time`. Returns it with its track.
    #[inline(always)]
    pub fn close_next(&mut self, time: Nanos) -> Option<(Slice, &OpenTrack<Slice>)> {
        let end = self.tops.whole().first_end.filter(|&end| end <= time)?;
        let at = self.tops.position(0, |tops| tops.first_end == Some(end))?;
        let (_, slice) = self.all[at].stack.pop()?;
        self.tops.set(at, self.all[at].top());
        Some((slice, &self.all[at]))
    }
}
