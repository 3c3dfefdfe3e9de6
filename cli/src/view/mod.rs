//! `cutrace view`.

mod server;

use std::env;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use memmap2::Mmap;

use self::server::Served;
use super::filters::Filters;
use super::messages::{say, say_all};
use cutrace_export::ExportType;
use cutrace_text::{cause, printable};

/// The only port on loopback from which Perfetto's pages let themselves read.
const UI_PORT: u16 = 9001;
/// A tab has a few gigabytes, and Perfetto's tables are several times larger than the file.
const HEAVY_BYTES: usize = 500_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .cutrace file, a file or a directory of torch.profiler, or a SQLite export
    file: PathBuf,

    /// The address of a copy of the Perfetto UI
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev", value_parser = Ui::parse)]
    ui: Ui,

    /// Serve on this port of 127.0.0.1; 0 takes a free one [default: 9001, or a free one if it will be forwarded]
    #[arg(long)]
    port: Option<u16>,

    /// Only print the address, and how to reach it from another machine
    #[arg(long)]
    no_browser: bool,

    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone)]
struct Ui {
    /// The origin of the address, as a browser spells it.
    origin: String,
    path: String,
}

impl Ui {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const HOW: &str = "give the UI's whole address, such as http://localhost:10000";
        let uri: http::Uri = text.trim().parse().map_err(|_| HOW)?;
        let (scheme, host) = uri
            .scheme_str()
            .zip(uri.host())
            .filter(|(scheme, _)| matches!(*scheme, "http" | "https"))
            .ok_or(HOW)?;
        let port = uri.port_u16().filter(|&port| port != if scheme == "http" { 80 } else { 443 });
        let origin = format!(
            "{scheme}://{}{}",
            host.to_lowercase(),
            port.map_or(String::new(), |port| format!(":{port}"))
        );
        Ok(Self { origin, path: uri.path().into() })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The program that shows an address to this user, if any can.
fn browser() -> Option<Vec<String>> {
    let has_screen = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let chosen = variable("BROWSER").and_then(|command| shell_words::split(command.split(':').next()?).ok());
    let words = chosen.or(has_screen.then(|| vec!["xdg-open".into()]))?;
    (variable("SSH_CONNECTION").is_none() && which::which(words.first()?).is_ok()).then_some(words)
}

/// The command, for the user's own machine, that leads its port to ours.
fn forward(port: u16) -> String {
    let connection = variable("SSH_CONNECTION").unwrap_or_default();
    let (host, ssh_port) = match connection.split(' ').collect::<Vec<_>>()[..] {
        [_, _, address, port] => (address.to_owned(), port),
        _ => (rustix::system::uname().nodename().to_string_lossy().into(), "22"),
    };
    let target = variable("USER").map_or(host.clone(), |user| format!("{user}@{host}"));
    let ssh_port =
        if ssh_port == "22" { String::new() } else { format!(" -p {}", shell_words::quote(ssh_port)) };
    format!("ssh -N -L {UI_PORT}:127.0.0.1:{port}{ssh_port} {}", shell_words::quote(&target))
}

fn listen(chosen: Option<u16>, can_forward: bool) -> Result<TcpListener> {
    let (bind, port) = (|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)), chosen.unwrap_or(UI_PORT));
    bind(port).or_else(|error| if chosen.is_none() && can_forward { bind(0) } else { Err(error) }).map_err(|error| {
        anyhow!(
            "cannot listen on 127.0.0.1:{port}: {}; end the other `cutrace view`, or run `cutrace export -t perfetto` and open that file in the UI",
            cause(&error)
        )
    })
}

/// The timeline, in a file with no name, which nothing can leave behind.
fn export(arguments: &Arguments) -> Result<Mmap> {
    let (mut trace, filter) = arguments.filters.open(&arguments.file)?;
    trace.filter = filter;
    let scratch = env::temp_dir();
    let write = || -> Result<Mmap> {
        let file = tempfile::tempfile_in(&scratch)?;
        ExportType::Perfetto.stream(&trace, &scratch, &file)?;
        // SAFETY: nobody else has the file.
        Ok(unsafe { Mmap::map(&file) }?)
    };
    let bytes = write().map_err(|error| {
        anyhow!(
            "cannot write the timeline in {}: {error}; set TMPDIR to a directory with room",
            scratch.display()
        )
    })?;
    say_all(&trace.caveats());
    if bytes.len() > HEAVY_BYTES {
        let size = ByteSize(bytes.len() as u64).display().si();
        say(&format!(
            "the timeline is {size}, which a browser may not hold; choose a part with --filter-time or --filter-nvtx"
        ));
    }
    Ok(bytes)
}

/// The UI shows the last part as the trace's title.
fn secret_path(file: &Path) -> Result<String> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter), "_");
    Ok(format!(
        "/{:016x}/{name}.pftrace",
        getrandom::u64().map_err(|error| anyhow!("cannot make an address: {error}"))?
    ))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let browser = browser().filter(|_| !arguments.no_browser);
    let listener = listen(arguments.port, browser.is_none())?;
    let (port, Ui { origin, path: page }) = (listener.local_addr()?.port(), &arguments.ui);
    let served =
        Served { bytes: export(arguments)?, path: secret_path(&arguments.file)?, origin: origin.clone() };
    let address = |port| format!("{origin}{page}#!/viewer?url=http://127.0.0.1:{port}{}", served.path);
    let open = |words: &Vec<String>| {
        let mut command = Command::new(&words[0]);
        // Ctrl-C must end us, and not the browser.
        command.args(words[1..].iter().filter(|word| *word != "%s")).arg(address(port)).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
    };
    let remote = format!(
        "run this, and leave it running:\n\n    {}\n\nThen open:\n\n    {}",
        printable(&forward(port)),
        address(UI_PORT)
    );
    let directions = match browser.as_ref().and_then(open) {
        Some(_) => format!("Opening:\n\n    {}", address(port)),
        None if variable("SSH_CONNECTION").is_some() => format!("On your own machine, {remote}"),
        None => format!("On this machine, open:\n\n    {}\n\nOr on another, {remote}", address(port)),
    };
    writeln!(
        io::stdout(),
        "{directions}\n\nThe trace stays in your browser, and is uploaded nowhere. Ctrl-C ends this."
    )?;
    Ok(server::serve(listener, served, |refused| match refused {
        Some(origin) => say(&format!(
            "refused a request from {origin}; if that is your copy of the UI, name it with --ui"
        )),
        None => say("the UI has the trace; it needs this again only to reload"),
    })?)
}
