//! One finding, and when it matters. Users' scripts read the names of the fields here.

use cutrace_model::Nanos;
use cutrace_text::duration;
use serde::Serialize;

use crate::diagnosis::Site;
use crate::diagnosis::savings::Cure;
use crate::memory::size;

/// A finding needs this share of the steady time.
pub const LEAST_PERCENT: u64 = 5;
const LEAST_NANOS: u64 = 1_000_000;

#[derive(Serialize)]
pub struct Finding {
    /// Stays the same when the words change. docs/analyze.md lists them.
    pub kind: &'static str,
    pub title: String,
    /// The title without what may change from one part of a long trace to the next.
    #[serde(skip)]
    pub(in crate::diagnosis) topic: String,
    /// The share of the steady time from which it matters.
    #[serde(skip)]
    pub(in crate::diagnosis) least_percent: u64,
    /// The time at stake. With several GPUs or processes, that of the one where it is most.
    pub time_ns: u64,
    /// Its share of the time without start-up, shutdown and waiting for requests.
    pub percent: f64,
    /// The time of which `percent` is a share.
    #[serde(skip)]
    pub whole_ns: u64,
    /// For a finding about memory, which has no time: the bytes that have piled up, or that were refused.
    pub bytes: Option<u64>,
    /// At most how much shorter the run would be without the cause. `None` if that cannot be told.
    pub saving_ns: Option<u64>,
    /// The median step then.
    pub step_p50_ns: Option<u64>,
    #[serde(skip)]
    pub(in crate::diagnosis) cure: Cure,
    pub evidence: Vec<String>,
    pub remedy: &'static str,
    /// Where its longest case is.
    pub start_ns: i64,
    pub end_ns: i64,
    #[serde(skip)]
    pub site: Site,
}

impl Finding {
    /// `longest` is a length and a start.
    pub(in crate::diagnosis) fn new(
        kind: &'static str,
        title: String,
        (nanos, steady): (u64, u64),
        longest: (u64, Nanos),
        remedy: &'static str,
    ) -> Self {
        Self {
            kind,
            topic: title.clone(),
            least_percent: LEAST_PERCENT,
            title,
            time_ns: nanos,
            percent: percent_of(nanos, steady),
            whole_ns: steady.max(nanos),
            bytes: None,
            saving_ns: None,
            step_p50_ns: None,
            cure: Cure::Unknown,
            evidence: Vec::new(),
            remedy,
            start_ns: longest.1.0,
            end_ns: longest.1.0.saturating_add_unsigned(longest.0),
            site: Site::default(),
        }
    }

    /// What it costs, as a large figure and a small one. A finding about memory has at most a size.
    pub fn stake(&self) -> [String; 2] {
        match self.bytes {
            None if self.time_ns > 0 => [format!("{:.1}%", self.percent), duration(self.time_ns as i64)],
            bytes => [bytes.map(size).unwrap_or_default(), String::new()],
        }
    }

    /// Such as "5.0 ms (12.5%): " and its title.
    pub fn headline(&self) -> String {
        match self.stake() {
            [size, _] if size.is_empty() => self.title.clone(),
            [size, time] if time.is_empty() => format!("{size}: {}", self.title),
            [share, time] => format!("{time} ({share}): {}", self.title),
        }
    }

    /// `example` is a length and a start.
    pub(in crate::diagnosis) fn of_memory(
        kind: &'static str,
        title: String,
        bytes: Option<u64>,
        example: (u64, Nanos),
        remedy: &'static str,
    ) -> Self {
        Self { bytes, ..Self::new(kind, title, (0, 0), example, remedy) }
    }

    pub(in crate::diagnosis) fn mattering_from(self, least_percent: u64) -> Self {
        Self { least_percent, ..self }
    }

    pub(in crate::diagnosis) fn at(self, site: Site) -> Self {
        Self { site, ..self }
    }

    pub(in crate::diagnosis) fn cured_by(self, cure: Cure) -> Self {
        Self { cure, ..self }
    }

    pub(in crate::diagnosis) fn with(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}

fn percent_of(nanos: u64, steady: u64) -> f64 {
    (1000.0 * nanos as f64 / steady.max(nanos).max(1) as f64).round() / 10.0
}

pub fn reaches(nanos: u64, steady: u64, percent: u64) -> bool {
    nanos >= LEAST_NANOS && nanos >= steady / 100 * percent
}

pub fn matters(nanos: u64, steady: u64) -> bool {
    reaches(nanos, steady, LEAST_PERCENT)
}

/// `None` if they matter in their parts, but not in the whole.
pub fn add_up(all: Vec<Finding>, steady: u64) -> Option<Finding> {
    let time_ns = all.iter().map(|finding| finding.time_ns).sum();
    let least_percent = all.iter().map(|finding| finding.least_percent).min()?;
    let saving_ns = all.iter().filter_map(|finding| finding.saving_ns).reduce(u64::saturating_add);
    let worst = all.into_iter().max_by_key(|finding| finding.time_ns)?;
    reaches(time_ns, steady, least_percent).then(|| Finding {
        time_ns,
        percent: percent_of(time_ns, steady),
        whole_ns: steady.max(time_ns),
        saving_ns,
        ..worst
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_of_parts_must_reach_their_own_share_of_the_whole() {
        const SECOND: u64 = 1_000_000_000;
        let percent_of_whole = |least_percent, whole_seconds| {
            let part = || {
                Finding::new("", String::new(), (SECOND, 2 * SECOND), (0, Nanos(0)), "")
                    .mattering_from(least_percent)
            };
            add_up(vec![part(), part()], whole_seconds * SECOND).map(|finding| finding.percent)
        };
        assert_eq!([percent_of_whole(20, 10), percent_of_whole(20, 20)], [Some(20.0), None]);
        assert_eq!([percent_of_whole(1, 200), percent_of_whole(1, 400)], [Some(1.0), None]);
    }
}
