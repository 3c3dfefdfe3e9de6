//! `cutrace diff`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::filters::Filters;
use super::step_name::StepName;
use crate::terminal::terminal_width;
use cutrace_analysis::diff::{Diff, Subject};
use cutrace_analysis::memory::HOW_TO_RECORD;
use cutrace_analysis::timeline::most_works;
use cutrace_model::{Filter, Trace};
use cutrace_text::escaped_json;

/// The exit status when a gate fails. 1 is an error, and 2 a mistake in the command line.
const WORSE: u8 = 3;
pub const USUAL_ROWS: usize = 20;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "column")]
    Table,
    #[value(alias = "md")]
    Markdown,
    Json,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace from before: a .cutrace file, a file or a directory of torch.profiler, or a SQLite export
    a: PathBuf,

    /// The trace from after
    b: PathBuf,

    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Table)]
    format: Format,

    #[command(flatten)]
    gates: Gates,

    /// How many changes a table shows
    #[arg(long, value_name = "N", default_value_t = USUAL_ROWS)]
    rows: usize,

    #[command(flatten)]
    step: StepName,

    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
pub struct Gates {
    /// Exit with 3 if the step, a kernel, all kernels together, a copy or a range is slower by more than this, beyond the noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub fail_above: Option<f64>,

    /// Exit with 3 if a peak of memory is higher by more than this. Both runs need --cuda-memory-usage=true, or torch.profiler's profile_memory=True
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub fail_memory_above: Option<f64>,
}

/// One of the two runs.
pub struct Side<'a> {
    pub path: &'a Path,
    pub trace: &'a Trace,
    pub filter: Option<&'a Filter>,
    pub step: &'a StepName,
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_end_matches('%')
        .trim()
        .parse()
        .ok()
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a percentage, such as 5%")
}

pub fn compare<'a>(sides: [Side<'a>; 2], gates: &Gates) -> Result<Diff> {
    let read = |&Side { trace, filter, step, .. }: &Side<'a>| {
        anyhow::Ok(Subject::read(trace, filter, step.checked(trace)?, most_works(trace)))
    };
    let subjects = [read(&sides[0])?, read(&sides[1])?];
    let timelines = subjects.each_ref().map(|subject| &subject.timeline);
    let has_gate = gates.fail_above.or(gates.fail_memory_above).is_some();
    // A gate must not pass because the second run has recorded nothing.
    for (timeline, path) in timelines.iter().zip(sides.iter().map(|side| side.path)) {
        if timeline.gpu_tracks.is_empty()
            && timeline.thread_tracks.iter().all(|track| track.calls.is_empty() && track.ranges.is_empty())
        {
            bail!("{} has no events to compare; `cutrace info` says why", path.display());
        } else if has_gate && timeline.trace.is_from_cut_json() {
            bail!("{} is cut short, so the gate cannot judge it; copy it or record it again", path.display());
        } else if gates.fail_memory_above.is_some() && !timeline.memory.tell_the_peak(timeline.trace) {
            bail!(
                "{} does not tell how much memory it took, so the gate cannot judge it. {HOW_TO_RECORD}",
                path.display()
            );
        }
    }
    if has_gate && !timelines[0].gpu_tracks.is_empty() && timelines[1].gpu_tracks.is_empty() {
        bail!(
            "{} has no GPU work, unlike {}, so the gate cannot judge it; `cutrace info` says why",
            sides[1].path.display(),
            sides[0].path.display()
        );
    }
    let mut diff = Diff::of_subjects(subjects, gates.fail_above);
    if let Some(limit) = gates.fail_memory_above {
        diff.gate_memory(limit);
    }
    Ok(diff)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let [a, b] = [arguments.filters.open(&arguments.a)?, arguments.filters.open(&arguments.b)?];
    let sides = [(&arguments.a, &a), (&arguments.b, &b)].map(|(path, (trace, filter))| Side {
        path,
        trace,
        filter: filter.as_ref(),
        step: &arguments.step,
    });
    let diff = compare(sides, &arguments.gates)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match arguments.format {
        Format::Table => diff.write_table(arguments.rows, terminal_width(), &mut out),
        Format::Markdown => diff.write_markdown(arguments.rows, &mut out),
        Format::Json => writeln!(out, "{}", escaped_json(&diff)),
    }
    .and_then(|()| out.flush());
    // The verdict stands even if the reader has seen enough.
    if diff.failed {
        return Ok(WORSE.into());
    }
    written?;
    Ok(ExitCode::SUCCESS)
}
