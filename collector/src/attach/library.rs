//! Loads libtrace.so into a process, and calls its entry points there.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cutrace_ffi::wire::late::{ATTACH, DETACH, LOADED_AS, Outcome};
use cutrace_text::cause;

use super::detour::Detour;
use super::failure::{Failure, refuse};
use super::patience;
use super::target::{Functions, Target, code_named};
use crate::inspect::Inspected;
use crate::observe::exports::Exports;
use crate::observe::proc;
use crate::observe::stacks::Tools;

/// The flag with which libc's inner `dlopen` is to be called.
const AS_DLOPEN: u64 = 0x8000_0000;
/// Between tries, while another thread of the process is in the library's way.
const BUSY_PAUSE: Duration = Duration::from_millis(10);

pub struct Library {
    bytes: Vec<u8>,
    /// The name of its copy in a process, which tells this build from others.
    name: String,
    /// The directory in which the process finds that copy. The loader knows libraries by their paths, so the spelling
    /// differs for each build.
    directory: String,
}

impl Library {
    pub fn read(path: &Path) -> io::Result<Self> {
        let (bytes, mut hasher) = (std::fs::read(path)?, DefaultHasher::new());
        bytes.hash(&mut hasher);
        let name = format!("libtrace-{:016x}", hasher.finish());
        proc::LATE_LIBRARY.get_or_init(|| (format!("memfd:{name}"), path.into()));
        let spelling: String =
            (0..32).map(|bit| ["/", "./"][(hasher.finish() >> bit & 1) as usize]).collect();
        Ok(Self { bytes, name, directory: format!("{LOADED_AS}{spelling}") })
    }

    /// The address of one of its functions. `None` if the process has not loaded it.
    fn function(&self, process: &Inspected, name: &str) -> Option<u64> {
        let code = code_named(process, |file| file.strip_prefix("memfd:") == Some(&self.name))?;
        Exports::with(process.via, code, |exports| exports.address(name))
    }

    /// Has the process join the session at this abstract socket.
    pub fn attach(
        &self,
        target: &mut Target,
        socket: &str,
        tools: &mut Tools,
        is_cancelled: &AtomicBool,
    ) -> Result<(), Failure> {
        if code_named(&target.process, |name| name.ends_with("libtrace.so")).is_some() {
            return refuse(
                "it was started with libtrace.so, in a session that has ended or is out of reach, and cannot join another; restart it",
            );
        }
        until_done(|| {
            target.enter(tools, is_cancelled, |detour, Target { process, functions, .. }| {
                let entry = self
                    .function(process, ATTACH)
                    .map_or_else(|| self.load(detour, process, *functions), Ok)?;
                Ok(detour.call_for_number(entry, detour.put_text(socket)?)?)
            })
        })
    }

    pub fn detach(&self, target: &mut Target, tools: &mut Tools) -> Result<(), Failure> {
        // A process that has begun another program has left by itself.
        self.function(&target.process, DETACH).ok_or(Failure::Gone)?;
        until_done(|| {
            target.enter(tools, &AtomicBool::new(false), |detour, target| {
                let entry = self.function(&target.process, DETACH).ok_or(Failure::Gone)?;
                Ok(detour.call_for_number(entry, 0)?)
            })
        })
    }

    /// The library goes in through a file in the process's own memory, so the two of us need share no other. Returns the
    /// address of [`ATTACH`].
    fn load(&self, detour: &Detour, process: &mut Inspected, functions: Functions) -> Result<u64, Failure> {
        let system_call =
            |number: i64, first, second| detour.call(functions.syscall, [number as u64, first, second]);
        let file =
            system_call(libc::SYS_memfd_create, detour.put_text(&self.name)?, libc::MFD_CLOEXEC.into())?;
        if file < 0 {
            let error = cause(&io::Error::from_raw_os_error(-file as i32));
            return refuse(format!(
                "it cannot make a file in memory ({error}); check its `ulimit -n` and its seccomp filter"
            ));
        }
        let fill_and_open = || {
            let path = format!("/proc/{}/fd/{file}", process.via);
            std::fs::File::options().write(true).open(path)?.write_all(&self.bytes)?;
            let flags = libc::RTLD_NOW as u64 | if functions.is_inner_dlopen { AS_DLOPEN } else { 0 };
            detour.call(functions.dlopen, [detour.put_text(&format!("{}{file}", self.directory))?, flags, 0])
        };
        let opened = fill_and_open();
        system_call(libc::SYS_close, file as u64, 0)?;
        opened?;
        process.read_mappings();
        self.function(process, ATTACH).map_or_else(
            || refuse("its loader has refused libtrace.so, which needs two free descriptors, /proc, a glibc no older than cutrace's own, and the right to run code from memory; check its `ulimit -n`, or use a packaged cutrace, which suits glibc 2.17"),
            Ok,
        )
    }
}

/// `call` returns what an entry point has stored.
fn until_done(mut call: impl FnMut() -> Result<i32, Failure>) -> Result<(), Failure> {
    for _ in patience::tries() {
        let number = call()?;
        return match Outcome::from_number(number as u64) {
            Some(Outcome::Done) => Ok(()),
            Some(Outcome::Busy) => {
                std::thread::sleep(BUSY_PAUSE);
                continue;
            }
            Some(Outcome::Taken) => refuse("another cutrace is attached to it; end that first"),
            Some(Outcome::Broken) => {
                refuse("libtrace.so has failed in it, and has switched itself off; please report this")
            }
            None => refuse(format!(
                "it cannot join the session ({}); check its limits",
                cause(&io::Error::from_raw_os_error(-number))
            )),
        };
    }
    refuse(
        "one of its threads has stayed inside libtrace.so, perhaps waiting for the driver; try again later",
    )
}
