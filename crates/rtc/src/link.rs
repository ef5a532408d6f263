//! Linking bitcode into a code object.

use std::fs;

use crate::{Error, Result, build, wavetank};

/// `hipJitInputLLVMBitcode`.
const BITCODE: u32 = 100;
/// The types below bitcode are NVIDIA's, and there is none above SPIR-V.
const SPIR_V: u32 = 103;

#[derive(Default)]
pub struct Link {
    inputs: Vec<Vec<u8>>,
    code: Vec<u8>,
}

impl Link {
    pub fn add(&mut self, kind: u32, bytes: Vec<u8>) -> Result {
        if bytes.is_empty() || !(BITCODE..=SPIR_V).contains(&kind) {
            return Err(Error::InvalidInput);
        } else if kind != BITCODE {
            eprintln!("wavetank: hiprtc: linking bundles, archives or SPIR-V is not supported without AMD's libhiprtc");
            return Err(Error::InvalidInput);
        }
        self.inputs.push(bytes);
        Ok(())
    }

    /// The code, which lasts as long as the link does.
    pub fn complete(&mut self) -> Result<&[u8]> {
        let folder = tempfile::tempdir().map_err(|_| Error::Internal)?;
        let mut command = wavetank(&["stand-in", "link-bitcode"]);
        for (index, bytes) in self.inputs.iter().enumerate() {
            let path = folder.path().join(format!("{index}.bc"));
            fs::write(&path, bytes).map_err(|_| Error::Internal)?;
            command.arg(path);
        }
        let mut log = String::new();
        let Some(code) = build(&mut command, &folder.path().join("output"), &mut log) else {
            eprint!("wavetank: hiprtc: linking failed\n{log}");
            return Err(Error::Linking);
        };
        self.code = code;
        Ok(&self.code)
    }
}
