//! Writes the timeline as compressed JSON, whose types `page/timeline/data.js` lists.
//!
//! Texts go into the compressor one at a time, since a trace's names may be far larger than the page.

use std::io::{BufWriter, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::columns::{Columns, Encoded};
use super::interner::Interner;
use super::item::TrackKind;
use super::label::Label;
use super::layout::{LaidGroup, LaidTrack};
use super::properties::Property;
use super::stacks;
use crate::html::text::clipped;
use cutrace_analysis::table::shorten_apart;
use cutrace_analysis::timeline::{Timeline, WorkName};
use cutrace_model::Trace;
use cutrace_text::printable;

const LONGEST_NAME: usize = 20_000;
const BRIEF_NAME: usize = 48;
/// Kernels are shortened together as long as their names take no more than this.
const MOST_KERNEL_BYTES: usize = 1 << 20;
/// A track with more lanes starts folded.
const MOST_OPEN_LANES: usize = 16;

/// A list whose items are made as it is written.
struct Lazy<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Lazy<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, Groups, Labels, Properties, Frames> {
    start: i64,
    end: i64,
    zero_in_file: i64,
    is_part: bool,
    groups: Groups,
    events: &'a Columns,
    labels: Labels,
    properties: Properties,
    stacks: Vec<Vec<u32>>,
    frames: Frames,
}

pub struct Compressed {
    pub bytes: Vec<u8>,
    /// How many a browser has to hold.
    pub plain_bytes: u64,
}

fn brief_kernel_names(trace: &Trace, labels: &[Label]) -> HashMap<WorkName, String> {
    let (mut kernels, mut bytes) = (Interner::default(), 0);
    for kernel in labels.iter().filter_map(|label| label.kernel()) {
        kernels.add(kernel);
    }
    let fits = |name: &String| {
        bytes += name.len();
        bytes <= MOST_KERNEL_BYTES
    };
    let names: Vec<String> =
        kernels.values.iter().map(|kernel| printable(&kernel.text(trace))).take_while(fits).collect();
    kernels.values.into_iter().zip(shorten_apart(&names, BRIEF_NAME)).collect()
}

fn describe_track(track: &LaidTrack) -> impl Serialize {
    let role = match track.kind {
        TrackKind::CriticalPath => "path",
        TrackKind::Idle => "idle",
        TrackKind::Calls => "calls",
        TrackKind::Ranges | TrackKind::StartEndRanges => "ranges",
        TrackKind::Python => "python",
        TrackKind::Frames { .. } | TrackKind::Steps { .. } => "steps",
        TrackKind::Stream { .. }
        | TrackKind::OtherStreams
        | TrackKind::Queue { .. }
        | TrackKind::Migrations => "work",
        TrackKind::Marks | TrackKind::Rest => "other",
    };
    json!({
        "title": track.title,
        "role": role,
        "isRecorded": track.kind.is_recorded(),
        "isFolded": track.lanes.len() > if track.kind == TrackKind::Python { 1 } else { MOST_OPEN_LANES },
        "lanes": track.lanes.iter().map(Vec::len).collect::<Vec<_>>(),
        "joined": track.joined.len(),
    })
}

fn describe_group(LaidGroup { owner, heading, tracks }: &LaidGroup) -> impl Serialize {
    json!({
        "id": owner.id(),
        "title": heading.title,
        "note": heading.note,
        "isFolded": heading.is_folded,
        "tracks": Lazy(tracks.iter().map(describe_track)),
    })
}

/// `properties` are by the sieve's numbers.
pub fn write(
    timeline: &Timeline,
    groups: &[LaidGroup],
    encoded: &Encoded,
    properties: &[Vec<Property>],
) -> Result<Compressed> {
    let trace = timeline.trace;
    let kernels = brief_kernel_names(trace, &encoded.labels.values);
    let describe_label = |label: &Label| {
        let text = label.text(trace);
        let brief = label.kernel().and_then(|kernel| kernels.get(&kernel).cloned());
        let brief = brief.or_else(|| label.brief(&text)).map(|brief| clipped(&brief, 2 * BRIEF_NAME));
        let is_partial = label.is_partial() || text.chars().nth(LONGEST_NAME).is_some();
        (clipped(&text, LONGEST_NAME), brief, label.colour.describe().0, label.noun, is_partial)
    };
    let spell = |&number: &u32| {
        properties[number as usize].iter().flat_map(|own| own.spell(trace)).collect::<Vec<_>>()
    };
    let mut frames = Interner::default();
    let number_frames = |&stack| trace.stacks.get(stack).iter().map(|&frame| frames.add(frame)).collect();
    let document = Document {
        start: timeline.start.0,
        end: timeline.end.0,
        zero_in_file: trace.zero_in_file.0,
        is_part: timeline.filter.is_some() || timeline.is_shortened,
        groups: Lazy(groups.iter().map(describe_group)),
        events: &encoded.columns,
        labels: Lazy(encoded.labels.values.iter().map(describe_label)),
        properties: Lazy(encoded.properties.values.iter().map(spell)),
        stacks: encoded.stacks.values.iter().map(number_frames).collect(),
        frames: Lazy(frames.values.iter().map(|&frame| stacks::spell(trace, frame))),
    };
    let mut compressor = ZlibEncoder::new(Vec::new(), Compression::default());
    let mut out = BufWriter::new(&mut compressor);
    serde_json::to_writer(&mut out, &document)?;
    out.flush()?;
    drop(out);
    Ok(Compressed { plain_bytes: compressor.total_in(), bytes: compressor.finish()? })
}
