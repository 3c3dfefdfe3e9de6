//! PyTorch's operators and `record_function` blocks as ranges, through the callbacks that its own profiler uses.
//!
//! That interface is private, and its structures move from version to version. So each process finds the fields with a
//! probe, and records nothing unless a known operator is then described rightly.

mod inputs;
mod libtorch;
mod probe;

use core::ptr::null_mut;
use std::sync::OnceLock;

use cutrace_ffi::calls::RangeClass;
use cutrace_ffi::nvtx::PayloadType;
use cutrace_ffi::python::Memory;
use cutrace_ffi::wire::record::{Annotation, AnnotationWithFields, Kind};
use cutrace_ffi::{Ptr, Text};

use self::inputs::{Fields, Places};
use self::libtorch::{Libtorch, RecordFunction, Scope, start_callback};
use crate::hooks::nvtx::domain::Domain;
use crate::hooks::nvtx::events;
use crate::hooks::nvtx::message::EventDescription;
use crate::runtime::current;
use crate::runtime::writer::Writer;
use crate::sys::own_memory::Direct;

struct Operators {
    libtorch: Libtorch,
    places: Places,
    domain: Domain,
}

static OPERATORS: OnceLock<Operators> = OnceLock::new();

fn start(libtorch: Libtorch, places: Places) {
    let domain = super::domain(RangeClass::OPERATORS);
    if OPERATORS.set(Operators { libtorch, places, domain }).is_ok() {
        libtorch.add_callback(Scope::Operators, start_callback!(begin_operator), Some(end_operator));
        libtorch.add_callback(Scope::Blocks, start_callback!(begin_block), Some(end_block));
    }
}

#[derive(Clone, Copy)]
struct Operator(&'static Operators, RecordFunction);

impl EventDescription for Operator {
    #[inline(always)]
    unsafe fn annotation(self, writer: Writer) -> Option<Annotation> {
        let Self(Operators { libtorch, places, .. }, function) = self;
        // SAFETY: the callback is in progress, and the probe has found the field.
        unsafe {
            let named = (libtorch.name)(function).annotation(writer)?;
            // A backward operator has the number of its forward one. An operator outside autograd has -1.
            Some(match Direct::new().value::<i64>(function.0, places.sequence)? {
                number @ 0.. => {
                    Annotation { payload_type: PayloadType::U64 as u64, payload: number as u64, ..named }
                }
                _ => named,
            })
        }
    }

    #[inline(always)]
    fn write(self, writer: Writer, kind: Kind, annotation: &Annotation) -> Option<()> {
        let (Self(operators, function), mut text) = (self, Fields::new());
        // SAFETY: the callback is in progress, so the inputs are alive, and the probe has found their fields.
        let described = operators.places.describe(&mut unsafe { Direct::new() }, function, &mut text);
        let fields = if described.is_some() { writer.name_of_bytes(text.bytes())?.into() } else { 0 };
        writer.record(kind, writer.now(), &AnnotationWithFields { annotation: *annotation, fields })
    }
}

fn begin_operator(function: RecordFunction) -> Ptr {
    super::modules::restore_later();
    if let Some(operators) = OPERATORS.get() {
        // SAFETY: the callback is in progress.
        unsafe { events::push_in(operators.domain, Operator(operators, function)) };
    }
    null_mut()
}

extern "C" fn end_operator(_: RecordFunction, _: Ptr) {
    if let Some(operators) = OPERATORS.get() {
        events::pop_in(operators.domain);
    }
}

/// An `at::ObserverContext`, which PyTorch keeps for us until the block has ended, and then deletes.
#[repr(C)]
struct OpenBlock {
    /// The two virtual destructors, of which the second also frees.
    destructors: &'static [unsafe extern "C" fn(*mut OpenBlock); 2],
    range: u64,
}

extern "C" fn destroy(_: *mut OpenBlock) {}

unsafe extern "C" fn delete(block: *mut OpenBlock) {
    // SAFETY: `begin_block` has boxed it, and PyTorch deletes it once.
    drop(unsafe { Box::from_raw(block) });
}

/// A block need not nest, and that of a collective ends on another thread. So it is a start/end range.
fn begin_block(function: RecordFunction) -> Ptr {
    let Some(operators) = OPERATORS.get() else { return null_mut() };
    // SAFETY: the callback is in progress, and the name is a C string.
    let range = unsafe { events::start::<Text>((operators.libtorch.name)(function)) };
    let block = current::hidden(|| Box::new(OpenBlock { destructors: &[destroy, delete], range }));
    block.map_or(null_mut(), |block| Box::into_raw(block).cast())
}

extern "C" fn end_block(_: RecordFunction, block: Ptr) {
    // SAFETY: it is what `begin_block` returned.
    if let Some(block) = unsafe { block.cast::<OpenBlock>().as_ref() } {
        events::end(block.range);
    }
}
