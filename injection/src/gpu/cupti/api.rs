//! The functions of the libcupti that we chose.

use core::ffi::CStr;
use std::error::Error;
use std::path::PathBuf;
use std::sync::OnceLock;

use cutrace_ffi::cupti::{
    self, BufferCompleted, BufferRequested, Callback, CuptiResult, SUCCESS, UnifiedMemoryConfig,
};
use cutrace_ffi::wire::notice::NoticeKind;
use cutrace_ffi::{Ptr, Text};
use libloading::os::unix::Library;

use super::search::Location;
use super::unavailable::Unavailable;
use crate::sys::sanitizers;
use crate::sys::symbols::{self, Object};

/// Set once libcupti has been loaded.
pub static API: OnceLock<Api> = OnceLock::new();

pub fn check(result: CuptiResult) -> Result<(), CuptiResult> {
    if result == SUCCESS { Ok(()) } else { Err(result) }
}

macro_rules! api {
    ($($field:ident = $symbol:literal($($type:ty),*);)*) => {
        pub struct Api {
            pub path: PathBuf,
            /// We loaded this libcupti; the program had not.
            is_private: bool,
            pub version: u32,
            /// A libcupti without this can still time work.
            pub configure_unified_memory: Option<unsafe extern "C" fn(*mut UnifiedMemoryConfig, u32) -> CuptiResult>,
            /// It came with CUDA 11.1.
            pub graph_node_id: Option<unsafe extern "C" fn(Ptr, *mut u64) -> CuptiResult>,
            $(pub $field: unsafe extern "C" fn($($type),*) -> CuptiResult,)*
        }

        impl Api {
            /// # Safety
            /// `location` is a libcupti.
            unsafe fn open(location: &Location) -> Result<Self, libloading::Error> {
                // SAFETY: the rows state CUPTI's signatures, and the library is never unloaded.
                unsafe {
                    let library = Library::open(Some(&location.path), libc::RTLD_LAZY | libc::RTLD_NODELETE)?;
                    Ok(Self {
                        path: location.path.clone(),
                        is_private: !location.is_loaded,
                        version: 0,
                        configure_unified_memory: library.get(c"cuptiActivityConfigureUnifiedMemoryCounter").ok().map(|symbol| *symbol),
                        graph_node_id: library.get(c"cuptiGetGraphNodeId").ok().map(|symbol| *symbol),
                        $($field: *library.get($symbol)?,)*
                    })
                }
            }
        }
    };
}

api! {
    get_version = c"cuptiGetVersion"(*mut u32);
    result_string = c"cuptiGetResultString"(CuptiResult, *mut Text);
    take_last_error = c"cuptiGetLastError"();
    timestamp = c"cuptiGetTimestamp"(*mut u64);
    subscribe = c"cuptiSubscribe"(*mut Ptr, Callback, Ptr);
    unsubscribe = c"cuptiUnsubscribe"(Ptr);
    callback_name = c"cuptiGetCallbackName"(u32, u32, *mut Text);
    enable_callback = c"cuptiEnableCallback"(u32, Ptr, u32, u32);
    register_buffers = c"cuptiActivityRegisterCallbacks"(BufferRequested, BufferCompleted);
    enable = c"cuptiActivityEnable"(u32);
    disable = c"cuptiActivityDisable"(u32);
    flush = c"cuptiActivityFlushAll"(u32);
    next_record = c"cuptiActivityGetNextRecord"(*mut u8, usize, *mut *const u32);
    take_dropped = c"cuptiActivityGetNumDroppedRecords"(Ptr, u32, *mut usize);
    get_attribute = c"cuptiActivityGetAttribute"(u32, *mut usize, *mut usize);
    set_attribute = c"cuptiActivitySetAttribute"(u32, *mut usize, *const usize);
    finalise = c"cuptiFinalize"();
}

impl Api {
    pub fn load(location: Location) -> Result<Self, Unavailable> {
        // SAFETY: the search or the user has named it as a libcupti.
        let mut api = unsafe { Self::open(&location) }.map_err(|error| {
            let text = error.source().map_or(error.to_string(), ToString::to_string);
            Unavailable { kind: NoticeKind::CuptiUnloadable, value: 0, text }
        })?;
        // SAFETY: it has just been opened, for good.
        unsafe { sanitizers::hide_thread_storage_of(api.get_version as Ptr) };
        // Without its version, neither its records nor its faults are known.
        // SAFETY: the call stores one number.
        match check(unsafe { (api.get_version)(&mut api.version) }) {
            Ok(()) => Ok(api),
            Err(error) => Err(api.unavailable(error)),
        }
    }

    /// Why CUPTI cannot be used, after it has answered `error`.
    pub fn unavailable(&self, error: CuptiResult) -> Unavailable {
        let kind = match error {
            cupti::ERROR_MULTIPLE_SUBSCRIBERS | cupti::ERROR_MAX_LIMIT_REACHED => NoticeKind::CuptiInUse,
            cupti::ERROR_INSUFFICIENT_PRIVILEGES | cupti::ERROR_VIRTUALIZED_INSUFFICIENT_PRIVILEGES => {
                NoticeKind::CuptiNotPermitted
            }
            cupti::ERROR_INVALID_DEVICE | cupti::ERROR_NOT_COMPATIBLE | cupti::ERROR_NOT_INITIALIZED => {
                NoticeKind::CuptiUnsuited
            }
            _ => NoticeKind::CuptiFailed,
        };
        Unavailable {
            kind,
            value: error.into(),
            text: format!("{} answered {}", self.path.display(), self.describe(error)),
        }
    }

    /// The error's name, such as CUPTI_ERROR_NOT_INITIALIZED.
    pub fn describe(&self, error: CuptiResult) -> String {
        // SAFETY: it answers with a constant.
        let name = unsafe { text(|out| (self.result_string)(error, out)) };
        name.map_or(format!("error {error}"), |name| name.to_string_lossy().into())
    }
}

/// # Safety
/// `query` stores a constant string when it succeeds.
pub unsafe fn text(query: impl FnOnce(*mut Text) -> CuptiResult) -> Option<&'static CStr> {
    let mut text = core::ptr::null();
    // SAFETY: the caller's promise.
    (query(&mut text) == SUCCESS && !text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// The function that the program means by `name`. It may have loaded another libcupti after we loaded ours.
pub fn next_definition(name: &CStr) -> Option<Ptr> {
    let private = API.get().filter(|api| api.is_private).map(|api| api.get_version as Ptr);
    symbols::search_loaded(|objects| {
        let definitions = objects.skip(1).filter_map(|object| Some((object, object.own_function(name)?)));
        let is_private =
            |object: &Object| private.is_some() && object.function(c"cuptiGetVersion") == private;
        let (_, function) = definitions.min_by_key(|(object, _)| is_private(object))?;
        Some(function)
    })
}
