//! HIP's error codes, and the last error of each thread.

use std::{
    cell::{Cell, RefCell},
    ffi::{CStr, c_char},
};

use wavetank_device::{Error as DeviceError, FaultKind};
use wavetank_object::Error as ObjectError;

use crate::types::Out;

/// A `hipError_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(i32);

struct Description {
    code: Code,
    name: &'static CStr,
    text: &'static CStr,
}

macro_rules! codes {
    ($($number:literal $name:literal $text:literal $(=> $constant:ident)?;)*) => {
        impl Code {
            $($(pub const $constant: Self = Self($number);)?)*
        }
        const CODES: &[Description] = &[$(Description { code: Code($number), name: $name, text: $text }),*];
    };
}

// The texts are the ones that ROCm 7.2.4 returns, because programs and their tests look for them in messages.
codes! {
    0 c"hipSuccess" c"no error" => SUCCESS;
    1 c"hipErrorInvalidValue" c"invalid argument" => INVALID_VALUE;
    2 c"hipErrorOutOfMemory" c"out of memory" => OUT_OF_MEMORY;
    3 c"hipErrorNotInitialized" c"initialization error" => NOT_INITIALIZED;
    4 c"hipErrorDeinitialized" c"driver shutting down";
    5 c"hipErrorProfilerDisabled" c"profiler disabled while using external profiling tool";
    6 c"hipErrorProfilerNotInitialized" c"profiler is not initialized";
    7 c"hipErrorProfilerAlreadyStarted" c"profiler already started";
    8 c"hipErrorProfilerAlreadyStopped" c"profiler already stopped";
    9 c"hipErrorInvalidConfiguration" c"invalid configuration argument" => INVALID_CONFIGURATION;
    12 c"hipErrorInvalidPitchValue" c"invalid pitch argument" => INVALID_PITCH;
    13 c"hipErrorInvalidSymbol" c"invalid device symbol" => INVALID_SYMBOL;
    17 c"hipErrorInvalidDevicePointer" c"invalid device pointer" => INVALID_DEVICE_POINTER;
    21 c"hipErrorInvalidMemcpyDirection" c"invalid copy direction for memcpy" => INVALID_DIRECTION;
    35 c"hipErrorInsufficientDriver" c"driver version is insufficient for runtime version";
    52 c"hipErrorMissingConfiguration" c"__global__ function call is not configured" => MISSING_CONFIGURATION;
    53 c"hipErrorPriorLaunchFailure" c"unspecified launch failure in prior launch";
    98 c"hipErrorInvalidDeviceFunction" c"invalid device function" => INVALID_FUNCTION;
    100 c"hipErrorNoDevice" c"no ROCm-capable device is detected" => NO_DEVICE;
    101 c"hipErrorInvalidDevice" c"invalid device ordinal" => INVALID_DEVICE;
    200 c"hipErrorInvalidImage" c"device kernel image is invalid" => INVALID_IMAGE;
    201 c"hipErrorInvalidContext" c"invalid device context" => INVALID_CONTEXT;
    202 c"hipErrorContextAlreadyCurrent" c"context is already current context";
    205 c"hipErrorMapFailed" c"mapping of buffer object failed";
    206 c"hipErrorUnmapFailed" c"unmapping of buffer object failed";
    207 c"hipErrorArrayIsMapped" c"array is mapped";
    208 c"hipErrorAlreadyMapped" c"resource already mapped";
    209 c"hipErrorNoBinaryForGpu" c"no kernel image is available for execution on the device" => NO_BINARY;
    210 c"hipErrorAlreadyAcquired" c"resource already acquired";
    211 c"hipErrorNotMapped" c"resource not mapped";
    212 c"hipErrorNotMappedAsArray" c"resource not mapped as array";
    213 c"hipErrorNotMappedAsPointer" c"resource not mapped as pointer";
    214 c"hipErrorECCNotCorrectable" c"uncorrectable ECC error encountered";
    215 c"hipErrorUnsupportedLimit" c"limit is not supported on this architecture" => UNSUPPORTED_LIMIT;
    216 c"hipErrorContextAlreadyInUse" c"exclusive-thread device already in use by a different thread";
    217 c"hipErrorPeerAccessUnsupported" c"peer access is not supported between these two devices";
    218 c"hipErrorInvalidKernelFile" c"invalid kernel file";
    219 c"hipErrorInvalidGraphicsContext" c"invalid OpenGL or DirectX context";
    300 c"hipErrorInvalidSource" c"device kernel image is invalid";
    301 c"hipErrorFileNotFound" c"file not found" => FILE_NOT_FOUND;
    302 c"hipErrorSharedObjectSymbolNotFound" c"shared object symbol not found" => UNDEFINED_SYMBOL;
    303 c"hipErrorSharedObjectInitFailed" c"shared object initialization failed";
    304 c"hipErrorOperatingSystem" c"OS call failed or operation not supported on this OS" => OPERATING_SYSTEM;
    400 c"hipErrorInvalidHandle" c"invalid resource handle" => INVALID_HANDLE;
    401 c"hipErrorIllegalState" c"the operation cannot be performed in the present state" => ILLEGAL_STATE;
    500 c"hipErrorNotFound" c"named symbol not found" => NOT_FOUND;
    600 c"hipErrorNotReady" c"device not ready" => NOT_READY;
    700 c"hipErrorIllegalAddress" c"an illegal memory access was encountered" => ILLEGAL_ADDRESS;
    701 c"hipErrorLaunchOutOfResources" c"too many resources requested for launch" => OUT_OF_RESOURCES;
    702 c"hipErrorLaunchTimeOut" c"the launch timed out and was terminated" => TIMEOUT;
    704 c"hipErrorPeerAccessAlreadyEnabled" c"peer access is already enabled" => PEER_ALREADY_ENABLED;
    705 c"hipErrorPeerAccessNotEnabled" c"peer access has not been enabled" => PEER_NOT_ENABLED;
    708 c"hipErrorSetOnActiveProcess" c"cannot set while device is active in this process";
    709 c"hipErrorContextIsDestroyed" c"context is destroyed" => DESTROYED;
    710 c"hipErrorAssert" c"device-side assert triggered" => ASSERT;
    712 c"hipErrorHostMemoryAlreadyRegistered"
        c"part or all of the requested memory range is already mapped" => ALREADY_REGISTERED;
    713 c"hipErrorHostMemoryNotRegistered"
        c"pointer does not correspond to a registered memory region" => NOT_REGISTERED;
    719 c"hipErrorLaunchFailure" c"unspecified launch failure" => LAUNCH_FAILURE;
    720 c"hipErrorCooperativeLaunchTooLarge" c"too many blocks in cooperative launch" => COOPERATIVE_TOO_LARGE;
    801 c"hipErrorNotSupported" c"operation not supported" => NOT_SUPPORTED;
    900 c"hipErrorStreamCaptureUnsupported" c"operation not permitted when stream is capturing" => CAPTURE_UNSUPPORTED;
    901 c"hipErrorStreamCaptureInvalidated"
        c"operation failed due to a previous error during capture" => CAPTURE_INVALIDATED;
    902 c"hipErrorStreamCaptureMerge"
        c"operation would result in a merge of separate capture sequences" => CAPTURE_MERGE;
    903 c"hipErrorStreamCaptureUnmatched" c"capture was not ended in the same stream as it began" => CAPTURE_UNMATCHED;
    904 c"hipErrorStreamCaptureUnjoined" c"capturing stream has unjoined work" => CAPTURE_UNJOINED;
    905 c"hipErrorStreamCaptureIsolation"
        c"dependency created on uncaptured work in another stream" => CAPTURE_ISOLATION;
    906 c"hipErrorStreamCaptureImplicit"
        c"operation would make the legacy stream depend on a capturing blocking stream" => CAPTURE_IMPLICIT;
    907 c"hipErrorCapturedEvent"
        c"operation not permitted on an event last recorded in a capturing stream" => CAPTURED_EVENT;
    908 c"hipErrorStreamCaptureWrongThread"
        c"attempt to terminate a thread-local capture sequence from another thread" => CAPTURE_WRONG_THREAD;
    910 c"hipErrorGraphExecUpdateFailure"
        c"the graph update was not performed because it included changes which violated \
          constraints specific to instantiated graph update"
        => GRAPH_UPDATE_FAILED;
    911 c"hipErrorInvalidChannelDescriptor" c"invalid resource description of texture passed to the api";
    912 c"hipErrorInvalidTexture" c"invalid texture object passed to the api";
    999 c"hipErrorUnknown" c"unknown error" => UNKNOWN;
    1052 c"hipErrorRuntimeMemory" c"runtime memory call returned error";
    1053 c"hipErrorRuntimeOther" c"runtime call other than memory returned error";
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

    fn description(self) -> Option<&'static Description> {
        CODES.iter().find(|description| description.code == self)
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
            DeviceError::Object(
                ObjectError::WrongGpu { .. } | ObjectError::WrongMode { .. } | ObjectError::UnknownGpu(_),
            ) => Code::NO_BINARY,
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
            DeviceError::Sharing(_) => Code::INVALID_VALUE,
            DeviceError::NoSuchStream | DeviceError::OtherGpu { .. } => Code::INVALID_HANDLE,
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
    static LAST_CAUSE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Keeps a failure until the thread asks for it.
pub fn remember(Error { code, cause }: Error) {
    if code != Code::NOT_READY {
        LAST.set(code);
        // A destructor can make a call after the thread's storage has gone.
        let _ = LAST_CAUSE.try_with(|last| last.replace(cause.unwrap_or_default()));
    }
}

pub fn take_cause() -> String {
    LAST_CAUSE.try_with(RefCell::take).unwrap_or_default()
}

pub fn take_last() -> Result<Code> {
    Ok(LAST.replace(Code::SUCCESS))
}

pub fn peek_last() -> Result<Code> {
    Ok(LAST.get())
}

/// The end of HIP's list has a name, but no text.
const END_OF_CODES: Code = Code(1054);

fn name_of(code: Code) -> Option<&'static CStr> {
    if code == END_OF_CODES { Some(c"hipErrorTbd") } else { code.description().map(|description| description.name) }
}

fn text_of(code: Code) -> Option<&'static CStr> {
    code.description().map(|description| description.text)
}

pub fn name(code: Code) -> Result<*const c_char> {
    Ok(name_of(code).unwrap_or(c"hipErrorUnknown").as_ptr())
}

pub fn text(code: Code) -> Result<*const c_char> {
    Ok(text_of(code).unwrap_or(c"unknown error").as_ptr())
}

pub fn driver_name(code: Code, out: Out<*const c_char>) -> Result {
    out.set(name(code)?)?;
    require(name_of(code).is_some())
}

pub fn driver_text(code: Code, out: Out<*const c_char>) -> Result {
    out.set(text(code)?)?;
    require(text_of(code).is_some())
}
