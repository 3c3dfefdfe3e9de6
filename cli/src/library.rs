//! Gives the embedded libtrace.so a path that the loader can use.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rustix::fs::{MemfdFlags, StatVfsMountFlags};

use cutrace_text::cause;

const FILE_NAME: &str = "libtrace.so";

pub fn print_path(library: &[u8]) -> Result<()> {
    Ok(io::stdout().write_all(&[locate(library)?.as_os_str().as_bytes(), b"\n"].concat())?)
}

/// The library's path, for a launcher. Where no file can be both written and loaded, the library is held in memory
/// for as long as this process lives.
pub fn locate_or_hold(library: &[u8]) -> Result<PathBuf> {
    let hold = || -> io::Result<PathBuf> {
        let mut file = fs::File::from(rustix::fs::memfd_create(FILE_NAME, MemfdFlags::CLOEXEC)?);
        file.write_all(library)?;
        // The pid is the one that this /proc knows us by.
        Ok(fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.into_raw_fd())))
    };
    locate(library).or_else(|error| hold().map_err(|_| error))
}

/// The library's path: an identical copy beside the binary or in ../lib if there is one, else one that is unpacked.
fn locate(library: &[u8]) -> Result<PathBuf> {
    let binary = std::env::current_exe()?;
    let installed = binary.ancestors().nth(2).map(|prefix| prefix.join("lib").join(FILE_NAME));
    let mut copies = [binary.with_file_name(FILE_NAME)].into_iter().chain(installed);
    // From there, the library looks for its collector by this name.
    let has_usual_name = binary.ends_with("cutrace");
    if let Some(copy) = copies.find(|copy| has_usual_name && can_be_preloaded(copy) && holds(copy, library)) {
        return Ok(copy);
    }
    // Each binary has its own directory, because the library finds its collector by a link in it.
    let mut hasher = DefaultHasher::new();
    (library, &binary).hash(&mut hasher);
    let build = format!("{:016x}", hasher.finish());

    let shared = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into(), binary.with_file_name("")]
        .map(|tmp| tmp.join(format!("cutrace-{}", rustix::process::geteuid().as_raw())));
    let mut failures = Vec::new();
    for parent in crate::files::cache_home()
        .map(|cache| cache.join("cutrace"))
        .into_iter()
        .chain(shared)
        .filter(|parent| parent.is_absolute())
    {
        match unpack(&parent, &build, library, &binary) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {}", parent.display(), cause(&error))),
        }
    }
    Err(anyhow!(
        "cannot unpack {FILE_NAME} ({}); set XDG_CACHE_HOME to a writable directory that is not mounted noexec, or use `cutrace profile`, which needs none",
        failures.join(", ")
    ))
}

/// LD_PRELOAD splits at spaces and colons, and has no quoting.
fn can_be_preloaded(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b": ".contains(byte))
}

fn holds(path: &Path, library: &[u8]) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == library)
}

fn unpack(parent: &Path, build: &str, library: &[u8], binary: &Path) -> io::Result<PathBuf> {
    let refuse = |why: &str| Err(io::Error::other(why));
    if !can_be_preloaded(parent) {
        return refuse("LD_PRELOAD cannot hold a space or a colon");
    }
    let make = |directory: &Path| DirBuilder::new().recursive(true).mode(0o755).create(directory);
    make(parent)?;
    let about = fs::symlink_metadata(parent)?;
    if about.uid() != rustix::process::geteuid().as_raw() || fs::metadata(parent)?.mode() & 0o022 != 0 {
        return refuse("another user could change it");
    }
    if rustix::fs::statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return refuse("it is mounted noexec");
    }
    let directory = parent.join(build);
    make(&directory)?;
    match std::os::unix::fs::symlink(binary, directory.join("cutrace")) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let path = directory.join(FILE_NAME);
    if !holds(&path, library) {
        let mut file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(&directory)?;
        file.write_all(library)?;
        file.persist(&path)?;
    }
    Ok(path)
}
