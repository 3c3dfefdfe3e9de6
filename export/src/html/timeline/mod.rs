//! The report's timeline. Its script is in `page/timeline/`.
//!
//! `recorded` and `derived` pour items into a `sieve`, which keeps those of most `importance` and has the rest `joined`.
//! `layout` puts them in order, and `columns` and `document` write them. If that is too large, the sieve is made finer.

mod columns;
mod derived;
mod document;
mod groups;
mod importance;
mod interner;
mod item;
mod joined;
mod label;
mod lanes;
mod layout;
mod properties;
mod recorded;
mod script;
mod sieve;
mod stacks;

use std::collections::BTreeSet;

use anyhow::Result;
use base64::Engine;
use thousands::Separable;

use self::document::Compressed;
use self::groups::Groups;
use self::importance::Ranking;
use self::label::Colour;
use self::layout::LaidGroup;
use self::recorded::Reader;
pub use self::script::script;
use self::sieve::Sieve;
use cutrace_analysis::diagnosis::{Diagnosis, Explainer, Site};
use cutrace_analysis::steps::{Step, Steps};
use cutrace_analysis::timeline::Timeline;
use cutrace_text::counted;

/// A browser has to hold the JSON as one string.
const MOST_PLAIN_BYTES: u64 = 100_000_000;
/// A GPU or a thread gets a group of its own for each so many events that there is room for.
const EVENTS_FOR_A_GROUP: usize = 250;

/// What the timeline may take.
#[derive(Clone, Copy)]
pub struct Room {
    /// The trace's events that are shown by themselves.
    pub events: usize,
    /// Before base64, which adds a third.
    pub bytes: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { events: 250_000, bytes: 1_950_000 }
    }
}

pub struct TimelineSection<'a> {
    groups: Groups<'a>,
    /// The compressed JSON, in base64.
    pub data: String,
    /// The name of each colour's variable, with its words.
    pub legend: Vec<(String, &'static str)>,
    /// Sentences that say what the timeline leaves out, and what its times count from.
    pub remarks: Vec<String>,
}

struct Sources<'a> {
    explainer: Explainer<'a>,
    steps: Option<&'a Steps>,
    diagnosis: &'a Diagnosis,
    groups: &'a Groups<'a>,
    ranking: Ranking,
}

/// The timeline with some number of exact events, which may prove too large.
struct Draft {
    compressed: Compressed,
    exact_count: usize,
    colours: BTreeSet<Colour>,
    remarks: Vec<String>,
}

fn joining_remark(groups: &[LaidGroup]) -> Option<String> {
    let tracks = || groups.iter().flat_map(|group| &group.tracks);
    tracks().find(|track| !track.joined.is_empty())?;
    let recorded = || tracks().filter(|track| track.kind.is_recorded());
    let exact: usize = recorded().flat_map(|track| &track.lanes).map(Vec::len).sum();
    let joined: u64 =
        recorded().flat_map(|track| &track.joined).flat_map(|own| &own.counts).map(|own| own.1).sum();
    Some(format!(
        "{} of {} are shown by themselves: the longest, and more around the first findings and the slowest and median \
         steps. The others are counted in the rows called \"joined\". To see those, make a report of a part with \
         `--filter-time`, or open the trace with `cutrace view`.",
        exact.separate_with_commas(),
        counted(exact as u64 + joined, "event")
    ))
}

fn remarks_on_time(timeline: &Timeline, diagnosis: &Diagnosis) -> impl Iterator<Item = String> {
    let zero = timeline.trace.zero_in_file.0;
    let is_cut = (timeline.start, timeline.end) != (timeline.trace.start, timeline.trace.duration);
    let remarks = [
        (zero != 0).then(|| {
            format!(
                "Times on this page count from the trace's start, which is at {:.9} s in the file. Add that for \
                 `--filter-time` and to compare with other commands, which use the file's times.",
                zero as f64 / 1e9
            )
        }),
        is_cut.then(|| {
            "Events that cross an edge of the chosen time have an arrowhead there, and keep their own times. Beyond the \
             edges there are only those, and the launches of the work inside."
                .into()
        }),
        timeline.filter.filter(|filter| filter.has_ranges()).map(|_| {
            "The timeline has all that happened from the first chosen range to the end of the last one's work.".into()
        }),
        diagnosis.critical_path.as_ref().filter(|path| path.chains.len() < path.count).map(|path| {
            format!("The critical path is drawn for {} of {}: the first, the median and the longest.", path.chains.len().separate_with_commas(), counted(path.count, "step"))
        }),
    ];
    remarks.into_iter().flatten()
}

impl Sources<'_> {
    fn draft(&self, most_exact: usize) -> Result<Draft> {
        let (timeline, most_groups) = (self.explainer.timeline, (most_exact / EVENTS_FOR_A_GROUP).max(2));
        let owners = self.groups.owners(most_groups);
        let mut sieve = Sieve::new(timeline, &self.ranking, &owners, most_exact);
        let Reader { stacks, queue_names, .. } = Reader::read(timeline, &mut sieve, self.ranking.earliest());
        derived::add_idle_time(&mut sieve, &self.explainer);
        derived::add_steps(&mut sieve, timeline, self.steps, most_groups);
        if let Some(path) = &self.diagnosis.critical_path {
            derived::add_critical_path(&mut sieve, timeline, path);
        }

        let (exact, exact_count) = sieve.finish();
        let Sieve { joined, tracks, labels, properties, .. } = sieve;
        let laid = layout::lay_out(
            (self.groups, &owners, &queue_names),
            &tracks.values,
            exact,
            joined.into_segments(),
        );
        let encoded = columns::encode(&laid, &labels.values, &stacks);
        let has_rest = laid.last().is_some_and(|group| group.owner == item::Owner::Rest);
        let rest = self.groups.remarks(most_groups).into_iter().filter(|_| has_rest);
        Ok(Draft {
            compressed: document::write(timeline, &laid, &encoded, &properties.values)?,
            exact_count,
            colours: encoded.labels.values.iter().map(|label| label.colour).collect(),
            remarks: joining_remark(&laid).into_iter().chain(rest).collect(),
        })
    }

    fn fitting_draft(&self, room: Room) -> Result<Draft> {
        let mut most_exact = room.events;
        loop {
            let draft = self.draft(most_exact)?;
            let Compressed { bytes, plain_bytes } = &draft.compressed;
            let fullness =
                (bytes.len() as f64 / room.bytes as f64).max(*plain_bytes as f64 / MOST_PLAIN_BYTES as f64);
            if fullness <= 1.0 || most_exact == 0 {
                return Ok(draft);
            }
            // What is joined takes room too, so this aims well below the limit.
            most_exact = (0.8 * draft.exact_count.max(most_exact / 100) as f64 / fullness) as usize;
        }
    }
}

impl<'a> TimelineSection<'a> {
    pub fn new(
        timeline: &'a Timeline<'a>,
        steps: Option<&Steps>,
        diagnosis: &Diagnosis,
        room: Room,
    ) -> Result<Self> {
        let (groups, ranking) = (Groups::new(timeline), Ranking::new(timeline, diagnosis));
        let sources = Sources {
            explainer: Explainer::new(timeline, steps),
            steps,
            diagnosis,
            groups: &groups,
            ranking,
        };
        let draft = sources.fitting_draft(room)?;
        Ok(Self {
            data: base64::prelude::BASE64_STANDARD.encode(draft.compressed.bytes),
            legend: draft.colours.into_iter().map(Colour::describe).collect(),
            remarks: draft.remarks.into_iter().chain(remarks_on_time(timeline, diagnosis)).collect(),
            groups,
        })
    }

    /// The address that shows a time, with the rows of those that took part in it.
    pub fn link(&self, start: i64, end: i64, site: Site) -> String {
        let ids: Vec<String> = self.groups.at(site).into_iter().map(item::Owner::id).collect();
        format!(
            "#at={start},{end}{}",
            if ids.is_empty() { String::new() } else { format!(";rows={}", ids.join(",")) }
        )
    }

    pub fn link_to_step(&self, step: &Step) -> String {
        self.link(step.start.0, step.end.0, Site::of_process(step.process, step.thread))
    }
}
