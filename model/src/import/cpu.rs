//! An export's scheduling and stacks.

use hashbrown::HashMap;

use super::export::Export;
use super::scan::{OWN, Scan};
use crate::switches::Switches;
use crate::{Detail, Event, Frame, Metadata, StackId, Stacks, ThreadState};

const BACKTRACES: &str = "CUTRACE_BACKTRACES";

/// The `threadState` that cutrace's exports give each of [`ThreadState::ALL`].
pub const THREAD_STATES: [u64; 5] = [0, 1, 6, 2, 5];

pub fn read_stacks(export: &mut Export, metadata: &mut Metadata) {
    export.sample_stacks = stacks_in(export, "SAMPLING_CALLCHAINS", &mut metadata.stacks);
    if export.database.has_table(BACKTRACES) {
        for table in ["OSRT_CALLCHAINS", "CUDA_CALLCHAINS", "CUTRACE_PYTHON_CALLCHAINS"] {
            let stacks = stacks_in(export, table, &mut metadata.stacks);
            export.call_stacks.extend(stacks);
        }
    }
}

/// Adds the table's stacks, each of which has a row for each frame. Returns them by their ids there.
fn stacks_in(export: &Export, table: &str, stacks: &mut Stacks) -> HashMap<u64, StackId> {
    let (mut by_id, mut current, mut frames) = (HashMap::new(), None, Vec::new());
    let mut finish = |id: Option<u64>, frames: &mut Vec<Frame>| {
        if let Some(id) = id {
            by_id.insert(id, stacks.add(frames));
        }
        frames.clear();
    };
    let sql = "SELECT * FROM chosen ORDER BY id, stackDepth";
    export.database.query(table, "id symbol module stackDepth", sql, |row| {
        if current != Some(row.count(0)) {
            finish(current.replace(row.count(0)), &mut frames);
        }
        frames.push(Frame { function: export.string(row.number(1)), module: export.string(row.number(2)) });
    });
    finish(current, &mut frames);
    by_id
}

pub fn read_events(scan: Scan, visit: &mut dyn FnMut(&Event)) {
    let Scan { export, metadata, .. } = scan;
    // Other programs' numbers for a state are not known to mean the same.
    let (mut switches, is_ours) = (Switches::default(), export.database.has_table(BACKTRACES));
    let columns = "globalTid start cpu isSchedIn threadState rowid";
    scan.query("SCHED_EVENTS", columns, "ORDER BY start, rowid", |row| {
        let told = THREAD_STATES
            .iter()
            .position(|&number| is_ours && number == row.count(4))
            .map(|at| ThreadState::ALL[at]);
        let state =
            if row.count(3) != 0 { ThreadState::Running } else { told.unwrap_or(ThreadState::Stopped) };
        if let Some(place) = row.number(0).and_then(|tid| export.thread(Some(tid))).zip(row.time(1)) {
            switches.add(metadata, place, state, row.count(2) as u32, visit);
        }
    });
    switches.close_all(metadata, visit);

    scan.events("COMPOSITE_EVENTS", "id cpu", visit, |row| {
        Some(Detail::Sample {
            stack: *export.sample_stacks.get(&row.count(OWN))?,
            cpu: row.count(OWN + 1) as u32,
        })
    });
    scan.events(BACKTRACES, "callchainId nameId", visit, |row| {
        let stack = *export.call_stacks.get(&row.count(OWN))?;
        Some(Detail::Backtrace { stack, call: export.string(row.number(OWN + 1)) })
    });
    scan.events("CUTRACE_PYTHON_STACKS", "callchainId nameId", visit, |row| {
        let stack = *export.call_stacks.get(&row.count(OWN))?;
        Some(Detail::PythonStack { stack, call: export.string(row.number(OWN + 1)) })
    });
}
