//! Keeps the databases of the traces that were queried, so that the next query need not read its trace.
//!
//! An entry is a directory that gets its name when it is whole, and is never changed after that.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::ops::DerefMut;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};

use crate::files;
use crate::filters::Filters;
use crate::step_name::StepName;
use crate::traces::Fingerprint;
use cutrace_export::query::{self, Answer, Database, Parameters, QueryError};
use cutrace_model::{Trace, is_being_recorded, locate};
use cutrace_text::cause;

/// The entry that was used last stays, whatever its size.
const MOST_BYTES: u64 = 10_000_000_000;
const LONGEST_UNUSED: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    Cache,
    Nothing,
}

pub struct Stored {
    database: Database,
    /// What the trace lacks.
    pub warnings: Vec<String>,
    entry: Option<PathBuf>,
}

impl Stored {
    /// An entry that turns out to be damaged is removed.
    pub fn run(
        &self,
        sql: &str,
        parameters: &Parameters,
        visit: impl FnMut(Answer) -> Result<()>,
    ) -> Result<()> {
        self.database.run(sql, parameters, visit).inspect_err(|error| {
            if let (Some(QueryError::Damaged(_)), Some(entry)) = (error.downcast_ref(), &self.entry) {
                let _ = fs::remove_dir_all(entry);
            }
        })
    }
}

/// The databases of a trace. `open_trace` is called only if they must be written.
pub fn open<T: DerefMut<Target = Trace>>(
    path: &Path,
    filters: &Filters,
    step: &StepName,
    keeping: Keeping,
    open_trace: impl FnOnce() -> Result<T>,
) -> Result<Stored> {
    let mut warnings = Vec::new();
    let cache = (keeping == Keeping::Cache && !is_being_recorded(&locate(path))).then(directory).and_then(|made| {
        let explain = |error| format!("The next query will read the trace again, since there is no cache: {}. Set XDG_CACHE_HOME to a directory that you can write.", cause(&error));
        made.map_err(|error| warnings.push(explain(error))).ok()
    });
    // Another build may read the same trace in another way.
    let identity =
        format!("{:?}", (Fingerprint::of(path), Fingerprint::of(&std::env::current_exe()?), filters, step));
    let entry = cache
        .as_ref()
        .map(|cache| cache.join(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(identity.as_bytes()))));
    let finish = |database: Database| {
        let warnings = [database.warnings()?, warnings.clone()].concat();
        Ok::<_, QueryError>(Stored { database, warnings, entry: entry.clone() })
    };
    if let Some(entry) = &entry {
        if let Ok(stored) = Database::open(entry).and_then(finish) {
            let _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
            return Ok(stored);
        }
        // If it is there at all, it is damaged.
        let _ = fs::remove_dir_all(entry);
    }
    let mut trace = open_trace()?;
    let (filter, step_name) = (filters.of(&trace)?, step.checked(&trace)?);
    let parent = cache.clone().unwrap_or_else(std::env::temp_dir);
    let no_room = |problem: String| {
        let variable = if cache.is_some() { "XDG_CACHE_HOME" } else { "TMPDIR" };
        anyhow!(
            "cannot write the trace's tables in {}: {problem}; set {variable} to a directory with room, or choose a part with --filter-time",
            parent.display()
        )
    };
    let partial =
        files::make_partial(|builder| builder.permissions(Permissions::from_mode(0o700)).tempdir_in(&parent))
            .map_err(|error| no_room(cause(&error)))?;
    query::store(&mut trace, filter, step_name.as_deref(), partial.path())
        .map_err(|error| no_room(error.to_string()))?;
    // It stays readable once it is open, whether it is then renamed or removed.
    let stored = Database::open(partial.path()).and_then(finish)?;
    if let Some(entry) = &entry
        && files::sync_directory(partial.path()).and_then(|()| fs::rename(partial.path(), entry)).is_ok()
    {
        let _ = evict(&parent, entry, MOST_BYTES, SystemTime::now());
    }
    Ok(stored)
}

/// It is private, since it holds all that its traces do.
fn directory() -> io::Result<PathBuf> {
    let home = files::cache_home().ok_or_else(|| io::Error::other("there is no home directory"))?;
    let directory = home.join("cutrace/queries");
    DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    rustix::fs::access(&directory, rustix::fs::Access::WRITE_OK)?;
    Ok(directory)
}

/// Removes the entries that are too old, and then those that were used longest ago, until the rest fit.
fn evict(cache: &Path, newest: &Path, most_bytes: u64, now: SystemTime) -> io::Result<()> {
    /// One that is still being written changes more often than this.
    const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);
    let describe = |path: PathBuf| -> io::Result<(bool, Duration, u64, PathBuf)> {
        let sizes = path.read_dir()?.map(|file| Ok(file?.metadata()?.len()));
        let age = now.duration_since(path.metadata()?.modified()?).unwrap_or_default();
        Ok((path != newest, age, sizes.sum::<io::Result<u64>>()?, path))
    };
    let mut entries: Vec<_> =
        cache.read_dir()?.filter_map(|entry| describe(entry.ok()?.path()).ok()).collect();
    entries.sort();
    let mut kept = 0;
    for (can_go, age, bytes, path) in entries {
        let is_unwanted = if files::is_partial(&path) {
            age > ABANDONED_AFTER
        } else {
            kept += bytes;
            can_go && (age > LONGEST_UNUSED || kept > most_bytes)
        };
        if is_unwanted {
            fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left of entries that have these names, ages in hours and sizes. The first is the new one.
    fn kept(entries: &[(&str, u64, usize)]) -> Vec<String> {
        let (cache, now) = (tempfile::tempdir().unwrap(), SystemTime::now());
        for &(name, hours, bytes) in entries {
            let entry = cache.path().join(name);
            fs::create_dir(&entry).unwrap();
            fs::write(entry.join("events"), vec![0; bytes]).unwrap();
            File::open(entry).unwrap().set_modified(now - Duration::from_secs(hours * 3600)).unwrap();
        }
        evict(cache.path(), &cache.path().join(entries[0].0), 100, now).unwrap();
        entries
            .iter()
            .filter(|entry| cache.path().join(entry.0).exists())
            .map(|entry| entry.0.into())
            .collect()
    }

    #[test]
    fn the_entries_that_were_used_longest_ago_go_until_the_rest_fit() {
        assert_eq!(kept(&[("new", 3, 40), ("old", 5, 40), ("recent", 1, 40)]), ["new", "recent"]);
        assert_eq!(kept(&[("huge", 0, 500), ("small", 1, 1)]), ["huge"]);
    }

    #[test]
    fn an_entry_goes_after_a_week_and_one_that_was_left_half_written_after_a_day() {
        let entries = [
            ("new", 0, 1),
            ("six days", 144, 1),
            ("eight days", 192, 1),
            ("cutrace-partial-a", 1, 500),
            ("cutrace-partial-b", 25, 1),
        ];
        assert_eq!(kept(&entries), ["new", "six days", "cutrace-partial-a"]);
    }
}
