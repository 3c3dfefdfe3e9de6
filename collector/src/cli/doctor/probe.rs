//! Tiny children that try something, so that a driver which hangs or crashes is only a finding.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use cutrace_ffi::wire::session::{CUPTI_VARIABLE, SESSION_VARIABLE};
use libloading::Library;
use wait_timeout::ChildExt;

use crate::capture::session::directory;
use crate::model::Trace;

/// A driver without persistence mode can take many seconds to start.
const PATIENCE: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, ValueEnum)]
pub enum Subject {
    /// Sleeps.
    Host,
    /// Prints the driver's version, and sets a few bytes on the first GPU.
    Cuda,
    /// Opens a perf event on itself.
    Perf,
    /// Does nothing, so that only the loader speaks.
    Loader,
}

pub struct Probed {
    pub printed: String,
    pub complained: String,
    /// The child's last words, or what ended it.
    pub failure: Option<String>,
    pub trace: Option<Trace>,
}

impl Subject {
    /// `cutrace probe`.
    pub fn probe(self) -> Result<()> {
        match self {
            // SAFETY: the call takes no pointer.
            Self::Host => _ = unsafe { libc::usleep(1000) },
            // SAFETY: each function is called as cuda.h declares it.
            Self::Cuda => unsafe { use_gpu() }?,
            Self::Loader => {}
            Self::Perf => crate::capture::observe::perf::check_access()
                .map_err(|error| anyhow::anyhow!(crate::text::cause(&error)))?,
        }
        Ok(())
    }

    /// With `options`, it is traced.
    pub fn run(self, options: Option<&str>, cupti: Option<&Path>) -> Probed {
        self.try_run(options, cupti).unwrap_or_else(|error| Probed {
            printed: String::new(),
            complained: String::new(),
            failure: Some(format!("{error:#}")),
            trace: None,
        })
    }

    fn try_run(self, options: Option<&str>, cupti: Option<&Path>) -> Result<Probed> {
        let scratch = directory::parents().into_iter().find_map(|parent| tempfile::tempdir_in(parent).ok());
        let scratch = scratch
            .context("nothing can be written in /dev/shm or /tmp; set TMPDIR to a writable directory")?;
        let [trace, out, errors] = ["probe.cutrace", "out", "errors"].map(|name| scratch.path().join(name));
        let own = std::env::current_exe()?;
        let mut command = Command::new(&own);
        if let Some(options) = options {
            command.args(["profile", options, "-o"]).arg(&trace).arg(&own);
        }
        command.arg("probe").args(self.to_possible_value().as_ref().map(|value| value.get_name()));
        command.env_remove(SESSION_VARIABLE).envs(cupti.map(|path| (CUPTI_VARIABLE, path)));
        let mut child = command
            .stdin(Stdio::null())
            .stdout(File::create(&out)?)
            .stderr(File::create(&errors)?)
            .spawn()?;
        let Some(status) = child.wait_timeout(PATIENCE)? else {
            let _ = child.kill();
            bail!("it had not ended after {} s", PATIENCE.as_secs());
        };
        let printed = fs::read_to_string(out)?;
        let own_failure = printed.lines().find_map(|line| line.strip_prefix(FAILED)).map(String::from);
        let complained = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
        let said = complained.lines().last().map(|line| line.trim_start_matches("cutrace: ").to_owned());
        let failure = match status.code() {
            Some(0) => own_failure,
            Some(..128) => said.or(Some(status.to_string())),
            Some(code) => Some(format!("it died of signal {}", code - 128)),
            None => Some(format!("it died of {status}")),
        };
        Ok(Probed { printed, complained, failure, trace: Trace::open(&trace).ok() })
    }
}

pub const UNLOADABLE: &str = "The driver cannot be loaded";
const DRIVER: &str = "libcuda.so.1";
const FAILED: &str = "failed: ";

unsafe fn use_gpu() -> io::Result<()> {
    let mut out = io::stdout();
    // SAFETY: the caller's promise. The driver is never unloaded.
    unsafe {
        let driver = match Library::new(DRIVER) {
            Ok(driver) => std::mem::ManuallyDrop::new(driver),
            Err(error) => {
                let why = anyhow::Error::from(error).root_cause().to_string();
                let is_absent = why.starts_with(&format!("{DRIVER}: cannot open"));
                return if is_absent { Ok(()) } else { writeln!(out, "{UNLOADABLE} ({why}).") };
            }
        };
        macro_rules! call {
            ($name:ident($($argument:expr => $type:ty),*)) => {
                match driver.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name)).map(|call| call($($argument),*)) {
                    Ok(0) => {}
                    Ok(error) => return writeln!(out, "{FAILED}{} gave error {error}", stringify!($name)),
                    Err(_) => return writeln!(out, "{FAILED}the driver has no {}", stringify!($name)),
                }
            };
        }
        let (mut version, mut context, mut memory) = (0, std::ptr::null_mut(), 0);
        call!(cuInit(0 => u32));
        call!(cuDriverGetVersion(&mut version => *mut u32));
        writeln!(out, "{version}")?;
        call!(cuDevicePrimaryCtxRetain(&mut context => *mut *mut c_void, 0 => i32));
        call!(cuCtxSetCurrent(context => *mut c_void));
        call!(cuMemAlloc_v2(&mut memory => *mut u64, 1024 => usize));
        call!(cuMemsetD8_v2(memory => u64, 0 => u8, 1024 => usize));
        call!(cuCtxSynchronize());
    }
    Ok(())
}
