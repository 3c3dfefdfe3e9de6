//! `cutrace merge`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};

use super::files::{self, Overwrite};
use super::messages::{Misuse, say, say_all};
use super::options::values;
use cutrace_analysis::alignment::{self, Method, TraceClock};

use crate::progress::Progress;
use cutrace_format::EXTENSION;
use cutrace_model::{locate, members_of};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write
    #[arg(short, long, value_name = "OUT", default_value = "merged.cutrace")]
    output: PathBuf,

    #[command(flatten)]
    overwrite: Overwrite,

    /// How to put the traces on one clock
    #[arg(long, value_enum, default_value_t = Method::WallClock)]
    align: Method,

    /// Move the trace of this host, or this file, later by a time such as 1.5ms, or earlier by -1.5ms
    #[arg(long, value_name = "HOST=TIME", value_parser = offset)]
    offset: Vec<(String, i64)>,

    /// .cutrace files, files and directories of torch.profiler, and SQLite exports
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn offset(text: &str) -> Result<(String, i64), &'static str> {
    const HOW: &str = "give a host or a file, and a time with its unit, such as node2=-1.5ms";
    let (name, time) =
        text.rsplit_once('=').filter(|(_, time)| time.trim().ends_with(char::is_alphabetic)).ok_or(HOW)?;
    let nanos = values::time(time.trim().trim_start_matches(['-', '+']))
        .ok()
        .and_then(|time| i64::try_from(time.as_nanos()).ok())
        .ok_or(HOW)?;
    Ok((name.trim().into(), if time.trim().starts_with('-') { -nanos } else { nanos }))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.align == Method::Collectives && !arguments.offset.is_empty() {
        bail!(Misuse(anyhow!("`--align collectives` would undo --offset; give one of them")));
    }
    files::check_is_a_name(&arguments.output)?;
    let output = match arguments.output.extension() {
        _ if arguments.output.is_dir() => arguments.output.join("merged.cutrace"),
        None => arguments.output.with_extension(EXTENSION),
        Some(_) => arguments.output.clone(),
    };
    let paths: Vec<PathBuf> = arguments.files.iter().flat_map(|path| members_of(path)).collect();
    paths.iter().try_for_each(|path| files::check_apart(path, &output))?;
    files::check_free(&output, arguments.overwrite.is_forced, Overwrite::OPTION)?;
    let (mut all, mut progress) = (Vec::<TraceClock>::new(), Progress::new("Reading", paths.len() as u64));
    let mut caveats = Vec::new();
    for (done, path) in (1..).zip(&paths) {
        let trace = crate::traces::open_trace(path)?;
        let clocked = TraceClock::of(path.display().to_string(), &trace)?;
        if let Some(twin) = all.iter().find(|other| other.shares_a_recording_with(&clocked)) {
            bail!(
                "{} and {} hold the same recording, which would count twice; leave one out",
                twin.name,
                clocked.name
            );
        }
        caveats.extend(trace.caveats().iter().map(|caveat| format!("In {}: {caveat}", clocked.name)));
        all.push(clocked);
        progress.reach(done);
    }
    drop(progress);
    for (name, nanos) in &arguments.offset {
        let file = locate(name.as_ref()).canonicalize().ok();
        let is_named = |trace: &TraceClock| {
            trace.hosts.contains(name) || file.is_some() && std::fs::canonicalize(&trace.name).ok() == file
        };
        if !all.iter().any(is_named) {
            bail!(Misuse(anyhow!(
                "--offset names `{name}`, which is none of the files or their hosts; `cutrace info` shows a trace's host"
            )));
        }
        for trace in all.iter_mut().filter(|trace| is_named(trace)) {
            trace.offset = trace.offset.saturating_add(*nanos);
        }
    }
    let manifest = alignment::align(all, arguments.align)?;
    files::write_text(&output, arguments.overwrite.is_forced, Overwrite::OPTION, |out| {
        manifest.write_with(&paths, &crate::progress::bars(), out)
    })?;
    say_all(&caveats);
    say(&manifest.alignment);
    say(&format!("wrote {}", output.display()));
    Ok(())
}
