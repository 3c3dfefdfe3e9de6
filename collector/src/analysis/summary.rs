//! The shape that most reports share: events grouped by a key, with statistics of their durations or sizes.

use std::hash::Hash;

use hashbrown::HashMap;

use super::distribution::Distribution;
use super::reports::Report;
use super::table::{Cell, Rows, Table};
use crate::model::{Detail, Event, Operation, Trace};
use crate::text::counted;

#[derive(Clone, Copy)]
pub enum Measure {
    Time,
    /// Of a copy or a memset.
    Size,
}

impl Measure {
    fn of(self, event: &Event) -> Option<u64> {
        match (self, &event.detail) {
            (Self::Time, _) => event.duration(),
            (Self::Size, Detail::GpuWork(work)) => match work.operation {
                Operation::Copy(copy) => Some(copy.bytes),
                Operation::Memset { bytes, .. } => Some(bytes),
                _ => None,
            },
            (Self::Size, _) => None,
        }
    }

    fn columns(self, count: &'static str) -> Vec<&'static str> {
        match self {
            Self::Time => vec![
                "Time (%)",
                "Total Time (ns)",
                count,
                "Avg (ns)",
                "Med (ns)",
                "Min (ns)",
                "Max (ns)",
                "StdDev (ns)",
            ],
            Self::Size => {
                vec!["Total (MB)", count, "Avg (MB)", "Med (MB)", "Min (MB)", "Max (MB)", "StdDev (MB)"]
            }
        }
    }

    /// `all` is the total of every group.
    fn figures(self, group: &Distribution, all: f64) -> Vec<Cell> {
        match self {
            Self::Time => vec![
                Cell::Decimal(100.0 * group.total as f64 / all.max(1.0), 1),
                group.total.into(),
                group.count.into(),
                Cell::Decimal(group.mean(), 1),
                Cell::Decimal(group.median(), 1),
                group.min.into(),
                group.max.into(),
                Cell::Decimal(group.standard_deviation(), 1),
            ],
            Self::Size => {
                let sizes = [
                    group.mean(),
                    group.median(),
                    group.min as f64,
                    group.max as f64,
                    group.standard_deviation(),
                ];
                [Cell::megabytes(group.total as f64), group.count.into()]
                    .into_iter()
                    .chain(sizes.map(Cell::megabytes))
                    .collect()
            }
        }
    }
}

pub struct Summary<Key, Select> {
    measure: Measure,
    /// The title of the column of counts.
    count_column: &'static str,
    key_columns: &'static [&'static str],
    select: Select,
    describe: fn(&Trace, &Key) -> Vec<String>,
    groups: HashMap<Key, Distribution>,
    unfinished: u64,
    cut: u64,
    is_second_reading: bool,
}

impl<Key: Hash + Eq + 'static, Select: FnMut(&Trace, &Event) -> Option<Key> + 'static> Summary<Key, Select> {
    /// `select` gives the key of each event that counts, and `describe` a key's cells under `key_columns`.
    pub fn boxed(
        measure: Measure,
        count_column: &'static str,
        key_columns: &'static [&'static str],
        select: Select,
        describe: fn(&Trace, &Key) -> Vec<String>,
    ) -> Box<dyn Report> {
        let groups = HashMap::new();
        Box::new(Self {
            measure,
            count_column,
            key_columns,
            select,
            describe,
            groups,
            unfinished: 0,
            cut: 0,
            is_second_reading: false,
        })
    }
}

impl<Key: Hash + Eq, Select: FnMut(&Trace, &Event) -> Option<Key>> Report for Summary<Key, Select> {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        let Some(key) = (self.select)(trace, event) else { return };
        match (self.measure.of(event), self.is_second_reading) {
            (Some(value), false) => self.groups.entry(key).or_default().add(value),
            (Some(value), true) => {
                self.groups.get_mut(&key).into_iter().for_each(|group| group.add_again(value))
            }
            (None, false) if event.cut.is_any() => self.cut += 1,
            (None, false) => self.unfinished += 1,
            (None, true) => {}
        }
    }

    fn needs_another_reading(&mut self) -> bool {
        let was_second = std::mem::replace(&mut self.is_second_reading, true);
        !was_second
            && self.groups.values_mut().fold(false, |needed, group| group.needs_second_reading() | needed)
    }

    fn table(self: Box<Self>, trace: &Trace) -> Table {
        let all: f64 = self.groups.values().map(|group| group.total as f64).sum();
        let mut groups: Vec<_> =
            self.groups.into_iter().map(|(key, group)| ((self.describe)(trace, &key), group)).collect();
        groups.sort_unstable_by(|a, b| b.1.total.cmp(&a.1.total).then_with(|| a.0.cmp(&b.0)));
        let (measure, count) = (self.measure, groups.len());
        let row = move |index: usize| {
            let (key, group) = &groups[index];
            measure.figures(group, all).into_iter().chain(key.iter().cloned().map(Cell::Text)).collect()
        };
        let left_out =
            [(self.unfinished, "that never finished"), (self.cut, "cut by an edge of the capture")];
        let remark =
            |(count, why)| (count > 0).then(|| format!("Left out: {} {why}.", counted(count, "event")));
        Table {
            columns: [&self.measure.columns(self.count_column), self.key_columns].concat(),
            rows: Rows::made_on_demand(count, row),
            remarks: left_out.into_iter().filter_map(remark).collect(),
        }
    }
}
