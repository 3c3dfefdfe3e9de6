//! Plain rows with names in place of ids, which `cutrace query` and the Python package both show.
//!
//! Users' scripts read the names of the views and of their columns, so a new column goes after the others.

mod columns;
mod gpu;
mod host;
mod idle;
mod steps;
mod value;
mod view;

use cutrace_model::{Event, Filter, Kinds, Selection, Trace};

pub use self::columns::{Column, ColumnType};
pub use self::value::{Name, Texts, Value};
pub use self::view::View;
use crate::steps::Steps;
use crate::timeline::Timeline;

impl View {
    pub fn columns(self) -> Vec<Column> {
        match self {
            Self::Kernels => gpu::KERNELS,
            Self::Copies => gpu::COPIES,
            Self::Calls => host::CALLS,
            Self::Ranges => host::RANGES,
            Self::Steps => steps::COLUMNS,
            Self::Idle => idle::COLUMNS,
        }
        .concat()
    }
}

/// Visits the rows of those `views` that have a row for each event, until the first error. It keeps to the trace's filter.
pub fn of_events<E>(
    trace: &Trace,
    views: &[View],
    mut visit: impl FnMut(View, &[Value]) -> Result<(), E>,
) -> Result<(), E> {
    let mut row = Vec::new();
    let kinds = views.iter().map(|view| match view {
        View::Kernels | View::Copies => Kinds::GPU_WORK,
        View::Calls => Kinds::OS_CALLS.and(Kinds::CUDA_CALLS).and(Kinds::OTHERS),
        View::Ranges => Kinds::RANGES,
        View::Steps | View::Idle => Kinds::NONE,
    });
    let selection = Selection::of(kinds.fold(Kinds::NONE, Kinds::and));
    let visit_event = |event: &Event| {
        let is_wanted = |view: &View| views.contains(view);
        let Some(view) = gpu::view_of(event).or_else(|| host::view_of(event)).filter(is_wanted) else {
            return Ok(());
        };
        row.clear();
        match event.gpu_work() {
            Some(work) => gpu::fill(&mut row, trace, event, work),
            None => host::fill(&mut row, trace, event),
        }
        visit(view, &row)
    };
    trace.try_read(&selection, visit_event)
}

/// Visits the rows of those `views` that the diagnosis gives. The arguments are those of
/// [`Diagnosis::of_trace`](crate::diagnosis::Diagnosis::of_trace), whose figures the rows add up to.
pub fn of_timeline<E>(
    trace: &Trace,
    filter: Option<&Filter>,
    most_works: u64,
    step_name: Option<&str>,
    views: &[View],
    mut visit: impl FnMut(View, &[Value]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut parts, mut outcome) = (Vec::new(), Ok(()));
    Timeline::read_in_parts(trace, filter, most_works, &mut |mut timeline| {
        if outcome.is_ok() {
            timeline.step_name = step_name.map(String::from);
            let steps = Steps::find(&timeline);
            if views.contains(&View::Idle) {
                outcome = idle::visit_all(&timeline, steps.as_ref(), &mut |row| visit(View::Idle, row));
            }
            parts.push((timeline.start, steps));
        }
    });
    outcome?;
    parts.sort_by_key(|part| part.0);
    let mut parts: Vec<_> = parts.into_iter().map(|part| part.1).collect();
    let alike =
        Steps::most_alike(parts.iter().map(Option::as_ref)).into_iter().filter_map(|at| parts[at].take());
    match Steps::join(alike.collect()).filter(|_| views.contains(&View::Steps)) {
        Some(all) => steps::visit_all(trace, &all, &mut |row| visit(View::Steps, row)),
        None => Ok(()),
    }
}
