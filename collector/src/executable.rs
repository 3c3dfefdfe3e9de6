//! What keeps libtrace.so out of a program, as far as its file shows.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, FileKind, Object, ObjectSymbol};
use rustix::process::{getegid, geteuid};

/// The kernel follows no more scripts than this.
const MOST_INTERPRETERS: usize = 4;
/// The architecture of this build.
const OURS: Architecture =
    if cfg!(target_arch = "x86_64") { Architecture::X86_64 } else { Architecture::Aarch64 };

const MUSL: &str = "uses musl, and libtrace.so needs glibc. Use a glibc build.";

pub struct Obstacle {
    /// Such as "it is statically linked. Use a dynamically linked build."
    pub text: String,
    /// Its loader would fail, or complain, if it were given our library.
    pub rejects_preload: bool,
}

/// `program` is a path, or a name to look for on PATH.
pub fn find_obstacle(program: &Path) -> Option<Obstacle> {
    let (mut path, mut subject, mut is_behind_env) = (which::which(program).ok()?, "it".to_owned(), false);
    for _ in 0..=MOST_INTERPRETERS {
        let file = File::open(&path).ok().filter(|_| path.is_file());
        // SAFETY: a program that is cut short while we look at it could not have run either.
        let bytes = file.and_then(|file| unsafe { Mmap::map(&file) }.ok());
        let Some(line) = bytes.as_deref().and_then(|bytes| bytes.strip_prefix(b"#!")) else {
            let is_musls_loader = path.to_string_lossy().contains("/ld-musl-").then(|| (MUSL.into(), true));
            let (problem, rejects_preload) = is_musls_loader
                .or_else(|| bytes.as_deref().and_then(of_format))
                .or_else(|| of_privileges(&path))?;
            // `env` takes the library, which then keeps itself out of what `env` runs.
            return Some(Obstacle {
                text: format!("{subject} {problem}"),
                rejects_preload: rejects_preload && !is_behind_env,
            });
        };
        let (interpreter, through_env) = interpreter(line)?;
        (path, is_behind_env) = (interpreter, is_behind_env || through_env);
        subject = format!("its interpreter {}", path.display());
    }
    None
}

/// The same for the program that a thread is running. It reads such as "it is statically linked. ...".
pub(crate) fn obstacle_in_running(tid: u32) -> Option<String> {
    // SAFETY: the kernel lets nobody write to a program that is running.
    let bytes = unsafe { Mmap::map(&File::open(format!("/proc/{tid}/exe")).ok()?) }.ok()?;
    Some(format!("it {}", of_format(&bytes)?.0))
}

/// From what follows a script's `#!`. Also returns whether it is `env` that runs it.
pub fn interpreter(rest: &[u8]) -> Option<(PathBuf, bool)> {
    let line = rest.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let first = PathBuf::from(OsStr::from_bytes(words.next()?));
    if !first.ends_with("env") {
        return Some((first, false));
    }
    let name = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?;
    Some((which::which(OsStr::from_bytes(name)).ok()?, true))
}

fn of_format(bytes: &[u8]) -> Option<(String, bool)> {
    if FileKind::parse(bytes) == Ok(FileKind::Elf32) {
        return Some(("is a 32-bit program. Use a 64-bit build.".into(), true));
    }
    let elf = ElfFile64::<Endianness>::parse(bytes).ok()?;
    if elf.architecture() != OURS {
        return Some((
            format!(
                "is built for {:?}, and this cutrace for {OURS:?}. Run that machine's cutrace on it.",
                elf.architecture()
            ),
            true,
        ));
    }
    match elf.elf_program_headers().iter().find_map(|header| header.interpreter(elf.endian(), bytes).ok()?) {
        // glibc's loader is such a file too, and does take a preload.
        None if elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("_rtld_global")) => None,
        None => Some(("is statically linked. Use a dynamically linked build.".into(), false)),
        Some(loader) if String::from_utf8_lossy(loader).contains("ld-musl") => Some((MUSL.into(), true)),
        Some(_) => None,
    }
}

fn of_privileges(path: &Path) -> Option<(String, bool)> {
    let about = path.metadata().ok()?;
    let how = if about.mode() & libc::S_ISUID != 0 && about.uid() != geteuid().as_raw() {
        "is setuid"
    } else if about.mode() & libc::S_ISGID != 0 && about.gid() != getegid().as_raw() {
        "is setgid"
    } else if !geteuid().is_root()
        && rustix::fs::getxattr(path, "security.capability", &mut [0u8; 64]).is_ok()
    {
        "has file capabilities"
    } else {
        return None;
    };
    Some((
        format!(
            "{how}, so the loader ignores preloads. Trace a plain copy of it, or run cutrace as its owner."
        ),
        false,
    ))
}
