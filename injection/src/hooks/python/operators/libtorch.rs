//! The private functions of libtorch that we call. None of them can throw an exception.

use cutrace_ffi::{Ptr, Text};
use libloading::os::unix::Library;

/// The address of an `at::RecordFunction`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct RecordFunction(pub u64);

/// Returns a `std::unique_ptr`, which C cannot declare. Make one with [`start_callback`].
pub type Start = unsafe extern "C" fn();
pub type End = extern "C" fn(RecordFunction, Ptr);

/// Makes a [`Start`] of a `fn(RecordFunction) -> Ptr`. The caller passes the address of the result, on x86-64 as a first
/// argument, and on aarch64 in x8.
macro_rules! start_callback {
    ($begin:path) => {{
        unsafe extern "C" fn store(result: *mut Ptr, function: RecordFunction) -> *mut Ptr {
            // SAFETY: the caller has made room for the result.
            unsafe { result.write($begin(function)) };
            result
        }
        #[unsafe(naked)]
        unsafe extern "C" fn start() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!("jmp {}", sym store);
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!("mov x1, x0", "mov x0, x8", "b {}", sym store);
        }
        start
    }};
}
pub(super) use start_callback;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Operators, forward and backward.
    Operators,
    /// The blocks of `record_function`.
    Blocks,
}

/// `at::RecordFunctionCallback`
#[repr(C)]
struct Callback {
    start: Start,
    end: Option<End>,
    probability: f64,
    /// By `at::RecordScope`.
    scopes: [bool; 10],
    needs_inputs: bool,
    /// Two more flags, and room for any that a later version adds.
    rest: [bool; 21],
}

#[derive(Clone, Copy)]
pub struct Libtorch {
    add: unsafe extern "C" fn(Callback) -> u64,
    remove: unsafe extern "C" fn(u64),
    pub name: unsafe extern "C" fn(RecordFunction) -> Text,
    /// The sequence number that autograd will give out next on this thread.
    pub next_sequence: unsafe extern "C" fn() -> u64,
    /// The address that an argument has in place of a tensor that was not given.
    pub undefined_tensor: u64,
}

impl Libtorch {
    /// A mangled name fixes its function's arguments.
    pub fn find() -> Option<Self> {
        // SAFETY: the library is only looked for, and Python never unloads it.
        unsafe {
            let library = Library::open(Some("libtorch_cpu.so"), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
            Some(Self {
                add: *library.get(c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE").ok()?,
                remove: *library.get(c"_ZN2at14removeCallbackEm").ok()?,
                name: *library.get(c"_ZNK2at14RecordFunction4nameEv").ok()?,
                next_sequence: *library.get(c"_ZN2at15sequence_number4peekEv").ok()?,
                undefined_tensor: *library.get::<Ptr>(c"_ZN3c1019UndefinedTensorImpl10_singletonE").ok()?
                    as u64,
            })
        }
    }

    /// Returns the callback's handle.
    pub fn add_callback(&self, scope: Scope, start: Start, end: Option<End>) -> u64 {
        const FUNCTION: usize = 0;
        const BACKWARD_FUNCTION: usize = 1;
        const USER_SCOPE: usize = 7;
        let needs_inputs = scope == Scope::Operators;
        let wanted: &[usize] = if needs_inputs { &[FUNCTION, BACKWARD_FUNCTION] } else { &[USER_SCOPE] };
        let scopes = core::array::from_fn(|scope| wanted.contains(&scope));
        // SAFETY: the structure is passed in memory, and begins as theirs does.
        unsafe {
            (self.add)(Callback { start, end, probability: 1.0, scopes, needs_inputs, rest: [false; 21] })
        }
    }

    pub fn remove_callback(&self, handle: u64) {
        // SAFETY: it takes any number.
        unsafe { (self.remove)(handle) }
    }
}
