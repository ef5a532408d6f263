//! Multiplies two bf16 matrices on an AMD GPU and checks the product on the CPU.
//!
//! This is an ordinary HIP host program: it knows `libamdhip64.so` and nothing of wavetank.

use std::{
    error::Error,
    ffi::{CStr, c_char, c_void},
    process::ExitCode,
    ptr::null_mut,
};

use libloading::Library;

const M: usize = 256;
const N: usize = 192;
const K: usize = 320;
const TILE: usize = 32;

const CODE: [(&str, &[u8]); 3] = [
    ("gfx90a", include_bytes!("../gfx90a.hsaco")),
    ("gfx942", include_bytes!("../gfx942.hsaco")),
    ("gfx950", include_bytes!("../gfx950.hsaco")),
];

type Handle = *mut c_void;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Calls a HIP function, given each argument with its C type, and returns early if it fails.
macro_rules! hip {
    ($library:ident.$name:ident($($value:expr => $type:ty),*)) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($name))?;
        let status = function($($value),*);
        if status != 0 {
            return Err(format!("{} returned {status}", stringify!($name)).into());
        }
    }};
}

/// Multiples of 1/8 in -2..2. They are exact in bf16, and so is any sum of their products in f32.
fn matrix(length: usize, seed: u32) -> Vec<f32> {
    let step = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    std::iter::successors(Some(seed), step).take(length).map(|state| (state >> 27) as f32 / 8.0 - 2.0).collect()
}

fn upload(library: &Library, values: &[f32]) -> Result<Handle> {
    let bf16: Vec<u16> = values.iter().map(|value| (value.to_bits() >> 16) as u16).collect();
    let (mut buffer, bytes) = (null_mut(), size_of_val(&*bf16));
    // SAFETY: the signatures are HIP's, and both buffers hold `bytes` bytes.
    unsafe {
        hip!(library.hipMalloc(&mut buffer => *mut Handle, bytes => usize));
        hip!(library.hipMemcpyHtoD(buffer => Handle, bf16.as_ptr() => *const u16, bytes => usize));
    }
    Ok(buffer)
}

fn gpu_name(library: &Library) -> Result<String> {
    const ARCH_NAME_OFFSET: usize = 1160;
    let mut properties = [0u64; 184];
    // SAFETY: `properties` has the size and alignment of `hipDeviceProp_t`, whose `gcnArchName` ends in a zero.
    let name = unsafe {
        hip!(library.hipGetDevicePropertiesR0600(properties.as_mut_ptr() => *mut u64, 0 => i32));
        CStr::from_ptr(properties.as_ptr().byte_add(ARCH_NAME_OFFSET).cast())
    };
    Ok(name.to_str()?.split(':').next().unwrap_or_default().to_owned())
}

fn multiply(library: &Library, code: &[u8], a: &[f32], b: &[f32]) -> Result<Vec<f32>> {
    let mut product = vec![0f32; M * N];
    let bytes = size_of_val(&*product);
    let (mut a, mut b, mut c) = (upload(library, a)?, upload(library, b)?, null_mut());
    let (mut n, mut k) = (N as u32, K as u32);
    let (mut module, mut kernel) = (null_mut(), null_mut());
    // SAFETY: the signatures are HIP's, `arguments` matches matmul.hip, and `c` is as large as `product`.
    unsafe {
        hip!(library.hipMalloc(&mut c => *mut Handle, bytes => usize));
        hip!(library.hipModuleLoadData(&mut module => *mut Handle, code.as_ptr() => *const u8));
        hip!(library.hipModuleGetFunction(
            &mut kernel => *mut Handle, module => Handle, c"matmul".as_ptr() => *const c_char
        ));
        let mut arguments: [Handle; 5] =
            [(&raw mut a).cast(), (&raw mut b).cast(), (&raw mut c).cast(), (&raw mut n).cast(), (&raw mut k).cast()];
        hip!(library.hipModuleLaunchKernel(
            kernel => Handle,
            (N / TILE) as u32 => u32, (M / TILE) as u32 => u32, 1 => u32,
            256 => u32, 1 => u32, 1 => u32,
            0 => u32, null_mut() => Handle, arguments.as_mut_ptr() => *mut Handle, null_mut() => *mut Handle
        ));
        hip!(library.hipMemcpyDtoH(product.as_mut_ptr() => *mut f32, c => Handle, bytes => usize));
    }
    Ok(product)
}

fn run() -> Result<()> {
    // SAFETY: loading the HIP library runs only its own initialisers.
    let library = unsafe { Library::new("libamdhip64.so") }
        .map_err(|_| "libamdhip64.so did not load; without ROCm, start this program through `wavetank run --`")?;
    let gpu = gpu_name(&library)?;
    let (_, code) = CODE.iter().find(|(name, _)| *name == gpu).ok_or(format!("this example has no code for {gpu}"))?;
    let (a, b) = (matrix(M * K, 1), matrix(K * N, 2));
    for (index, got) in multiply(&library, code, &a, &b)?.into_iter().enumerate() {
        let (row, column) = (index / N, index % N);
        let expected: f32 = (0..K).map(|step| a[row * K + step] * b[step * N + column]).sum();
        if got != expected {
            return Err(format!("C[{row}][{column}] is {got}, not {expected}").into());
        }
    }
    println!("bf16 matmul, {M} x {K} by {K} x {N}, on {gpu}: all {} values are right", M * N);
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("matmul: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
