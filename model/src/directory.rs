//! A directory of traces, such as one for each rank, as one run.

use std::io;
use std::path::{Path, PathBuf};

use cutrace_text::counted;

use crate::merged::{self, Manifest, Member};
use crate::parallel::{cores, map_in_parallel};
use crate::trace::Origin;
use crate::{OpenErrorKind, Trace, chrome};

/// The directory's files that are named as Chrome traces are, in the order of their names.
pub fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let is_trace = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.')
            && [".json", ".json.gz"].iter().any(|end| name.ends_with(end))
            && path.is_file()
    };
    let mut paths = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(is_trace);
    paths.sort();
    Ok(paths)
}

pub fn open(directory: &Path) -> Result<Trace, OpenErrorKind> {
    let (mut opened, mut flaws) = (Vec::new(), Vec::new());
    let paths = files_in(directory).map_err(OpenErrorKind::Unreadable)?;
    for (path, outcome) in
        paths.iter().zip(map_in_parallel(paths.len(), cores(), |at| chrome::open(&paths[at])))
    {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match outcome {
            Ok((metadata, store)) => opened.push((name, metadata, store)),
            // A job's directory often has its settings too.
            Err(OpenErrorKind::NoTraceEvents) if !name.ends_with(".gz") && !name.contains("trace") => {}
            Err(error) => flaws.push(format!("Left out: {name}, since {error}.")),
        }
    }
    opened.sort_by_key(|(_, metadata, _)| metadata.images.first().and_then(|image| image.rank));
    let ranks: Vec<u32> =
        opened.iter().filter_map(|(_, metadata, _)| metadata.images.first()?.rank).collect();
    let (count, all) = (
        ranks.chunk_by(PartialEq::eq).count(),
        opened.iter().map(|(.., store)| store.rank_count).max().unwrap_or(0),
    );
    if count > 1 && (count as u64) < all {
        flaws.push(format!("The directory has {count} of the job's {all} ranks. A wait that seems to be for one of them may be for one that is missing."));
    }
    if count < ranks.len() {
        flaws.push("Several files have the same rank, as from a schedule that repeats. Each counts as a process with its own steps.".into());
    }
    // torch.profiler writes its base time last, and it is the same for months. So a file that is cut short can borrow it.
    let base = opened.iter().find_map(|(.., store)| store.base_nanos).unwrap_or(0);
    let (mut starts, mut traces, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for (name, metadata, store) in opened {
        let start = Some(metadata.session.start_unix_nanos)
            .filter(|&start| start != 0)
            .unwrap_or(store.origin.saturating_add(base));
        let trace = Trace::new(metadata, Origin::Other(Box::new(store)));
        if traces
            .iter()
            .any(|other: &Trace| trace.start_time().is_some() && other.recordings() == trace.recordings())
        {
            flaws.push(format!("Left out: {name}, which holds the same recording as another file."));
            continue;
        }
        starts.push(start);
        traces.push(trace);
        names.push(name);
    }
    let first = *starts.iter().min().ok_or(OpenErrorKind::NoTracesInDirectory)?;
    let members = names
        .into_iter()
        .zip(starts)
        .map(|(name, start)| Member { name, shift_nanos: start.saturating_sub(first) });
    let is_one_host = traces
        .iter()
        .all(|trace| !trace.session.host.is_empty() && trace.session.host == traces[0].session.host);
    let clocks = if is_one_host {
        "share one host's clock."
    } else {
        "are on their machines' wall clocks. How far those differ is not known."
    };
    let how = format!("The directory's {} {clocks}", counted(traces.len(), "trace"));
    let has_time_of_day = traces.iter().any(|trace| trace.start_time().is_some());
    let manifest = Manifest::new(members.collect(), if has_time_of_day { first } else { 0 }, how);
    Ok(if traces.len() == 1 && flaws.is_empty() {
        traces.remove(0)
    } else {
        merged::join(manifest, traces, flaws)
    })
}
