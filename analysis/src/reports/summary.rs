//! The shape that most reports share: events grouped by a key, with statistics of their durations or sizes.

use std::cmp::Reverse;
use std::hash::Hash;

use hashbrown::HashMap;

use super::caveats::LeftOut;
use super::report::{Aggregator, merge_groups};
use crate::distribution::{Distribution, end_first_reading};
use crate::table::{Cell, Rows, Table};
use crate::texts::sort_by_key_and_text;
use cutrace_model::{Event, Operation, Trace};

/// Enough for a million steps, in 8 MB.
const MOST_KEPT_VALUES: usize = 1 << 20;

pub const STATISTICS: [&str; 5] = ["Avg", "Med", "Min", "Max", "StdDev"];

/// Such as "KAvg (ns),KMed (ns),...".
pub fn statistics_columns(prefix: &str, unit: &str) -> String {
    STATISTICS.map(|title| format!("{prefix}{title} ({unit})")).join(",")
}

/// The cells under [`statistics_columns`]. They are empty if there is no value.
pub fn statistics(times: &Distribution) -> [Cell; 5] {
    let decimal = |value| Cell::Decimal(value, 1);
    match times.count {
        0 => [const { Cell::Empty }; 5],
        _ => [
            decimal(times.mean()),
            decimal(times.median()),
            times.min.into(),
            times.max.into(),
            decimal(times.standard_deviation()),
        ],
    }
}

#[derive(Clone, Copy)]
pub enum Measure {
    Time,
    /// Of a copy or a memset.
    Size,
}

impl Measure {
    fn of(self, event: &Event) -> Option<u64> {
        match self {
            Self::Time => event.duration(),
            Self::Size => match event.gpu_work()?.operation {
                Operation::Copy(copy) => Some(copy.bytes),
                Operation::Memset { bytes, .. } => Some(bytes),
                Operation::Kernel(_) | Operation::Graph | Operation::CommandBuffer { .. } => None,
            },
        }
    }

    fn columns(self, count: &str) -> String {
        match self {
            Self::Time => format!("Time (%),Total Time (ns),{count},{}", statistics_columns("", "ns")),
            Self::Size => format!("Total (MB),{count},{}", statistics_columns("", "MB")),
        }
    }

    /// `all` is the total of every group of its section.
    fn figures(self, group: &Distribution, all: f64) -> Vec<Cell> {
        match self {
            Self::Time => {
                let share = Cell::Decimal(100.0 * group.total as f64 / all.max(1.0), 1);
                [share, group.total.into(), group.count.into()].into_iter().chain(statistics(group)).collect()
            }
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

#[derive(Clone)]
pub struct Summary<Key, Select> {
    measure: Measure,
    /// The title of the column of counts.
    count_column: &'static str,
    key_columns: &'static str,
    select: Select,
    describe: fn(&Trace, &Key) -> Vec<String>,
    section_of: fn(&Key) -> usize,
    groups: HashMap<Key, Distribution>,
    /// How many more values the groups may keep.
    room: usize,
    left_out: LeftOut,
    is_second_reading: bool,
}

impl<Key, Select: FnMut(&Trace, &Event) -> Option<Key>> Summary<Key, Select> {
    /// `select` gives the key of each event that counts, and `describe` a key's cells under `key_columns`.
    pub fn new(
        measure: Measure,
        count_column: &'static str,
        key_columns: &'static str,
        select: Select,
        describe: fn(&Trace, &Key) -> Vec<String>,
    ) -> Self {
        let (groups, left_out) = Default::default();
        Self {
            measure,
            count_column,
            key_columns,
            select,
            describe,
            section_of: |_| 0,
            groups,
            room: MOST_KEPT_VALUES,
            left_out,
            is_second_reading: false,
        }
    }

    /// Puts the rows in the order of their sections, and makes each share one of its own section's total.
    pub fn in_sections(self, section_of: fn(&Key) -> usize) -> Self {
        Self { section_of, ..self }
    }
}

impl<Key, Select> Aggregator for Summary<Key, Select>
where
    Key: Hash + Eq + Clone + Send + 'static,
    Select: FnMut(&Trace, &Event) -> Option<Key> + Clone + Send + 'static,
{
    fn observe(&mut self, trace: &Trace, event: &Event) {
        let Some(key) = (self.select)(trace, event) else { return };
        match (self.measure.of(event), self.is_second_reading) {
            (Some(value), false) => self.groups.entry(key).or_default().add_within(value, &mut self.room),
            (Some(value), true) => {
                if let Some(group) = self.groups.get_mut(&key) {
                    group.add_again(value);
                }
            }
            (None, false) => self.left_out.add(event),
            (None, true) => {}
        }
    }

    fn merge(&mut self, other: Self) {
        if self.is_second_reading {
            merge_groups(&mut self.groups, other.groups, Distribution::merge_again);
        } else {
            merge_groups(&mut self.groups, other.groups, Distribution::merge);
            self.left_out.merge(other.left_out);
        }
    }

    fn needs_another_reading(&mut self) -> bool {
        let was_second = std::mem::replace(&mut self.is_second_reading, true);
        !was_second && end_first_reading(self.groups.values_mut())
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let (measure, section_of, mut totals) = (self.measure, self.section_of, HashMap::<usize, f64>::new());
        for (key, group) in &self.groups {
            *totals.entry(section_of(key)).or_default() += group.total as f64;
        }
        let (mut groups, describe) = (Vec::from_iter(self.groups), self.describe);
        sort_by_key_and_text(
            &mut groups,
            |(key, group)| (section_of(key), Reverse(group.total)),
            |(key, _)| describe(trace, key).join("\0"),
        );
        let rows = Rows::of(groups, move |(key, group)| {
            measure
                .figures(group, totals[&section_of(key)])
                .into_iter()
                .chain(describe(trace, key).into_iter().map(Cell::Text))
                .collect()
        });
        Table::new(&format!("{},{}", measure.columns(self.count_column), self.key_columns), rows)
            .remarking(self.left_out.remarks())
    }
}
