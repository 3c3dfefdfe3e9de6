//! `cutrace report`: one page that needs nothing else. Its template, styles and scripts are in `page/`.

mod bars;
mod flame;
mod memory;
mod roofline;
mod sheet;
mod steps;
mod tables;
mod text;
mod timeline;

use anyhow::Result;
use askama::Template;
use thousands::Separable;

use self::bars::{GpuBar, Part, RankBar};
use self::flame::Flame;
use self::memory::MemoryChart;
use self::roofline::Roofline;
use self::sheet::{FIRST_ROWS, MOST_BYTES, Sheet, fair_share};
use self::steps::StepChart;
pub use self::tables::{Tables, tables, tables_for};
use self::text::{clipped, prose, time};
pub(crate) use self::timeline::{Room, TimelineSection};
use cutrace_analysis::call_tree::CallTree;
use cutrace_analysis::diagnosis::{Diagnosis, Finding, StepSplit};
use cutrace_analysis::diff::Diff;
use cutrace_analysis::flops::FlopSums;
use cutrace_analysis::steps::Steps;
use cutrace_analysis::timeline::Timeline;
use cutrace_model::{Diagnostic, Severity};
use cutrace_text::{counted, duration};

/// What the tables may take beside the largest timeline. They also get all the room that is left.
const TABLES_RESERVE: usize = 1_500_000;
const MOST_FINDINGS: usize = 20;

pub struct Comparison {
    pub names: [String; 2],
    pub diff: Diff,
}

/// How much the page shows besides its timeline. It is halved until the page is small enough.
#[derive(Clone, Copy)]
struct Detail {
    rows: usize,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    name: &'a str,
    facts: Vec<(&'static str, String)>,
    comparison: Option<(&'a Comparison, &'a Sheet)>,
    diagnosis: &'a Diagnosis,
    findings: &'a [Finding],
    gpus: Vec<GpuBar>,
    timeline: &'a TimelineSection<'a>,
    steps: Option<&'a StepChart>,
    roofline: Option<&'a Roofline>,
    memory: Option<&'a MemoryChart>,
    flame: Option<Flame>,
    gpu_flames: Vec<Flame>,
    ranks: Option<&'a Sheet>,
    rank_bars: &'a [RankBar],
    path: Option<&'a Sheet>,
    collectives: Option<&'a Sheet>,
    sheets: &'a [&'a Sheet],
    /// The most that the rows of one sheet may take.
    sheet_bytes: usize,
    log: Vec<&'a Diagnostic>,
    log_count: usize,
    detail: Detail,
}

impl Page<'_> {
    const MOST_STUTTERS: usize = 10;
    const STYLES: &'static str = concat!(
        include_str!("page/report.css"),
        include_str!("page/charts.css"),
        include_str!("page/tables.css"),
        include_str!("page/memory.css"),
        include_str!("page/timeline.css"),
        include_str!("page/print.css")
    );
    /// The timeline has a script of its own.
    const SCRIPTS: [&'static str; 7] = [
        include_str!("page/flame.js"),
        include_str!("page/tables.js"),
        include_str!("page/links.js"),
        include_str!("page/arrows.js"),
        include_str!("page/readout.js"),
        include_str!("page/memory.js"),
        include_str!("page/print.js"),
    ];

    fn gpu_legend(&self) -> Vec<(String, &'static str)> {
        bars::legend(self.gpus.iter().flat_map(|gpu| &gpu.parts))
    }

    fn rank_legend(&self) -> Vec<(String, &'static str)> {
        bars::legend(self.rank_bars.iter().flat_map(|rank| &rank.parts))
    }

    /// The pieces of a text, each with whether it was between backquotes.
    fn spans(&self, text: &str) -> Vec<(String, bool)> {
        let text = prose(text);
        // A name that holds a backquote itself would be shown wrongly.
        if text.matches('`').count() % 2 == 1 {
            return vec![(text, false)];
        }
        text.split('`').enumerate().map(|(at, piece)| (piece.into(), at % 2 == 1)).collect()
    }
}

fn facts(timeline: &Timeline) -> Vec<(&'static str, String)> {
    let (trace, hosts) = (timeline.trace, timeline.trace.hosts());
    let is_whole = (timeline.start, timeline.end) == (trace.start, trace.duration);
    let gpus = timeline.gpu_tracks.keys().next().map(|&first| {
        let name = trace.gpus.get(first).shown_name();
        let are_alike = timeline.gpu_tracks.keys().all(|&gpu| trace.gpus.get(gpu).shown_name() == name);
        if are_alike {
            format!("{} × {name}", timeline.gpu_tracks.len())
        } else {
            counted(timeline.gpu_tracks.len(), "GPU")
        }
    });
    let facts = [
        ("Duration", Some(time(trace.duration.since(trace.start)))),
        (
            "Shown",
            (!is_whole).then(|| format!("{} to {}", duration(timeline.start.0), duration(timeline.end.0))),
        ),
        (
            "Times count from",
            (trace.zero_in_file.0 != 0).then(|| format!("{} in the file", duration(trace.zero_in_file.0))),
        ),
        ("GPUs", gpus),
        (
            "Processes",
            Some(
                trace
                    .processes()
                    .keys()
                    .filter(|&&process| timeline.has_process(process))
                    .count()
                    .to_string(),
            ),
        ),
        (
            "Host",
            if hosts.len() > 1 {
                Some(counted(hosts.len(), "host"))
            } else {
                hosts.first().map(|&host| host.into())
            },
        ),
        ("Recorded", trace.start_time().map(|start| start.strftime("%F %T UTC").to_string())),
        ("Exported by", trace.exported_by.clone()),
        (
            "Command",
            trace
                .images
                .iter()
                .find(|image| timeline.has_process(image.process))
                .map(|image| shell_words::join(&image.command)),
        ),
    ];
    facts
        .into_iter()
        .filter_map(|(label, value)| Some((label, clipped(&value.filter(|value| !value.is_empty())?, 200))))
        .collect()
}

/// What the user must be told, if the timeline is not all that was asked for.
pub fn shortening(timeline: &Timeline) -> Option<String> {
    timeline.is_shortened.then(|| {
        format!(
            "There are too many events to hold, so all but the tables of kernels, copies, ranges and calls ends at {}{}. `--filter-time` chooses another part, and `cutrace analyze` reads it all.",
            duration(timeline.end.0),
            match timeline.trace.zero_in_file.0 {
                0 => String::new(),
                zero => format!(" ({} in the file)", duration(timeline.end.0.saturating_add(zero))),
            }
        )
    })
}

pub fn page(
    name: &str,
    filters: Option<&str>,
    timeline: &Timeline,
    tables: &Tables,
    comparison: Option<&Comparison>,
) -> Result<String> {
    let steps = Steps::find(timeline);
    let mut diagnosis = Diagnosis::of(timeline, steps.as_ref(), &[]);
    let filtered = filters.map(|options| format!("This is only a part of the trace, chosen by `{options}`."));
    diagnosis.warnings.splice(..0, filtered.into_iter().chain(shortening(timeline)));
    let has_ranges =
        timeline.thread_tracks.iter().any(|track| track.launches > 0 && !track.ranges.is_empty());
    let tree = has_ranges.then(|| CallTree::with_whole_kernel_names(timeline, steps.as_ref()));
    let mut flops = FlopSums::default();
    flops.add(timeline);
    let (code, roofline) =
        (tables::of_code(timeline, steps.as_ref(), &flops), Roofline::of(timeline, &flops));
    let chart = steps.as_ref().map(|steps| StepChart::new(timeline, steps));
    let memory = MemoryChart::of(timeline, &diagnosis);
    let mut log: Vec<&Diagnostic> = timeline.trace.diagnostics.iter().collect();
    log.sort_by_key(|entry| (std::cmp::Reverse(entry.severity), entry.time));
    let changes = comparison.map(|comparison| tables::of_changes(&comparison.diff));
    let ranks = (!diagnosis.ranks.is_empty()).then(|| tables::of_ranks(&diagnosis.ranks));
    let splits = steps.as_ref().map(|steps| StepSplit::all(timeline, steps, &diagnosis.ranks));
    let rank_bars = RankBar::all(&splits.unwrap_or_default());
    let path = diagnosis.critical_path.as_ref().map(tables::of_path);
    let collectives =
        (!diagnosis.collectives.kinds.is_empty()).then(|| tables::of_collectives(&diagnosis.collectives));
    let sheets = tables.with(&code);
    let all_sheets: Vec<&Sheet> =
        [&changes, &ranks, &path, &collectives].into_iter().flatten().chain(sheets.clone()).collect();
    let mut room = TABLES_RESERVE;
    let section = TimelineSection::new(timeline, steps.as_ref(), &diagnosis, Room::default())?;
    let mut detail = Detail { rows: 256 };
    loop {
        let mut page = Page {
            name,
            facts: facts(timeline),
            comparison: comparison.zip(changes.as_ref()),
            diagnosis: &diagnosis,
            findings: &diagnosis.findings[..diagnosis.findings.len().min(MOST_FINDINGS)],
            gpus: diagnosis.gpus.iter().take(detail.rows).map(GpuBar::new).collect(),
            timeline: &section,
            steps: chart.as_ref(),
            roofline: roofline.as_ref(),
            memory: memory.as_ref(),
            flame: Flame::of_samples(timeline, detail.rows),
            gpu_flames: tree.as_ref().map(|tree| Flame::of_gpus(tree, detail.rows)).unwrap_or_default(),
            ranks: ranks.as_ref(),
            rank_bars: &rank_bars,
            path: path.as_ref(),
            collectives: collectives.as_ref(),
            sheets: &sheets,
            sheet_bytes: fair_share(&all_sheets, room),
            log: log.iter().copied().take(detail.rows).collect(),
            log_count: log.len(),
            detail,
        };
        let text = page.render()?;
        if text.len() <= MOST_BYTES || detail.rows == 1 {
            if page.sheet_bytes == usize::MAX {
                return Ok(text);
            }
            let taken: usize = all_sheets.iter().map(|sheet| sheet.json(page.sheet_bytes).len()).sum();
            // A count of rows in a remark can get a few digits longer.
            let spare = MOST_BYTES.saturating_sub(text.len() + 1000);
            drop(text);
            page.sheet_bytes = fair_share(&all_sheets, taken + spare);
            return Ok(page.render()?);
        }
        room -= room / 4;
        detail = Detail { rows: detail.rows / 2 };
    }
}
