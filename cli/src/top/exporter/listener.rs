//! The socket that Prometheus scrapes, and the process that serves it for a collector.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, anyhow};
use cutrace_ffi::wire::session::{SESSION_OFF, SESSION_VARIABLE};
use cutrace_text::cause;
use rustix::process::{Signal, nice, set_parent_process_death_signal};

pub struct Listener {
    pub(super) socket: TcpListener,
    /// With the port that the system has chosen, if it was asked to.
    address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        TcpListener::bind(address).and_then(Self::new).map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrNotAvailable => "give an address of this machine, or only a port",
                _ => "choose another port, or 0 for any that is free",
            };
            anyhow!("--prometheus: cannot listen on {address}: {}; {remedy}", cause(&error))
        })
    }

    /// Takes the socket that [`Self::serve_in_background`] has passed on. Where CPUs or memory are short, this process
    /// then gives way to the program and to the collector.
    pub fn from_collector() -> io::Result<Self> {
        let _ = nice(10);
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        Self::new(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    fn new(socket: TcpListener) -> io::Result<Self> {
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn announcement(&self) -> String {
        format!("serving Prometheus at http://{}/metrics", self.address)
    }

    /// Has another process serve the session in that directory, so that no fault or slowness of the analysis can touch
    /// the trace. That process ends with the calling thread at the latest.
    pub fn serve_in_background(self, session: &Path) -> io::Result<Background> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["top", "--for-collector", "--session"])
            .arg(session)
            .env(SESSION_VARIABLE, SESSION_OFF)
            .env_remove("LD_PRELOAD")
            .current_dir("/")
            .stdin(OwnedFd::from(self.socket))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: the closure makes one async-signal-safe call.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        command.spawn().map(Background)
    }
}

/// The process that serves for a collector. Dropping this ends it, and frees the port.
pub struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
