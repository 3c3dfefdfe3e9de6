//! Chooses the trace's file, and never destroys another trace for a run that did not start.
//!
//! The file is locked while it is written. That makes readers wait for it, and keeps other collectors off it.

use std::ffi::OsString;
use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::store::EXTENSION;
use crate::text::{cause, printable};

pub struct Output {
    file: File,
    /// Where the bytes are now, as an absolute path.
    path: PathBuf,
    /// The name to tell the user.
    name: PathBuf,
    /// The name that was asked for, if it was not free.
    taken: Option<PathBuf>,
    /// The old trace that `commit` replaces, locked until then.
    replaces: Option<(PathBuf, File)>,
    is_committed: bool,
}

fn with_suffix(stem: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(stem);
    name.push(format!("{suffix}.{EXTENSION}"));
    name.into()
}

impl Output {
    pub fn claim(asked: Option<&Path>, overwrite: bool) -> Result<Self> {
        let asked = asked.unwrap_or(Path::new(""));
        if asked
            .metadata()
            .is_ok_and(|about| about.file_type().is_char_device() || about.file_type().is_fifo())
        {
            return Err(cannot_write(asked, &io::Error::other("a trace needs a regular file")));
        }
        let claimed =
            if matches!(asked.as_os_str().as_bytes(), [] | [.., b'/'] | [b'.'] | [.., b'/' | b'.', b'.']) {
                Self::first_free((1..).map(|number| with_suffix(&asked.join("report"), &number.to_string())))
            } else {
                let has_extension = asked.extension().is_some_and(|extension| extension == EXTENSION);
                Self::named(
                    &if has_extension { asked.with_extension("") } else { asked.to_owned() },
                    overwrite,
                )
            };
        claimed.map_err(|(name, error)| cannot_write(&name, &error))
    }

    fn named(stem: &Path, overwrite: bool) -> Result<Self, (PathBuf, io::Error)> {
        let name = with_suffix(stem, "");
        if overwrite && let Some(output) = Self::replacing(&name).map_err(|error| (name.clone(), error))? {
            return Ok(output);
        }
        let later = (2..).map(|number| with_suffix(stem, &format!("-{number}")));
        let mut output = Self::first_free([name.clone()].into_iter().chain(later))?;
        output.taken = (output.name != name).then_some(name);
        Ok(output)
    }

    fn first_free(names: impl Iterator<Item = PathBuf>) -> Result<Self, (PathBuf, io::Error)> {
        for name in names {
            match File::create_new(&name).and_then(|file| Self::new(file, &name, &name)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                claimed => return claimed.map_err(|error| (name, error)),
            }
        }
        unreachable!("the names never end")
    }

    /// `None` if there is nothing to replace, or if it is another collector's trace in progress.
    fn replacing(name: &Path) -> io::Result<Option<Self>> {
        let Ok(target) = name.canonicalize() else { return Ok(None) };
        if !target.is_file() {
            return Err(io::Error::other("it exists, and is not a regular file"));
        }
        let old = File::options().write(true).open(&target)?;
        // A collector writes the header only after it has the lock, so an empty file may be about to be locked.
        if old.metadata()?.len() == 0 {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        if matches!(old.try_lock(), Err(TryLockError::WouldBlock))
            || old.metadata()?.ino() != target.metadata()?.ino()
        {
            return Ok(None);
        }
        let (file, temporary) = tempfile::Builder::new()
            .suffix(&format!(".{EXTENSION}"))
            .permissions(Permissions::from_mode(old.metadata()?.mode() & 0o777))
            .tempfile_in(target.parent().unwrap_or(Path::new("/")))?
            .keep()?;
        let mut output = Self::new(file, &temporary, name)?;
        output.replaces = Some((target, old));
        Ok(Some(output))
    }

    fn new(file: File, path: &Path, name: &Path) -> io::Result<Self> {
        // Some network file systems have no locks. Readers there just don't wait.
        let _ = file.lock();
        let path = std::path::absolute(path)?;
        Ok(Self { file, path, name: name.to_owned(), taken: None, replaces: None, is_committed: false })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn shown(&self) -> String {
        printable(&self.name.to_string_lossy())
    }

    pub fn taken_name(&self) -> Option<String> {
        self.taken.as_ref().map(|name| printable(&name.to_string_lossy()))
    }

    pub fn cannot_write(&self, error: &io::Error) -> anyhow::Error {
        cannot_write(&self.name, error)
    }

    /// The program has started, so the trace stays. If it cannot take the old one's place, it keeps its own.
    pub fn commit(&mut self) -> io::Result<()> {
        self.is_committed = true;
        if let Some((target, _lock)) = self.replaces.take() {
            std::fs::rename(&self.path, &target).inspect_err(|_| self.name = self.path.clone())?;
            self.path = target;
        }
        Ok(())
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|about| about.nlink() == 0)
    }

    /// `make clean` or `git clean` in the program removes only the name. Returns a line for the user.
    pub fn restore_if_deleted(&mut self) -> Result<&'static str> {
        if !self.is_deleted() {
            return Ok("");
        }
        let elsewhere = std::env::temp_dir().join(self.path.file_name().unwrap_or_default());
        let mut copy =
            Self::claim(Some(&self.path), false).or_else(|_| Self::claim(Some(&elsewhere), false))?;
        self.file
            .rewind()
            .and_then(|()| io::copy(&mut self.file, &mut copy.file))
            .map_err(|error| copy.cannot_write(&error))?;
        copy.is_committed = true;
        *self = copy;
        Ok("cutrace: the trace was deleted while it was recorded, and has been written again\n")
    }

    pub fn release(&self) {
        let _ = self.file.unlock();
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.is_committed {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn cannot_write(name: &Path, error: &io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => "create its directory, or choose another place with -o",
        _ => "choose another place with -o",
    };
    anyhow!("cannot write {}: {}; {remedy}", name.display(), cause(error))
}
