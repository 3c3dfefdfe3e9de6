//! `cutrace profile --remote`: records on another machine through ssh, and brings the traces back.

mod board;
mod destination;
mod install;
mod link;

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use clap::CommandFactory;

pub use self::board::Order;
use self::destination::Destination;
use self::link::Link;
use super::options::sift::{self, Sifted};
use super::profile::{Arguments, Ending};
use super::signals::Blocked;
use super::{Cli, say};

struct Run {
    link: Link,
    /// Both are paths on the board.
    program: String,
    directory: String,
}

/// The options as they were typed, with those of a command file.
fn typed_options() -> Result<Sifted> {
    let mut command = Cli::command().find_subcommand("profile").cloned().context("there is no `profile`")?;
    command.build();
    sift::sift(&command, std::env::args_os().skip(2).collect())
}

pub fn run(place: &str, arguments: &Arguments) -> Result<Ending> {
    let (destination, typed) = (Destination::new(&arguments.options)?, typed_options()?);
    typed.ignored.iter().for_each(|warning| say(warning));
    let (host, working_directory) = link::split_place(place);
    let mut link = Link::new(host)?;
    let installed = install::install(&mut link)?;
    let unique = getrandom::u32().map_err(|error| anyhow!("cannot name the run: {error}"))?;
    let directory =
        format!("{}/runs/{}-{unique:08x}", installed.cache, jiff::Timestamp::now().strftime("%F"));

    let output = PathBuf::from(directory.replace('%', "%%")).join(&destination.pattern);
    let ours = ["--stats=false".into(), "--export=none".into(), "-o".into(), output.into(), "--".into()];
    let words: Vec<OsString> =
        typed.options.into_iter().chain(ours).chain(arguments.command.iter().cloned()).collect();
    let run = Run { link, program: installed.program, directory };
    let was_interrupted = run.record(&board::encode(working_directory, &words))?;
    let (ending, traces) = run.bring_back(&destination).map_err(|problem| {
        let Run { link: Link { host, .. }, directory, .. } = &run;
        let copy = shell_words::join(["scp", &format!("{host}:{directory}/*.cutrace"), "."]);
        anyhow!("{problem:#}. The trace stays on {host}, in {directory}; fetch it with `{copy}`")
    })?;
    let _ = run.order("remove", &[]).output();
    drop(run);
    traces.iter().for_each(|trace| destination.make_extras(trace));
    let ending = ending.with_context(|| {
        format!("cutrace on {host} was ended before the program was; its exit status is not known")
    })?;
    let is_by_ctrl_c =
        ending.is_by_ctrl_c || was_interrupted && i32::from(ending.status) == 128 + libc::SIGINT;
    Ok(Ending { is_by_ctrl_c, ..ending })
}

impl Run {
    fn order(&self, verb: &str, more: &[&str]) -> std::process::Command {
        // A terminal there would mix stdout with stderr, which is right only if they are one here.
        let is_interactive =
            io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
        self.link.command(
            &[&[&self.program, "board", verb, &self.directory], more].concat(),
            verb == "run" && is_interactive,
        )
    }

    /// Passes on signals until ssh ends. Returns whether Ctrl-C was typed.
    fn record(&self, request: &str) -> Result<bool> {
        let (signals, mut command, mut was_interrupted) =
            (Blocked::new(), self.order("run", &[request]), false);
        // Ctrl-C also reaches ssh, which must live on to carry the program's last words.
        signals.keep_in(command.stdin(Stdio::inherit()));
        let mut ssh = command
            .spawn()
            .context("cannot run ssh; if the program has very many arguments, put them in a script")?;
        while ssh.try_wait()?.is_none() {
            let signal = signals.wait();
            if signal.number != libc::SIGCHLD {
                was_interrupted |= signal.number == libc::SIGINT && signal.is_from_terminal;
                let mut sender =
                    self.order("signal", &[&signal.number.to_string(), &signal.is_from_terminal.to_string()]);
                signals.keep_in(&mut sender);
                let _ = sender.output();
            }
        }
        signals.undo();
        Ok(was_interrupted)
    }

    fn bring_back(&self, destination: &Destination) -> Result<(Option<Ending>, Vec<PathBuf>)> {
        let mut sender = self.order("send", &[]).stdout(Stdio::piped()).spawn()?;
        let mut stream = BufReader::new(sender.stdout.take().context("ssh has no stdout")?);
        let is_ours =
            |line: &Vec<u8>| [board::ARCHIVE, board::RUNNING].iter().any(|ours| line == ours.as_bytes());
        match (&mut stream).split(b'\n').map_while(Result::ok).find(is_ours) {
            None => bail!("the link has dropped, and the program may still run"),
            Some(line) if line == board::RUNNING.as_bytes() => {
                bail!("the link dropped, and the program is still being recorded")
            }
            Some(_) => {}
        }
        let (mut archive, mut ending, mut traces) = (tar::Archive::new(stream), None, Vec::new());
        for entry in archive.entries()? {
            let entry = entry?;
            let name = entry.path()?.file_name().unwrap_or_default().to_owned();
            if name == board::ENDING_FILE {
                ending = serde_json::from_reader(entry).ok();
            } else {
                traces.push(destination.receive(&name, entry.size(), entry)?);
            }
        }
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        if !sender.wait()?.success() {
            bail!("the link dropped during the copy");
        }
        Ok((ending, traces))
    }
}
