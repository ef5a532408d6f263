//! HIP's error codes, and the last error of each thread.

use std::{
    cell::Cell,
    ffi::{CStr, c_char},
};

use wavetank_device::{Error as DeviceError, FaultKind};
use wavetank_object::Error as ObjectError;

use crate::types::Out;

/// A `hipError_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(i32);

macro_rules! codes {
    ($($number:literal $name:literal $text:literal $(=> $constant:ident)?;)*) => {
        impl Code {
            $($(pub const $constant: Self = Self($number);)?)*
        }
        const CODES: &[(i32, &CStr, &CStr)] = &[$(($number, $name, $text)),*];
    };
}

codes! {
    0 c"hipSuccess" c"no error" => SUCCESS;
    1 c"hipErrorInvalidValue" c"invalid argument" => INVALID_VALUE;
    2 c"hipErrorOutOfMemory" c"out of memory" => OUT_OF_MEMORY;
    3 c"hipErrorNotInitialized" c"initialization error" => NOT_INITIALIZED;
    4 c"hipErrorDeinitialized" c"the runtime is shutting down";
    5 c"hipErrorProfilerDisabled" c"the profiler is disabled";
    6 c"hipErrorProfilerNotInitialized" c"the profiler is not initialized";
    7 c"hipErrorProfilerAlreadyStarted" c"the profiler has already started";
    8 c"hipErrorProfilerAlreadyStopped" c"the profiler has already stopped";
    9 c"hipErrorInvalidConfiguration" c"invalid configuration argument" => INVALID_CONFIGURATION;
    12 c"hipErrorInvalidPitchValue" c"invalid pitch argument" => INVALID_PITCH;
    13 c"hipErrorInvalidSymbol" c"invalid device symbol" => INVALID_SYMBOL;
    17 c"hipErrorInvalidDevicePointer" c"invalid device pointer";
    21 c"hipErrorInvalidMemcpyDirection" c"invalid copy direction" => INVALID_DIRECTION;
    35 c"hipErrorInsufficientDriver" c"the driver is too old";
    52 c"hipErrorMissingConfiguration" c"the launch was not configured" => MISSING_CONFIGURATION;
    53 c"hipErrorPriorLaunchFailure" c"an earlier launch failed";
    98 c"hipErrorInvalidDeviceFunction" c"invalid device function" => INVALID_FUNCTION;
    100 c"hipErrorNoDevice" c"no device";
    101 c"hipErrorInvalidDevice" c"invalid device ordinal" => INVALID_DEVICE;
    200 c"hipErrorInvalidImage" c"invalid kernel image" => INVALID_IMAGE;
    201 c"hipErrorInvalidContext" c"invalid context" => INVALID_CONTEXT;
    202 c"hipErrorContextAlreadyCurrent" c"the context is already current";
    205 c"hipErrorMapFailed" c"mapping failed";
    206 c"hipErrorUnmapFailed" c"unmapping failed";
    207 c"hipErrorArrayIsMapped" c"the array is mapped";
    208 c"hipErrorAlreadyMapped" c"already mapped";
    209 c"hipErrorNoBinaryForGpu" c"no kernel image for this GPU" => NO_BINARY;
    210 c"hipErrorAlreadyAcquired" c"already acquired";
    211 c"hipErrorNotMapped" c"not mapped";
    212 c"hipErrorNotMappedAsArray" c"not mapped as an array";
    213 c"hipErrorNotMappedAsPointer" c"not mapped as a pointer";
    214 c"hipErrorECCNotCorrectable" c"uncorrectable ECC error";
    215 c"hipErrorUnsupportedLimit" c"unsupported limit" => UNSUPPORTED_LIMIT;
    216 c"hipErrorContextAlreadyInUse" c"the context is in use";
    217 c"hipErrorPeerAccessUnsupported" c"peer access is not supported";
    218 c"hipErrorInvalidKernelFile" c"invalid kernel file";
    219 c"hipErrorInvalidGraphicsContext" c"invalid graphics context";
    300 c"hipErrorInvalidSource" c"invalid kernel source";
    301 c"hipErrorFileNotFound" c"file not found" => FILE_NOT_FOUND;
    302 c"hipErrorSharedObjectSymbolNotFound" c"undefined symbol in a code object" => UNDEFINED_SYMBOL;
    303 c"hipErrorSharedObjectInitFailed" c"a code object failed to initialize";
    304 c"hipErrorOperatingSystem" c"an operating system call failed" => OPERATING_SYSTEM;
    400 c"hipErrorInvalidHandle" c"invalid resource handle" => INVALID_HANDLE;
    401 c"hipErrorIllegalState" c"illegal state" => ILLEGAL_STATE;
    500 c"hipErrorNotFound" c"named symbol not found" => NOT_FOUND;
    600 c"hipErrorNotReady" c"device not ready" => NOT_READY;
    700 c"hipErrorIllegalAddress" c"illegal memory access" => ILLEGAL_ADDRESS;
    701 c"hipErrorLaunchOutOfResources" c"the launch needs too many resources" => OUT_OF_RESOURCES;
    702 c"hipErrorLaunchTimeOut" c"the launch timed out" => TIMEOUT;
    704 c"hipErrorPeerAccessAlreadyEnabled" c"peer access is already enabled";
    705 c"hipErrorPeerAccessNotEnabled" c"peer access is not enabled";
    708 c"hipErrorSetOnActiveProcess" c"cannot be set while the device is active";
    709 c"hipErrorContextIsDestroyed" c"the context is destroyed";
    710 c"hipErrorAssert" c"device-side assert triggered" => ASSERT;
    712 c"hipErrorHostMemoryAlreadyRegistered" c"the host memory is already registered" => ALREADY_REGISTERED;
    713 c"hipErrorHostMemoryNotRegistered" c"the host memory is not registered" => NOT_REGISTERED;
    719 c"hipErrorLaunchFailure" c"launch failure" => LAUNCH_FAILURE;
    720 c"hipErrorCooperativeLaunchTooLarge" c"too many blocks in a cooperative launch" => COOPERATIVE_TOO_LARGE;
    801 c"hipErrorNotSupported" c"operation not supported" => NOT_SUPPORTED;
    900 c"hipErrorStreamCaptureUnsupported" c"not allowed during stream capture" => CAPTURE_UNSUPPORTED;
    901 c"hipErrorStreamCaptureInvalidated" c"the stream capture has failed" => CAPTURE_INVALIDATED;
    902 c"hipErrorStreamCaptureMerge" c"would merge two stream captures" => CAPTURE_MERGE;
    903 c"hipErrorStreamCaptureUnmatched" c"the capture began on another stream" => CAPTURE_UNMATCHED;
    904 c"hipErrorStreamCaptureUnjoined" c"the capture has unjoined work" => CAPTURE_UNJOINED;
    905 c"hipErrorStreamCaptureIsolation" c"depends on work outside the capture" => CAPTURE_ISOLATION;
    906 c"hipErrorStreamCaptureImplicit" c"would make the null stream depend on a capture" => CAPTURE_IMPLICIT;
    907 c"hipErrorCapturedEvent" c"the event was recorded during a capture" => CAPTURED_EVENT;
    908 c"hipErrorStreamCaptureWrongThread" c"the capture began on another thread" => CAPTURE_WRONG_THREAD;
    910 c"hipErrorGraphExecUpdateFailure" c"the graph cannot be updated" => GRAPH_UPDATE_FAILED;
    911 c"hipErrorInvalidChannelDescriptor" c"invalid channel descriptor";
    912 c"hipErrorInvalidTexture" c"invalid texture";
    999 c"hipErrorUnknown" c"unknown error" => UNKNOWN;
    1052 c"hipErrorRuntimeMemory" c"a memory call of the runtime failed";
    1053 c"hipErrorRuntimeOther" c"a call of the runtime failed";
}

/// A code, and what to tell the user if the code alone would leave them guessing.
pub struct Error {
    pub code: Code,
    pub cause: Option<String>,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Code {
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error { code: self, cause: Some(cause.into()) }
    }

    fn texts(self) -> Option<(&'static CStr, &'static CStr)> {
        CODES.iter().find(|entry| entry.0 == self.0).map(|entry| (entry.1, entry.2))
    }
}

impl Error {
    /// For a lookup. Libraries probe with those, so the answer `absent` is ordinary and needs no explanation.
    pub fn quiet_if(self, absent: Code) -> Self {
        if self.code == absent { absent.into() } else { self }
    }

    /// For a call whose code for this error is not the usual one.
    pub fn renamed(self, usual: Code, own: Code) -> Self {
        Self { code: if self.code == usual { own } else { self.code }, ..self }
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Self { code, cause: None }
    }
}

/// Fails with `hipErrorInvalidValue` unless `condition` holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Code::INVALID_VALUE.into()) }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        let code = match &error {
            // The report went to stderr when it happened.
            DeviceError::Fault(fault) => return fault_code(fault.kind).into(),
            DeviceError::Config(_) => Code::NOT_INITIALIZED,
            DeviceError::OutOfMemory { .. } => Code::OUT_OF_MEMORY,
            DeviceError::AlreadyMapped { .. } => Code::ALREADY_REGISTERED,
            DeviceError::Object(ObjectError::WrongGpu { .. } | ObjectError::UnknownGpu(_)) => Code::NO_BINARY,
            DeviceError::Object(ObjectError::UndefinedSymbol(_)) => Code::UNDEFINED_SYMBOL,
            DeviceError::Object(_) => Code::INVALID_IMAGE,
            DeviceError::Translation(_) => Code::NO_BINARY,
            DeviceError::NotFound(_) => Code::NOT_FOUND,
            DeviceError::Shape(_) => Code::INVALID_CONFIGURATION,
            DeviceError::LaunchBounds(_) => Code::LAUNCH_FAILURE,
            DeviceError::TooMuchLds { .. } | DeviceError::Arguments(_) | DeviceError::Range(_) => Code::INVALID_VALUE,
            DeviceError::Resources(_) => Code::OUT_OF_RESOURCES,
            DeviceError::NotResident { .. } => Code::COOPERATIVE_TOO_LARGE,
            DeviceError::Unsupported(_) => Code::NOT_SUPPORTED,
            DeviceError::NoSuchStream => Code::INVALID_HANDLE,
            DeviceError::Thread(_) => Code::OPERATING_SYSTEM,
        };
        code.because(error.to_string())
    }
}

fn fault_code(kind: FaultKind) -> Code {
    match kind {
        FaultKind::Memory | FaultKind::StackOverflow => Code::ILLEGAL_ADDRESS,
        FaultKind::Assert => Code::ASSERT,
        FaultKind::Timeout | FaultKind::Hang => Code::TIMEOUT,
        _ => Code::LAUNCH_FAILURE,
    }
}

thread_local! {
    static LAST: Cell<Code> = const { Cell::new(Code::SUCCESS) };
}

/// Keeps a failure until the thread asks for it.
pub fn remember(code: Code) {
    if code != Code::NOT_READY {
        LAST.set(code);
    }
}

pub fn take_last() -> Result<Code> {
    Ok(LAST.replace(Code::SUCCESS))
}

pub fn peek_last() -> Result<Code> {
    Ok(LAST.get())
}

pub fn name(code: Code) -> Result<*const c_char> {
    Ok(code.texts().map_or(c"hipErrorUnknown", |texts| texts.0).as_ptr())
}

pub fn text(code: Code) -> Result<*const c_char> {
    Ok(code.texts().map_or(c"unknown error", |texts| texts.1).as_ptr())
}

pub fn driver_name(code: Code, out: Out<*const c_char>) -> Result {
    out.set(code.texts().ok_or(Code::INVALID_VALUE)?.0.as_ptr())
}

pub fn driver_text(code: Code, out: Out<*const c_char>) -> Result {
    out.set(code.texts().ok_or(Code::INVALID_VALUE)?.1.as_ptr())
}
