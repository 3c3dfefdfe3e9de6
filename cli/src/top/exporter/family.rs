//! The series of one metric, of which there are never more than a set number.

use std::collections::HashMap;
use std::time::Duration;

use cutrace_text::printable;
use prometheus::core::Collector;
use prometheus::{Opts, Registry};

use crate::top::update::OTHER;

/// A series gives up its place only after this long without news, by when any scraper has its last value.
const STALE_AFTER: Duration = Duration::from_secs(300);

pub struct Definition {
    pub name: &'static str,
    pub help: &'static str,
    pub labels: &'static [&'static str],
    /// How many series it may have, besides the one for all the others.
    pub most_series: usize,
}

/// Each series is registered by itself, since the crate's vectors would take the labels `12`, `3` for `1`, `23`.
pub struct Family<Metric> {
    definition: Definition,
    registry: Registry,
    make: fn(Opts) -> prometheus::Result<Metric>,
    /// By the values of their labels, each with when it last had news.
    series: HashMap<Vec<String>, (Metric, Duration)>,
    others: Option<Metric>,
}

impl<Metric: Collector + Clone + 'static> Family<Metric> {
    pub fn new(
        registry: &Registry,
        make: fn(Opts) -> prometheus::Result<Metric>,
        definition: Definition,
    ) -> Self {
        Self { definition, registry: registry.clone(), make, series: HashMap::new(), others: None }
    }

    /// The series with these labels, or if there is no room for it, the one whose labels are all `(other)`.
    pub fn series(&mut self, values: &[impl AsRef<str>], now: Duration) -> prometheus::Result<Metric> {
        let values: Vec<String> = values.iter().map(|value| printable(value.as_ref())).collect();
        if let Some((metric, last_used)) = self.series.get_mut(&values) {
            *last_used = now;
            return Ok(metric.clone());
        }
        if values.iter().any(|value| value != OTHER) && self.make_room(now)? {
            let metric = self.register(values.clone())?;
            self.series.insert(values, (metric.clone(), now));
            return Ok(metric);
        }
        let others = match self.others.take() {
            Some(others) => others,
            None => self.register(vec![OTHER.into(); values.len()])?,
        };
        Ok(self.others.insert(others).clone())
    }

    fn register(&self, values: Vec<String>) -> prometheus::Result<Metric> {
        let Definition { name, help, labels, .. } = self.definition;
        let labels = labels.iter().map(|&label| label.into()).zip(values).collect();
        let metric = (self.make)(Opts::new(name, help).const_labels(labels))?;
        self.registry.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    /// Returns whether there is room for another series.
    fn make_room(&mut self, now: Duration) -> prometheus::Result<bool> {
        if self.series.len() < self.definition.most_series {
            return Ok(true);
        }
        let stale = self.series.extract_if(|_, (_, last_used)| now >= *last_used + STALE_AFTER).next();
        let Some((_, (metric, _))) = stale else { return Ok(false) };
        self.registry.unregister(Box::new(metric))?;
        Ok(true)
    }
}
