//! The events as columns of small numbers, which compress well. `page/timeline/data.js` reads them.

use hashbrown::HashMap;
use serde::Serialize;

use super::interner::Interner;
use super::item::{CallKey, Lead, Owner, TrackKind, flags};
use super::joined::Segment;
use super::label::{Label, Name};
use super::layout::LaidGroup;
use super::sieve::Exact;
use super::stacks::CallStacks;
use cutrace_model::{Nanos, StackId};

/// Each but `contents` has an entry for each event, lane after lane. A track's joined segments follow its lanes.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Columns {
    /// From the end of the event before it in its lane, or else from 0.
    gaps: Vec<i64>,
    lengths: Vec<u64>,
    labels: Vec<u32>,
    flags: Vec<u8>,
    properties: Vec<Option<u32>>,
    /// The place of its launch, less that of the launch before.
    launches: Vec<Option<i64>>,
    /// The place of the group that says what was going on meanwhile.
    origins: Vec<Option<u32>>,
    python_stacks: Vec<Option<u32>>,
    native_stacks: Vec<Option<u32>>,
    /// For each joined segment: the lengths of its events added up, and then each label with its count.
    contents: Vec<Vec<u64>>,
}

/// The columns, and what the numbers in them stand for.
#[derive(Default)]
pub struct Encoded {
    pub columns: Columns,
    pub labels: Interner<Label>,
    /// The sieve's numbers.
    pub properties: Interner<u32>,
    pub stacks: Interner<StackId>,
}

struct Encoder<'a> {
    encoded: Encoded,
    /// By the sieve's numbers.
    labels: &'a [Label],
    stacks: &'a CallStacks,
    groups: HashMap<Owner, u32>,
    calls: HashMap<CallKey, i64>,
    last_launch: i64,
}

fn places_of_calls(groups: &[LaidGroup], labels: &[Label]) -> HashMap<CallKey, i64> {
    let (mut calls, mut place) = (HashMap::new(), 0);
    for (owner, track) in
        groups.iter().flat_map(|group| group.tracks.iter().map(|track| (group.owner, track)))
    {
        for event in track.lanes.iter().flatten() {
            if let (Owner::Thread(thread), Name::Call(name, _)) = (owner, labels[event.label as usize].name) {
                calls.entry(CallKey { thread, start: event.start, name }).or_insert(place);
            }
            place += 1;
        }
        place += track.joined.len() as i64;
    }
    calls
}

impl Encoder<'_> {
    /// `reached` is the end of the event before it in its lane.
    fn add_bar(&mut self, reached: &mut Nanos, (start, end): (Nanos, Nanos), label: Label) {
        let Encoded { columns, labels, .. } = &mut self.encoded;
        columns.gaps.push(start.0.saturating_sub(std::mem::replace(reached, end).0));
        columns.lengths.push(end.since(start));
        columns.labels.push(labels.add(label));
    }

    fn add_exact(&mut self, reached: &mut Nanos, (owner, kind): (Owner, TrackKind), event: &Exact) {
        self.add_bar(reached, (event.start, event.end), self.labels[event.label as usize]);
        let Encoded { columns, properties, stacks, .. } = &mut self.encoded;
        let (launch, origin) = match event.lead {
            Lead::Nowhere => (None, None),
            Lead::Launch(call) => (Some(self.calls.get(&call).copied()), None),
            Lead::Meanwhile(owner) => (None, self.groups.get(&owner).copied()),
        };
        columns.flags.push(event.flags | if launch == Some(None) { flags::LAUNCH_LEFT_OUT } else { 0 });
        columns.properties.push(Some(properties.add(event.properties)));
        columns
            .launches
            .push(launch.flatten().map(|place| place - std::mem::replace(&mut self.last_launch, place)));
        columns.origins.push(origin);
        let [python, native] = match owner {
            Owner::Thread(thread) if kind == TrackKind::Calls => {
                self.stacks.of_call(thread, event.start, event.end)
            }
            Owner::Thread(_) | Owner::Run | Owner::Gpu(_) | Owner::Rest => [None; 2],
        };
        columns.python_stacks.push(python.map(|stack| stacks.add(stack)));
        columns.native_stacks.push(native.map(|stack| stacks.add(stack)));
    }

    fn add_joined(&mut self, reached: &mut Nanos, segment: &Segment) {
        self.add_bar(reached, (segment.start, segment.end), segment.counts[0].0);
        let Encoded { columns, labels, .. } = &mut self.encoded;
        columns.flags.push(flags::JOINED);
        columns.launches.push(None);
        for column in [
            &mut columns.properties,
            &mut columns.origins,
            &mut columns.python_stacks,
            &mut columns.native_stacks,
        ] {
            column.push(None);
        }
        let counts = segment.counts.iter().flat_map(|&(label, count)| [labels.add(label).into(), count]);
        columns.contents.push([segment.nanos].into_iter().chain(counts).collect());
    }
}

/// `labels` are by the sieve's numbers.
pub fn encode(groups: &[LaidGroup], labels: &[Label], stacks: &CallStacks) -> Encoded {
    let mut encoder = Encoder {
        encoded: Encoded::default(),
        labels,
        stacks,
        groups: groups.iter().map(|group| group.owner).zip(0..).collect(),
        calls: places_of_calls(groups, labels),
        last_launch: 0,
    };
    for group in groups {
        for track in &group.tracks {
            for lane in &track.lanes {
                let mut reached = Nanos(0);
                for event in lane {
                    encoder.add_exact(&mut reached, (group.owner, track.kind), event);
                }
            }
            let mut reached = Nanos(0);
            for segment in &track.joined {
                encoder.add_joined(&mut reached, segment);
            }
        }
    }
    encoder.encoded
}
