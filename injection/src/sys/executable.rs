//! Whether a program's loader would choke on this library. musl's refuses to run the program, and a 32-bit or
//! foreign one complains on its stderr.
//!
//! Runs in any hook, and in a vfork child.

use rustix::fs::{Access, Mode, OFlags};

use super::environ::Environment;
use super::path::Path;

/// Holds the ELF header and, in practice, the name of the loader.
const HEAD_BYTES: usize = 1024;
const OUR_MACHINE: u16 = if cfg!(target_arch = "x86_64") { libc::EM_X86_64 } else { libc::EM_AARCH64 };

/// Shorter than the system allows, to spare a small stack. A longer path is not looked at.
pub type ProgramPath = Path<1024>;

/// The absolute path that `program` means. With `search`, a bare name is looked for on PATH.
pub fn locate(program: &[u8], search: bool) -> Option<ProgramPath> {
    if !search || program.contains(&b'/') {
        return Path::absolute(program);
    }
    let directories =
        Environment::current().get(b"PATH").unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':');
    let mut candidates = directories.filter_map(|directory| ProgramPath::join(&[directory, b"/", program]));
    candidates.find(|path| rustix::fs::access(path.as_c_str(), Access::EXEC_OK).is_ok())
}

pub fn rejects_us(program: &ProgramPath) -> bool {
    let mut head = [0; HEAD_BYTES];
    let read = |path: &ProgramPath, head: &mut [u8]| {
        // The exec of a FIFO fails at once, so its open must not wait either.
        let file = rustix::fs::open(
            path.as_c_str(),
            OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY,
            Mode::empty(),
        );
        file.and_then(|file| rustix::io::pread(file, head, 0)).unwrap_or(0)
    };
    let mut len = read(program, &mut head);
    if let [b'#', b'!', line @ ..] = &head[..len] {
        let interpreter = line
            .trim_ascii_start()
            .split(u8::is_ascii_whitespace)
            .next()
            .and_then(|word| Path::join(&[word]));
        len = interpreter.map_or(0, |interpreter| read(&interpreter, &mut head));
    }
    let head = &head[..len];
    head.starts_with(b"\x7fELF")
        && (head.get(libc::EI_CLASS) != Some(&libc::ELFCLASS64)
            || head.get(18..20) != Some(&OUR_MACHINE.to_le_bytes())
            || head.windows(9).any(|window| window == b"/ld-musl-"))
}
