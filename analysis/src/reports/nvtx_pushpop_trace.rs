//! Every push/pop range, in the order in which it started.

use super::nesting::{LEVELS_SHOWN, Ranges};
use super::report::{Aggregator, Report};
use crate::table::{Cell, Rows, Table};
use cutrace_model::{Detail, Event, Style, Trace};

const COLUMNS: &str = "Start (ns),End (ns),Duration (ns),DurChild (ns),DurNonChild (ns),Name,PID,TID,Lvl,NumChild,RangeId,\
    ParentId,RangeStack,NameTree";

#[derive(Clone)]
struct PushPopTrace(Ranges);

pub fn start(arguments: &[String]) -> Box<dyn Report> {
    Box::new(PushPopTrace(Ranges::new(arguments)))
}

impl Aggregator for PushPopTrace {
    fn observe(&mut self, trace: &Trace, event: &Event) {
        if matches!(event.detail, Detail::Range(_, Style::PushPop { .. })) {
            self.0.observe(trace, event);
        }
    }

    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
    }

    fn table(self, trace: &Trace) -> Table<'_> {
        let mut ranges = self.0;
        ranges.nest();
        let remarks = ranges.left_out.remarks().into_iter().chain(ranges.too_deep(0..ranges.all.len()));
        let rows = Rows::made_on_demand(ranges.all.len(), move |at| {
            let range = &ranges.all[at];
            let (nanos, name) = (range.end.since(range.start), range.name.text(trace));
            vec![
                range.start.into(),
                range.end.into(),
                nanos.into(),
                range.children_nanos.into(),
                nanos.saturating_sub(range.children_nanos).into(),
                name.clone().into(),
                Cell::id(range.thread.0),
                Cell::id(range.thread.2),
                u64::from(range.level).into(),
                u64::from(range.children).into(),
                Cell::Id(at as u64 + 1),
                range.parent.map(|parent| Cell::id(parent + 1)).into(),
                ranges.stack(at).into(),
                // Not dashes, which a spreadsheet would take for a formula.
                ("..".repeat(range.level.min(LEVELS_SHOWN) as usize) + &name).into(),
            ]
        });
        Table::new(COLUMNS, rows).remarking(remarks)
    }
}
