use wavetank_translate::{Options, translate_file};

use crate::{Error, Gpu};

/// Does what `wavetank translate` does: rewrites a code object, or a fat binary, so that `host` can run it.
///
/// If any kernel cannot be translated, the error names each instruction at fault.
///
/// ```
/// use wavetank::{Device, Gpu};
///
/// let code = wavetank::translate(&std::fs::read("../../fixtures/small.hipfb")?, Gpu::Gfx942)?;
/// let device = Device::new(Gpu::Gfx942)?;
/// let data = device.upload(&[1u32, 2, 3])?;
/// device.load(&code)?.kernel("scale")?.launch([1, 1, 1], [3, 1, 1]).buffer(&data).value(10u32).run()?;
/// assert_eq!(data.to_vec(), [10, 20, 30]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn translate(code: &[u8], host: Gpu) -> Result<Vec<u8>, Error> {
    let translation = translate_file("the code", code, None, host.target(), Options::default());
    Ok(translation.map_err(|error| Error(error.into()))?.object)
}
