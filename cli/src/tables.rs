//! Prints reports or rules where they were asked for. `stats` and `analyze -r` share this.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, bail};
use clap::ArgAction;

use super::messages::{Misuse, say, say_all};
use super::options::{is_called_nsys, nsys, values};
use super::{export, files};
use crate::terminal::terminal_width;
use cutrace_analysis::hardware::Hardware;
use cutrace_analysis::reports::{self, Definition, Request};
use cutrace_analysis::table::{Format, Layout, Table, TimeUnit};
use cutrace_export::ExportType;
use cutrace_model::{FIRST_DEVICE, Source, Trace};
use cutrace_text::{cause, printable, wrapped};

#[derive(clap::Args)]
pub struct Presentation {
    /// column, table, csv, tsv, json, hdoc or htable, each perhaps with :nohdr, :nolimit or :nofmt [default: column on
    /// stdout, else csv]
    #[arg(short, long, value_name = "FORMAT,...", value_delimiter = ',', value_parser = Layout::parse)]
    format: Vec<Layout>,

    /// `-` for stdout, `@COMMAND` for its stdin, BASE for BASE_NAME.csv, or `.` for the trace's own base. This and
    /// --format pair with the reports, and the last of a short list repeats
    #[arg(short, long, value_name = "WHERE,...", value_delimiter = ',', default_value = "-")]
    output: Vec<OsString>,

    /// The unit of times in tables
    #[arg(long, value_name = "UNIT", value_enum, ignore_case = true, default_value_t = TimeUnit::Nsec)]
    pub timeunit: TimeUnit,

    /// Replace files that exist
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    force_overwrite: bool,

    /// Also export the trace to this file, unless that exists. Reports never need it
    #[arg(long, value_name = "FILE")]
    sqlite: Option<PathBuf>,

    /// Export even if the file exists
    #[arg(long, value_name = "true|false", default_value_t = false, action = ArgAction::Set, value_parser = values::boolean)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    force_export: bool,

    /// Print the tables alone, without titles. Warnings still go to stderr
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    pub hardware: Hardware,
}

/// An item of the list after `-r`.
#[derive(Clone)]
pub enum Wanted {
    Ours(Request),
    /// A report of Nsight Systems that cutrace lacks. It keeps its place, since formats and outputs pair by position.
    Lacking(String),
}

impl Wanted {
    fn request(&self) -> Option<&Request> {
        if let Self::Ours(request) = self { Some(request) } else { None }
    }
}

pub fn parse_wanted(text: &str, known: &'static [Definition]) -> Result<Wanted, String> {
    let name = text.trim().split(':').next().unwrap_or_default();
    match parse_request(text, known) {
        Err(_) if nsys::REPORTS.split(' ').any(|lacking| lacking == name) => Ok(Wanted::Lacking(name.into())),
        parsed => parsed.map(Wanted::Ours),
    }
}

pub fn parse_request(text: &str, known: &'static [Definition]) -> Result<Request, String> {
    let mut parts = text.trim().split(':');
    let name = parts.next().unwrap_or_default();
    // Scripts have this one report under two old names.
    let old_name = if name == "nvtxsssum" { "nvtxsesum" } else { name };
    let Some(definition) =
        known.iter().find(|report| report.name == name || report.old_name == Some(old_name))
    else {
        let names = || known.iter().map(|report| report.name);
        return Err(values::typo_of(name, names()).map_or_else(
            || format!("choose from {}", names().collect::<Vec<_>>().join(", ")),
            |meant| format!("did you mean {meant}?"),
        ));
    };
    let arguments: Vec<String> = parts.map(str::to_owned).collect();
    let is_known = |argument: &String| {
        let is_number = |text: &str| text.parse::<f64>().is_ok_and(|number| number >= 0.0);
        definition.arguments.iter().any(|known| {
            argument
                .strip_prefix(known)
                .is_some_and(|rest| if known.ends_with('=') { is_number(rest) } else { rest.is_empty() })
        })
    };
    if arguments.iter().all(is_known) {
        return Ok(Request { typed_name: name.into(), arguments, ..Request::plain(definition) });
    }
    match definition.arguments {
        [] => Err(format!("{name} takes nothing after a colon")),
        known => Err(format!("{name} takes :{}", known.join(", :").replace('=', "=N"))),
    }
}

pub fn defaults(known: &'static [Definition]) -> impl Iterator<Item = Request> {
    known.iter().filter(|report| report.is_default).map(Request::plain)
}

/// `--help-reports` and `--help-rules`.
pub fn print_help(wanted: &str, known: &'static [Definition]) -> Result<()> {
    let chosen = match wanted.to_lowercase().as_str() {
        "all" => known.iter().collect(),
        name => vec![
            parse_request(name, known)
                .map_err(|problem| Misuse(anyhow!("there is no `{name}`; {problem}")))?
                .definition,
        ],
    };
    let mut out = io::stdout().lock();
    for Definition { name, old_name, title, about, is_default, arguments, .. } in chosen {
        let arguments: String =
            arguments.iter().map(|argument| format!("[:{}]", argument.replace('=', "=N"))).collect();
        let notes = old_name.map(|old| format!(" Its old name is {old}.")).unwrap_or_default()
            + if *is_default { " It is a default." } else { "" };
        writeln!(
            out,
            "{name}{arguments} -- {title}\n{}\n",
            wrapped(&format!("{about}{notes}"), "    ", terminal_width())
        )?;
    }
    Ok(())
}

/// One table on its way out.
struct Shown<'a> {
    request: &'a Request,
    table: Table<'a>,
    layout: Layout,
    /// Why it has no rows.
    skipped: Option<String>,
    is_rule: bool,
}

impl Shown<'_> {
    fn write_remarks(&self, out: &mut dyn Write) -> io::Result<()> {
        self.table
            .remarks
            .iter()
            .try_for_each(|remark| writeln!(out, "\n{}", wrapped(remark, " ", self.layout.terminal_width)))
    }

    fn write_titled(&self, out: &mut dyn Write) -> io::Result<()> {
        let Definition { title, name, about, .. } = self.request.definition;
        writeln!(out, " ** {title} ({name}):\n")?;
        if self.is_rule && !self.layout.format.is_for_parsers() {
            writeln!(out, "{}\n", wrapped(about, " ", self.layout.terminal_width))?;
        }
        self.write_bare(true, out)?;
        writeln!(out)
    }

    fn write_bare(&self, with_remarks: bool, out: &mut dyn Write) -> io::Result<()> {
        self.layout.write(&self.table, out)?;
        if with_remarks && matches!(self.layout.format, Format::Column | Format::Table) {
            self.write_remarks(out)
        } else {
            Ok(())
        }
    }
}

impl Presentation {
    pub fn count(&self) -> usize {
        self.format.len().max(self.output.len())
    }

    /// Where the report in this place goes, and how.
    pub fn at(&self, index: usize) -> (&OsString, Layout) {
        let output = &self.output[index.min(self.output.len() - 1)];
        let usual = Layout::new(if output == "-" { Format::Column } else { Format::Csv });
        let layout = self.format.get(index).or(self.format.last()).copied().unwrap_or(usual);
        (output, Layout { terminal_width: terminal_width().filter(|_| output == "-"), ..layout })
    }

    pub fn print(
        &self,
        trace: &Trace,
        input: &Path,
        wanted: &[Wanted],
        is_chosen: bool,
        are_rules: bool,
    ) -> Result<()> {
        for item in wanted {
            if let Wanted::Lacking(name) = item {
                let help = if are_rules { "--help-rules" } else { "--help-reports" };
                say(&format!(
                    "{name} is skipped: cutrace does not have this report of nsys; {help} lists its own"
                ));
            }
        }
        let (places, requests): (Vec<usize>, Vec<Request>) = (0..wanted.len().max(self.count()))
            .filter_map(|index| Some((index, wanted[index.min(wanted.len() - 1)].request()?.clone())))
            .map(|(index, request)| (index, Request { hardware: self.hardware.clone(), ..request }))
            .unzip();
        let tables = reports::run(trace, &requests);
        let has_only_vulkan =
            trace.gpus.has_vulkan() && trace.gpus.devices().all(|(_, ordinal)| ordinal >= FIRST_DEVICE);
        let caveats = trace.caveats();
        say_all(&caveats);
        let (mut out, mut has_printed) = (BufWriter::new(io::stdout().lock()), false);
        for (index, (request, table)) in places.into_iter().zip(requests.iter().zip(tables)) {
            // That a program of Vulkan has no CUDA needs no word.
            let is_for_cuda = !are_rules && matches!(request.definition.source, Source::Cuda | Source::Gpu);
            let is_expected = request.definition.lacking.is_some() || is_for_cuda && has_only_vulkan;
            if !is_chosen && table.rows.is_empty() && is_expected {
                continue;
            }
            let (output, layout) = self.at(index);
            let is_stdout = output == "-";
            let skipped =
                table.rows.is_empty().then(|| why_empty(trace, input, request.definition, are_rules));
            if self.quiet || layout.format.is_for_parsers() {
                for remark in table.remarks.iter().chain(skipped.iter().filter(|_| self.quiet)) {
                    say(&format!("{}: {remark}", request.definition.name));
                }
            }
            // A table that is kept or passed on takes the warnings with it, where its format has room for them.
            let travels = !is_stdout
                || layout.terminal_width.is_none() && !self.quiet
                || matches!(layout.format, Format::Hdoc | Format::Htable);
            let table = table.in_unit(self.timeunit).remarking(caveats.iter().filter(|_| travels).cloned());
            let shown = Shown { request, table, layout, skipped, is_rule: are_rules };
            let is_titled = !(self.quiet || is_stdout && layout.format == Format::Hdoc);
            if is_titled {
                writeln!(
                    out,
                    "Processing [{}] with [{}]...",
                    printable(&input.to_string_lossy()),
                    request.typed_name
                )?;
            }
            match &shown.skipped {
                Some(reason) if is_titled && (is_stdout || !is_chosen) => {
                    writeln!(out, "{}\n", wrapped(&format!("SKIPPED: {reason}"), "", layout.terminal_width))?
                }
                // A script that names its report gets something to parse, even with no rows.
                Some(_) if !is_chosen => {}
                _ if is_stdout && is_titled => writeln!(out).and_then(|()| shown.write_titled(&mut out))?,
                _ if is_stdout => {
                    if std::mem::replace(&mut has_printed, true) && layout.format != Format::Json {
                        writeln!(out)?;
                    }
                    shown.write_bare(false, &mut out)?;
                }
                _ => {
                    out.flush()?;
                    let name =
                        [std::slice::from_ref(&request.typed_name), &request.arguments].concat().join("_");
                    self.send(output, input, &format!("{name}.{}", layout.format.extension()), |out| {
                        shown.write_bare(true, out)
                    })?;
                }
            }
        }
        out.flush()?;
        self.export_if_asked(trace, input)
    }

    /// Sends a table to a command, or to a file whose name ends with `suffix`.
    pub fn send(
        &self,
        output: &OsString,
        input: &Path,
        suffix: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        if let Some(command) = output.to_str().and_then(|output| output.strip_prefix('@')) {
            return pipe(command, write);
        }
        let own_base = || files::beside(input, "");
        let base = match output.as_bytes() {
            b"." => own_base(),
            [.., b'/'] => Path::new(output).join(own_base().file_name().unwrap_or_default()),
            _ => output.into(),
        };
        let mut path = base.into_os_string();
        path.push(format!("_{suffix}"));
        files::write_text(path.as_ref(), self.force_overwrite, "--force-overwrite=true", write)?;
        if !self.quiet {
            say(&format!("wrote {}", path.display()));
        }
        Ok(())
    }

    /// Call it before the trace is given a filter, and before anything is printed: `head` may cut that short.
    pub fn export_as_nsys_does(&self, trace: &Trace, input: &Path) {
        if is_called_nsys() && self.sqlite.is_none() {
            export::leave_beside(trace, input, self.force_export);
        }
    }

    pub fn export_if_asked(&self, trace: &Trace, input: &Path) -> Result<()> {
        match &self.sqlite {
            Some(path) if trace.filter.is_some() => bail!(
                "{} is not written, because an export has no filters; run `cutrace export`",
                path.display()
            ),
            Some(path) if !trace.is_an_export() && (self.force_export || !path.exists()) => {
                export::write(trace, input, ExportType::Sqlite, path, true)
            }
            _ => Ok(()),
        }
    }
}

/// Writes to the stdin of a command. The command is split as in a shell, but no shell runs it.
fn pipe(command: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let words = shell_words::split(command)?;
    let [program, arguments @ ..] = &words[..] else { bail!("put a command after the @ of --output") };
    let started = Command::new(program).args(arguments).stdin(Stdio::piped()).spawn();
    let mut child = started.map_err(|error| {
        anyhow!("cannot run {program}: {}; check the command after --output=@", cause(&error))
    })?;
    // It may have seen enough, as `head` does.
    if let Some(stdin) = child.stdin.take() {
        let _ = write(&mut BufWriter::new(stdin));
    }
    let status = child.wait()?;
    if !status.success() {
        bail!("`{command}` ended with {status}");
    }
    Ok(())
}

pub fn why_empty(trace: &Trace, input: &Path, definition: &Definition, is_rule: bool) -> String {
    let data = match definition.source {
        Source::Nvtx => "NVTX",
        Source::Osrt => "OS Runtime",
        Source::Cuda => "CUDA API",
        Source::Vulkan => "Vulkan",
        Source::Gpu if trace.gpus.has_vulkan() && definition.name.starts_with("cuda") => "CUDA GPU",
        Source::Gpu | Source::Tracer => "GPU",
        Source::Library => "library (-t cublas,cudnn,nccl,mpi,opengl, or --trace-library)",
        Source::Backtrace => "backtrace (--osrt-backtrace-threshold, --cudabacktrace)",
        Source::Sched => "scheduling (--cpuctxsw)",
        Source::Sample => "sampling (--sample=cpu)",
        Source::Python => "Python (--python)",
        Source::Metric => "metric (--gpu-metrics-devices)",
    };
    match trace.why_empty(definition.source) {
        Some(reason) => format!("{} does not contain {data} data. {reason}", input.display()),
        None if is_rule => format!("{} does not contain anything that this rule looks for.", input.display()),
        None if trace.filter.is_some() => format!(
            "{} does not contain {data} data for this report that passes the filters.",
            input.display()
        ),
        None => match definition.lacking {
            Some(lacking) => format!("{} does not contain {lacking}", input.display()),
            None => format!("{} does not contain finished {data} events for this report.", input.display()),
        },
    }
}

/// The default reports for `--stats=true`. Empty ones are left out, since the closing message has explained them.
pub fn summary(trace: &Trace) -> io::Result<String> {
    let (requests, mut text) = (Vec::from_iter(defaults(reports::REPORTS)), b"\n".to_vec());
    for (request, table) in
        requests.iter().zip(reports::run(trace, &requests)).filter(|(_, table)| !table.rows.is_empty())
    {
        Shown { request, table, layout: Layout::new(Format::Column), skipped: None, is_rule: false }
            .write_titled(&mut text)?;
    }
    Ok(String::from_utf8_lossy(&text).into())
}
