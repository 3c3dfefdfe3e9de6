//! `--step`, which the commands that find steps share.

use anyhow::{Result, anyhow};
use cutrace_model::{Filter, FilterSpec, RangeSpec, Trace};

use crate::messages::Misuse;

#[derive(Debug, clap::Args)]
pub struct StepName {
    /// The range that marks each step [default: ProfilerStep, an optimizer's step, or what repeats]
    #[arg(long, value_name = "RANGE")]
    step: Option<String>,
}

impl StepName {
    /// The name that was given, if any, once the trace is known to have such a range.
    pub fn checked(&self, trace: &Trace) -> Result<Option<String>> {
        let range = self.step.clone().map(|text| RangeSpec { text, index: None });
        if range.is_some() {
            Filter::new(trace, &FilterSpec { range, ..FilterSpec::default() })
                .map_err(|error| Misuse(anyhow!("--step: {error}")))?;
        }
        Ok(self.step.clone())
    }
}
