//! The options that choose a part of a trace, which the commands that read one share.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::messages::Misuse;
use super::options::values;
use cutrace_model::Nanos;
use cutrace_model::{Filter, FilterError, FilterSpec, RangeSpec, Trace};
use cutrace_text::duration;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only what overlaps this time, such as 2s/3.5s, 2s/ or /500ms. A bare number is nanoseconds
    #[arg(long, value_name = "START/END", value_parser = time_span)]
    filter_time: Option<(Option<Nanos>, Option<Nanos>)>,

    /// Only what happens, or is launched, inside this range. /0 is its first instance in each process
    #[arg(long, value_name = "RANGE[@DOMAIN][/INDEX]")]
    filter_nvtx: Option<String>,

    /// Only these processes, by pid, by name, by host, or as rank:N
    #[arg(long, value_name = "PROCESS,...", value_delimiter = ',')]
    filter_process: Vec<String>,

    /// Only the work of these GPUs, as `cutrace info` numbers them
    #[arg(long, value_name = "GPU,...", value_delimiter = ',')]
    filter_device: Vec<u32>,
}

fn time_span(text: &str) -> Result<(Option<Nanos>, Option<Nanos>), &'static str> {
    const HOW: &str =
        "give START/END, each with its unit or in whole nanoseconds, such as 2s/3.5s; either may be left out";
    let time = |text: &str| match text.trim().replace(',', "") {
        text if text.is_empty() => Ok(None),
        text if text.ends_with(char::is_alphabetic) => {
            values::time(&text).map(|time| Some(Nanos(time.as_nanos() as i64))).map_err(|_| HOW)
        }
        text => text.parse().map(|nanos| Some(Nanos(nanos))).map_err(|_| HOW),
    };
    let (start, end) = text.split_once('/').ok_or(HOW)?;
    match (time(start)?, time(end)?) {
        (Some(start), Some(end)) if start >= end => Err("put the earlier time first"),
        span => Ok(span),
    }
}

impl Filters {
    /// The filters as they would be typed, if there are any.
    pub fn spelled(&self) -> Option<String> {
        let time = |end: Option<Nanos>| end.map_or(String::new(), |time| duration(time.0).replace(' ', ""));
        let devices: Vec<String> = self.filter_device.iter().map(u32::to_string).collect();
        let options = [
            (
                "time",
                self.filter_time
                    .map_or(String::new(), |(start, end)| format!("{}/{}", time(start), time(end))),
            ),
            ("nvtx", self.filter_nvtx.clone().unwrap_or_default()),
            ("process", self.filter_process.join(",")),
            ("device", devices.join(",")),
        ];
        let given = options.into_iter().filter(|option| !option.1.is_empty());
        given
            .map(|(name, value)| format!("--filter-{name} {value}"))
            .reduce(|all, next| format!("{all} {next}"))
    }

    /// The trace, and the filter that was asked for, if any. It is not applied yet.
    pub fn open(&self, path: &Path) -> Result<(Trace, Option<Filter>)> {
        let trace = crate::traces::open_trace(path)?;
        let filter = self.of(&trace)?;
        Ok((trace, filter))
    }

    pub fn of(&self, trace: &Trace) -> Result<Option<Filter>> {
        let range = self.filter_nvtx.as_ref().map(|text| {
            let indexed = text.rsplit_once('/').filter(|_| trace.names.find(text).is_none());
            let indexed = indexed.and_then(|(name, index)| {
                Some(RangeSpec { text: name.into(), index: Some(index.parse().ok()?) })
            });
            indexed.unwrap_or(RangeSpec { text: text.clone(), index: None })
        });
        let processes = self.filter_process.iter().map(|process| process.trim().into()).collect();
        let spec = FilterSpec { time: self.filter_time, range, processes, gpus: self.filter_device.clone() };
        let is_any = spec.time.is_some()
            || spec.range.is_some()
            || !spec.processes.is_empty()
            || !spec.gpus.is_empty();
        Ok(is_any.then(|| Filter::new(trace, &spec)).transpose().map_err(with_advice)?)
    }
}

fn with_advice(error: FilterError) -> Misuse {
    Misuse(match error {
        FilterError::OutsideTrace { start, end } => anyhow!(
            "--filter-time is outside the trace, which runs from {} to {}",
            duration(start.0),
            duration(end.0)
        ),
        FilterError::NoInstance { .. } => anyhow!("{error}; choose one of those"),
        FilterError::NoProcess { .. } | FilterError::NoGpu { .. } | FilterError::NoRange { .. } => {
            anyhow!(error)
        }
    })
}
