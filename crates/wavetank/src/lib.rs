//! Run AMD GPU kernels on a machine with no GPU.
//!
//! Make a [`Device`], load a code object, fill [`Buffer`]s, launch a [`Kernel`] and read the results back. All of it
//! happens in this process, and a program can have any number of devices.
//!
//! ```
//! use wavetank::{Device, ErrorKind, Gpu};
//!
//! // extern "C" __global__ void scale(unsigned *data, unsigned factor), which multiplies each element
//! let code = std::fs::read("../../fixtures/small.hipfb")?;
//!
//! let device = Device::new(Gpu::Gfx950)?;
//! let scale = device.load(&code)?.kernel("scale")?;
//! let data = device.upload(&[1u32, 2, 3, 4, 5, 6])?;
//!
//! scale.launch([2, 1, 1], [3, 1, 1]).buffer(&data).value(10u32).run()?;
//! assert_eq!(data.to_vec(), [10, 20, 30, 40, 50, 60]);
//!
//! // One workgroup too many reads past the end. That is an error, and the device stays usable.
//! let error = scale.launch([3, 1, 1], [3, 1, 1]).buffer(&data).value(1u32).run().unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::MemoryFault);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod buffer;
mod compile;
mod device;
mod error;
mod files;
mod finding;
mod kernel;
mod translate;

pub use buffer::Buffer;
pub use compile::{CompileError, compile};
pub use device::{Device, DeviceBuilder, Gpu};
pub use error::{Error, ErrorKind};
pub use finding::Finding;
pub use kernel::{Kernel, Launch, Module};
pub use translate::translate;
