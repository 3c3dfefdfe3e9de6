//! `cutrace analyze`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::filters::Filters;
use super::messages::{Misuse, say_all};
use super::step_name::StepName;
use super::tables::{self, Presentation, Wanted};
use cutrace_analysis::diagnosis::{Diagnosis, Questions, Supposition};
use cutrace_analysis::rules::RULES;
use cutrace_analysis::table::Format;
use cutrace_analysis::timeline::most_works;
use cutrace_model::{Filter, Trace};
use cutrace_text::escaped_json;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .cutrace file, a file or a directory of torch.profiler, a SQLite export, or a database of nvprof
    #[arg(required_unless_present_any = ["help_rules", "input"])]
    file: Option<PathBuf>,

    /// Another way to name FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,

    /// Print the tables of these rules, or of `all`, instead of the diagnosis
    #[arg(short, long, value_name = "RULE,...", value_delimiter = ',', value_parser = parse_rules)]
    rule: Vec<Rules>,

    /// Describe every rule, or one
    #[arg(long, value_name = "RULE", num_args = 0..=1, default_missing_value = "all")]
    help_rules: Option<String>,

    /// Say how long the run would take if this kernel, range or call took so many times as long, as in gemm=0.5x. Several add up
    #[arg(long, value_name = "NAME=FACTOR", conflicts_with = "rule")]
    what_if: Vec<Supposition>,

    #[command(flatten)]
    presentation: Presentation,

    #[command(flatten)]
    step: StepName,

    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone)]
struct Rules(Vec<Wanted>);

fn parse_rules(text: &str) -> Result<Rules, String> {
    Ok(Rules(if text.trim() == "all" {
        tables::defaults(RULES).map(Wanted::Ours).collect()
    } else {
        vec![tables::parse_wanted(text, RULES)?]
    }))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (None, Some(file)) = (&arguments.help_rules, arguments.file.as_ref().or(arguments.input.as_ref()))
    else {
        return tables::print_help(arguments.help_rules.as_deref().unwrap_or("all"), RULES);
    };
    let (mut trace, filter) = arguments.filters.open(file)?;
    arguments.presentation.export_as_nsys_does(&trace, file);
    if !arguments.rule.is_empty() {
        trace.filter = filter;
        let requests: Vec<Wanted> = arguments.rule.iter().flat_map(|rules| rules.0.clone()).collect();
        return arguments.presentation.print(&trace, file, &requests, true, true);
    }
    let questions = Questions {
        step: arguments.step.checked(&trace)?,
        what_if: arguments.what_if.clone(),
        hardware: arguments.presentation.hardware.clone(),
    };
    print(&diagnose(&trace, filter.as_ref(), &questions)?, &arguments.presentation, file)?;
    arguments.presentation.export_if_asked(&trace, file)
}

pub fn diagnose(trace: &Trace, filter: Option<&Filter>, questions: &Questions) -> Result<Diagnosis> {
    let diagnosis = Diagnosis::of_trace(trace, filter, most_works(trace), questions);
    if let Some(unknown) =
        diagnosis.what_if.iter().flat_map(|what_if| &what_if.changes).find(|change| change.count == 0)
    {
        bail!(Misuse(anyhow!(
            "--what-if: no range or call is named `{}`, and no kernel's name contains that; `cutrace stats` lists the names",
            unknown.name
        )));
    }
    Ok(diagnosis)
}

fn print(diagnosis: &Diagnosis, presentation: &Presentation, input: &Path) -> Result<()> {
    for index in 0..presentation.count() {
        let (output, layout) = presentation.at(index);
        let write = |out: &mut dyn Write| match layout.format {
            Format::Column | Format::Table => diagnosis.write(layout.terminal_width, out),
            Format::Json => writeln!(out, "{}", escaped_json(diagnosis)),
            _ => layout.write(&diagnosis.table().in_unit(presentation.timeunit), out),
        };
        if layout.format.is_for_parsers() {
            say_all(&diagnosis.warnings);
        }
        if let Some(what_if) = diagnosis
            .what_if
            .as_ref()
            .filter(|_| !matches!(layout.format, Format::Column | Format::Table | Format::Json))
        {
            say_all(&[diagnosis.what_if_lines(what_if).join(" ")]);
        }
        if output == "-" {
            let mut out = BufWriter::new(io::stdout().lock());
            write(&mut out).and_then(|()| out.flush())?;
        } else {
            presentation.send(output, input, &format!("diagnosis.{}", layout.format.extension()), write)?;
        }
    }
    Ok(())
}
