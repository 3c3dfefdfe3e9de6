//! The driver itself: finding its functions, and asking it questions of our own.
//!
//! Runs in CUDA calls, dlsym, and our constructor and destructor.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use cutrace_ffi::cuda::{
    CAPTURE_MODE_RELAXED, CuResult, GRAPH_NODE_KERNEL, LEGACY_STREAM, PER_THREAD_STREAM,
};
use cutrace_ffi::{Ptr, Text};

use crate::runtime::thread::Thread;
use crate::runtime::{current, notify_once};
use crate::sys::escape;
use crate::sys::symbols::{self, Object};

/// The object in which a function was last found.
static DRIVER: AtomicPtr<Object> = AtomicPtr::new(ptr::null_mut());

/// The driver's function, unhooked, as an `Option` of a function pointer.
macro_rules! function {
    ($name:ident($($type:ty),*)) => {
        $crate::sys::symbols::cached!(unsafe extern "C" fn($($type),*) -> cutrace_ffi::cuda::CuResult, || {
            $crate::gpu::driver::find($crate::sys::symbols::c_name!($name))
        })
    };
}
pub(crate) use function;

/// Calls the driver, unhooked, with each argument written as `value => Type`. A function that an old driver
/// lacks gives an error, and is not looked for again.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
        static IS_MISSING: AtomicBool = AtomicBool::new(false);
        let function = if IS_MISSING.load(Relaxed) { None } else { $crate::gpu::driver::function!($name($($type),*)) };
        match function.map(|function| function($($argument),*)) {
            Some(cutrace_ffi::cuda::SUCCESS) => Ok(()),
            Some(error) => Err(error),
            None => {
                IS_MISSING.store(true, Relaxed);
                Err(cutrace_ffi::cuda::ERROR_NOT_FOUND)
            }
        }
    }};
}
pub(crate) use call;

/// The answer of a [`call`] that stores one.
///
/// # Safety
/// Zeros are a valid `T`, and so is whatever `function` stores.
pub unsafe fn query<T>(function: impl FnOnce(*mut T) -> Result<(), CuResult>) -> Result<T, CuResult> {
    // SAFETY: the caller's promise.
    let mut answer = unsafe { core::mem::zeroed() };
    function(&mut answer).map(|()| answer)
}

/// # Safety
/// The program has given the driver this stream, or is about to.
pub unsafe fn is_capturing(stream: Ptr) -> Result<bool, CuResult> {
    // SAFETY: the caller's promise.
    Ok(unsafe { query(|out| call!(cuStreamIsCapturing(stream => Ptr, out => *mut u32))) }? != 0)
}

/// The context's handle, or 0.
pub fn current_context() -> usize {
    // SAFETY: the call stores one handle.
    unsafe { query(|out| call!(cuCtxGetCurrent(out => *mut usize))) }.unwrap_or(0)
}

/// The context's handle, or 0.
///
/// # Safety
/// The driver has just accepted the stream.
pub unsafe fn context_of(stream: u64) -> usize {
    // SAFETY: the caller's promise.
    unsafe { query(|out| call!(cuStreamGetCtx(stream => u64, out => *mut usize))) }.unwrap_or(0)
}

/// Whether one of the graph's first nodes is a kernel.
///
/// # Safety
/// The driver has just accepted the graph.
pub unsafe fn has_kernel_node(graph: Ptr) -> bool {
    let mut nodes = [0usize; 64];
    let mut count = nodes.len();
    // SAFETY: the caller's promise. The first call stores at most `count` handles, and the second one number.
    unsafe {
        let type_of = |node: usize| query(|out| call!(cuGraphNodeGetType(node => usize, out => *mut u32)));
        call!(cuGraphGetNodes(graph => Ptr, nodes.as_mut_ptr() => *mut usize, &mut count => *mut usize))
            .is_ok()
            && nodes.into_iter().take(count).any(|node| type_of(node) == Ok(GRAPH_NODE_KERNEL))
    }
}

/// One stream. The handle of a default stream means another in each context, or in each thread too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue {
    pub stream: u64,
    context: usize,
    tid: u32,
}

impl Queue {
    pub const UNKNOWN: Self = Self { stream: 0, context: 0, tid: 0 };

    /// The context, if this is a default stream.
    pub fn context(self) -> Option<usize> {
        matches!(self.stream, LEGACY_STREAM | PER_THREAD_STREAM).then_some(self.context)
    }

    /// `stream` is not 0, and `context` gives the current one.
    #[inline]
    pub fn new(thread: &Thread, stream: u64, context: impl FnOnce() -> usize) -> Self {
        match stream {
            LEGACY_STREAM => Self { stream, context: context(), tid: 0 },
            PER_THREAD_STREAM => Self { stream, context: context(), tid: thread.tid() },
            _ => Self { stream, context: 0, tid: 0 },
        }
    }
}

/// Runs `work` with the context current.
///
/// # Safety
/// The context has not been destroyed.
pub(super) unsafe fn with_context<T>(
    context: Ptr,
    work: impl FnOnce() -> Result<T, CuResult>,
) -> Result<T, CuResult> {
    // SAFETY: the caller's promise, and the pop undoes our own push.
    unsafe {
        call!(cuCtxPushCurrent_v2(context => Ptr))?;
        escape::with_cleanup(work, || {
            let _ = query(|out| call!(cuCtxPopCurrent_v2(out => *mut Ptr)));
        })
    }
}

/// Runs `work` in the mode in which querying an event does not break another thread's graph capture.
pub(super) fn in_relaxed_capture_mode<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the call swaps one number with the thread's own.
    let exchange = |mode: &mut u32| unsafe { call!(cuThreadExchangeStreamCaptureMode(mode => *mut u32)) };
    let mut mode = CAPTURE_MODE_RELAXED;
    let exchanged = exchange(&mut mode);
    escape::with_cleanup(work, || {
        if exchanged.is_ok() {
            let _ = exchange(&mut mode);
        }
    })
}

pub fn find(symbol: &CStr) -> Option<Ptr> {
    let (object, address) = symbols::find_next(symbol)?;
    if !ptr::eq(DRIVER.swap(ptr::from_ref(object).cast_mut(), Relaxed), object) {
        // Hooks keep the driver's addresses, so it must never be unloaded.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the object is loaded already, so none of its code runs.
        current::hidden(|| unsafe { libc::dlopen(object.path().as_ptr(), flags) });
        report(object.path());
    }
    Some(address)
}

fn report(path: &CStr) {
    notify_once!(DriverLoaded, 0, path.to_bytes());
}

fn loaded() -> Option<&'static Object> {
    symbols::search_loaded(|objects| objects.filter(|object| object.is_named("libcuda.so")).last())
}

pub fn is_loaded() -> bool {
    loaded().is_some()
}

/// Covers a program that loads the driver and never calls it.
pub fn report_if_loaded() {
    if let Some(driver) = loaded() {
        report(driver.path());
    }
}

/// Whether `address` lies in a second library behind the driver that the program uses, as under WSL2 or a
/// GPU-sharing layer. Calls to it have been through our hooks already.
pub fn is_behind_a_shim(address: Ptr) -> bool {
    let base_of = |address: Ptr| {
        // SAFETY: zeros are a valid `Dl_info`, which is all that dladdr writes.
        unsafe {
            let mut info: libc::Dl_info = core::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then_some(info.dli_fbase)
        }
    };
    let front = symbols::find_next(c"cuInit").filter(|(object, _)| object.is_named("libcuda.so"));
    matches!((front.and_then(|front| base_of(front.1)), base_of(address)), (Some(front), Some(other)) if front != other)
}

/// Calls a function that answers with a string that the driver owns.
///
/// # Safety
/// `function` stores such a string when it succeeds.
pub unsafe fn query_text<'a>(function: impl FnOnce(*mut Text) -> Result<(), CuResult>) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    unsafe { query(function).ok().filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text)) }
}

/// The error's name, such as CUDA_ERROR_NO_DEVICE.
pub fn error_name(error: CuResult) -> &'static CStr {
    // SAFETY: it answers with a constant, and works without cuInit.
    unsafe { query_text(|out| call!(cuGetErrorName(error => CuResult, out => *mut Text))) }
        .unwrap_or_default()
}
