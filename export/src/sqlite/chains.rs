//! Numbers the stacks of calls, and finds each call's before its row is written.

use cutrace_ffi::calls::source_of_call;
use cutrace_model::{Api, ApiCall, Detail, Event, Kinds, NameId, Nanos, Selection, Source, StackId, Trace};
use hashbrown::HashMap;

use super::ids::Ids;

/// The table that has a stack's frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ChainTable {
    Os,
    Cuda,
    Python,
}

/// The stack of a backtrace or of Python, and the call's name.
pub fn chain_of(trace: &Trace, event: &Event) -> Option<((ChainTable, StackId), NameId)> {
    if let Detail::Backtrace { stack, call } = event.detail {
        let is_of_os = source_of_call(trace.names.get(call)) == Source::Osrt;
        Some(((if is_of_os { ChainTable::Os } else { ChainTable::Cuda }, stack), call))
    } else if let Detail::PythonStack { stack, call } = event.detail {
        Some(((ChainTable::Python, stack), call))
    } else {
        None
    }
}

#[derive(Default)]
pub struct Chains {
    /// Calls with one stack share its id.
    ids: HashMap<(ChainTable, StackId), i64>,
    /// By a call's globalTid, start and name.
    of_calls: HashMap<(i64, Nanos, NameId), i64>,
    /// Those of the driver calls that the runtime made, by globalTid and correlation id.
    of_nested_calls: HashMap<(i64, u64), i64>,
}

impl Chains {
    /// A trace without stacks is not read for this.
    pub fn read(ids: &Ids) -> Self {
        let (trace, mut chains) = (ids.trace, Self::default());
        if trace.stacks.iter().all(|(_, frames)| frames.is_empty()) {
            return chains;
        }
        trace.for_each_selected(&Selection::of(Kinds::OTHERS), |event| {
            let Some((chain, call)) = chain_of(trace, event) else { return };
            let id = chains.id_of(chain);
            if chain.0 != ChainTable::Python {
                chains.of_calls.insert((ids.global_tid(event.thread), event.start, call), id);
            }
        });
        if chains.ids.keys().any(|chain| chain.0 == ChainTable::Cuda) {
            trace.for_each_selected(&Selection::of(Kinds::CUDA_CALLS), |event| {
                if let Detail::ApiCall(call @ ApiCall { api: Api::DriverForRuntime, .. }) = event.detail
                    && let Some(id) = chains.of_call(ids.global_tid(event.thread), event.start, call.name)
                {
                    chains.of_nested_calls.insert((ids.global_tid(event.thread), call.correlation), id);
                }
            });
        }
        chains
    }

    pub fn id_of(&mut self, chain: (ChainTable, StackId)) -> i64 {
        let next = self.ids.len() as i64 + 1;
        *self.ids.entry(chain).or_insert(next)
    }

    #[inline]
    pub fn of_call(&self, global_tid: i64, start: Nanos, name: NameId) -> Option<i64> {
        self.of_calls.get(&(global_tid, start, name)).copied()
    }

    /// A call of the runtime gets the stack of a driver call inside it.
    #[inline]
    pub fn of_cuda_call(&self, global_tid: i64, start: Nanos, call: &ApiCall) -> Option<i64> {
        let nested = self
            .of_nested_calls
            .get(&(global_tid, call.correlation))
            .filter(|_| call.api != Api::DriverForRuntime);
        nested.copied().or_else(|| self.of_call(global_tid, start, call.name))
    }
}
