//! What `profile`, `launch`, `attach` and `collect` share: starting a collector, and hearing from it.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result, bail};
use cutrace_ffi::wire::session::{HANDSHAKE_SEPARATOR, RequestKind, SESSION_OFF, SESSION_VARIABLE};
use rustix::process::{Signal, getpid, kill_process};

use super::messages::name_limit;
use cutrace_collector::options::Options;
use cutrace_collector::session::client;
use cutrace_collector::session::protocol::News;

/// Returns the collector and its session's directory.
pub fn start_collector(options: &Options) -> Result<(Child, PathBuf)> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([
            "collect",
            &format!("--handshake={}:{}", cutrace_ffi::version::WIRE_VERSION, std::process::id()),
            "--launcher",
        ])
        .env(SESSION_VARIABLE, SESSION_OFF)
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut collector = command.spawn().context("cannot start the collector").map_err(name_limit)?;
    let _ = collector
        .stdin
        .take()
        .context("the collector has no stdin")?
        .write_all(&serde_json::to_vec(options)?);

    let mut answer = Vec::new();
    collector.stdout.take().context("the collector has no stdout")?.read_to_end(&mut answer)?;
    let separator = answer.iter().position(|&byte| byte == HANDSHAKE_SEPARATOR);
    let message = answer.split_off(
        separator.context("the collector died as it started; check `ulimit -a` and the free memory")?,
    );
    if answer.is_empty() {
        let _ = collector.wait();
        bail!("{}", String::from_utf8_lossy(&message[1..]).trim().trim_start_matches("cutrace: "));
    }
    let _ = io::stderr().write_all(&message[1..]);
    Ok((collector, OsString::from_vec(answer).into()))
}

/// The collector's news as it comes. It ends with [`News::Ended`], unless the collector was killed.
pub fn listen(session: &Path) -> io::Result<impl Iterator<Item = News> + use<>> {
    let lines = BufReader::new(client::send(session, RequestKind::Listen, 0, b"")?).lines();
    Ok(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
}

/// How a session has ended by itself.
pub struct Ended {
    /// What the collector sent the program.
    pub signal: Option<i32>,
}

/// Prints what the collector says as it comes. The channel closes unanswered if the collector is killed. Either way, a
/// SIGCHLD wakes the main thread.
pub fn relay(news: impl Iterator<Item = News> + Send + 'static) -> io::Result<Receiver<Ended>> {
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || {
        let mut signal = None;
        for news in news {
            match news {
                News::Said(outcome) => _ = io::stderr().write_all(outcome.message.as_bytes()),
                News::Signalled(number) => signal = Some(number),
                News::Ended => {
                    let _ = sender.send(Ended { signal });
                    break;
                }
            }
        }
        drop(sender);
        let _ = kill_process(getpid(), Signal::CHILD);
    })?;
    Ok(receiver)
}

/// The program's LD_PRELOAD. The user's own preloads stay first. Another copy of our library is taken out, since it
/// would trace in our place.
pub fn preload_list(theirs: Option<OsString>, library: &Path) -> OsString {
    let theirs = theirs.unwrap_or_default().into_vec();
    let theirs = theirs
        .split(|byte| b": ".contains(byte))
        .map(|entry| PathBuf::from(OsString::from_vec(entry.to_vec())));
    let is_a_copy = |entry: &Path| match std::fs::read(entry) {
        Ok(bytes) => memchr::memmem::find(&bytes, b"__cutrace_library").is_some(),
        Err(_) => entry.file_name() == library.file_name(),
    };
    let kept = theirs.filter(|entry| entry.file_name().is_some() && !is_a_copy(entry));
    kept.chain([library.to_owned()]).map(PathBuf::into_os_string).collect::<Vec<_>>().join(":".as_ref())
}
