//! The file that `cutrace merge` writes: a tar archive of a manifest, and then each trace exactly as it was.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use cutrace_format::block::FILE_MAGIC;
use memmap2::{Mmap, MmapOptions};
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Entry, Header};
use tempfile::TempPath;

use crate::{Activity, OpenErrorKind, Progress, chrome, import};

const MANIFEST: &str = "cutrace-merged.json";
/// A tar archive starts with the name of its first entry.
pub const MAGIC: &[u8] = MANIFEST.as_bytes();
const VERSION: u32 = 1;

/// What a merged trace says about its members.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// The traces, in the order of the file.
    pub members: Vec<Member>,
    /// The time of day at the merged trace's time 0.
    pub start_unix_nanos: i64,
    /// How the clocks were matched, and how well, in words.
    pub alignment: String,
}

/// One of the traces in a merged one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// The file, as the user named it.
    pub name: String,
    /// Added to each of its times.
    pub shift_nanos: i64,
}

impl Manifest {
    /// A manifest in the current version of the format.
    pub fn new(members: Vec<Member>, start_unix_nanos: i64, alignment: String) -> Self {
        Self { version: VERSION, members, start_unix_nanos, alignment }
    }

    /// Writes the merged trace. `paths` are the members' files, in their order.
    pub fn write_with(&self, paths: &[PathBuf], progress: &Progress, out: &mut dyn Write) -> io::Result<()> {
        let (mut archive, mut progress) =
            (Builder::new(out), progress.begin(Activity::Writing, paths.len() as u64));
        let mut append = |name: &str, len: u64, bytes: &mut dyn io::Read| {
            let mut header = Header::new_gnu();
            header.set_mode(0o644);
            header.set_size(len);
            archive.append_data(&mut header, name, io::Read::take(bytes, len))
        };
        let json = serde_json::to_vec_pretty(self)?;
        append(MANIFEST, json.len() as u64, &mut &json[..])?;
        for (number, path) in (0..).zip(paths) {
            let (mut file, mut start) = (File::open(path)?, [0; import::MAGIC.len()]);
            let is_export = file.read_exact_at(&mut start, 0).is_ok() && start == import::MAGIC;
            let extension = if is_export {
                "sqlite"
            } else if chrome::is_json(path) {
                "json"
            } else {
                cutrace_format::EXTENSION
            };
            append(&format!("{number}.{extension}"), file.metadata()?.len(), &mut file)?;
            progress(number + 1);
        }
        archive.finish()
    }
}

/// A member's bytes.
pub enum Unpacked {
    Recorded(Mmap),
    /// SQLite reads only a whole file. It keeps the file open, so this copy's name can go once it has been opened.
    Copied(TempPath),
}

/// Visits each member that the file still has.
pub fn read(file: &File, mut visit: impl FnMut(&Member, Unpacked)) -> Result<Manifest, OpenErrorKind> {
    let mut archive = Archive::new(file);
    let mut entries = archive.entries_with_seek().map_err(OpenErrorKind::Unreadable)?.map_while(Result::ok);
    let json: serde_json::Value =
        entries.next().and_then(|entry| serde_json::from_reader(entry).ok()).unwrap_or_default();
    if let Some(found) = json["version"].as_u64().filter(|&version| version > VERSION.into()) {
        return Err(OpenErrorKind::NewerMergedFormat { found, supported: VERSION });
    }
    let manifest: Manifest = serde_json::from_value(json).map_err(|_| OpenErrorKind::DamagedManifest)?;
    for (member, entry) in manifest.members.iter().zip(entries) {
        let cannot_unpack = |error| OpenErrorKind::CannotUnpack { member: member.name.clone(), error };
        visit(member, unpack(file, entry).map_err(cannot_unpack)?);
    }
    Ok(manifest)
}

fn unpack(archive: &File, mut entry: Entry<&File>) -> io::Result<Unpacked> {
    let start = entry.raw_file_position();
    let len = entry.size().min(archive.metadata()?.len().saturating_sub(start));
    // SAFETY: a merged trace is never changed. It is replaced whole.
    let bytes = unsafe { MmapOptions::new().offset(start).len(len as usize).map(archive) }?;
    if bytes.starts_with(&FILE_MAGIC) {
        return Ok(Unpacked::Recorded(bytes));
    }
    let mut copy = tempfile::NamedTempFile::new()?;
    io::copy(&mut entry, &mut copy)?;
    // Closing our descriptor leaves one for SQLite.
    Ok(Unpacked::Copied(copy.into_temp_path()))
}
