//! The render node's ioctls, as far as libdrm needs them in order to start, to map virtual memory, and to share it.

use bytemuck::Zeroable;

use crate::{Result, abi, calls::Arguments, driver::Driver, signal::TICKS_PER_SECOND};

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const CLOSE_HANDLE: u8 = 0x09;
const IMPORT: u8 = 0x2e;
const MAP_OFFSET: u8 = 0x41;
const INFO: u8 = 0x45;
const METADATA: u8 = 0x46;
const VIRTUAL_ADDRESS: u8 = 0x48;
const OPERATION: u8 = 0x50;

pub fn answer(driver: &Driver, number: u8, arguments: Arguments) -> Result {
    match number {
        VERSION => {
            let mut texts = arguments.read::<abi::DrmVersion>()?.texts;
            for (room, text) in texts.iter_mut().zip(["amdgpu", "0", "wavetank"]) {
                arguments.array::<u8>(room.ptr, room.length as usize).copy_in(text.bytes())?;
                room.length = text.len() as u64;
            }
            arguments.write(abi::DrmVersion { version: [3, 59, 0], pad: 0, texts })
        }
        GET_CLIENT => arguments.write(abi::DrmClient { auth: 1, ..arguments.read()? }),
        IMPORT => {
            let request: abi::DrmPrime = arguments.read()?;
            arguments.write(abi::DrmPrime { handle: driver.sharing.import(driver, request.fd)?, ..request })
        }
        // A handle holds nothing of its own.
        CLOSE_HANDLE => Ok(()),
        MAP_OFFSET => {
            let extent = driver.memory.extent(driver.sharing.block_of(arguments.read()?)?)?;
            arguments.write(extent.offset.ok_or_else(|| driver.unsupported("the host's access to imported memory"))?)
        }
        VIRTUAL_ADDRESS => driver.sharing.change_mapping(driver, arguments.read()?),
        METADATA => arguments.write(driver.sharing.exchange_metadata(arguments.read()?)?),
        OPERATION => {
            const GET_CREATE_INFO: u32 = 0;
            const VRAM_DOMAIN: u64 = 4;
            let request: abi::DrmOperation = arguments.read()?;
            if request.op != GET_CREATE_INFO {
                return Err(driver.unsupported("changing where a block is placed"));
            }
            let bo_size = driver.memory.extent(driver.sharing.block_of(request.handle)?)?.size;
            let info = abi::DrmCreateInfo { bo_size, alignment: 4096, domains: VRAM_DOMAIN, domain_flags: 0 };
            arguments.array::<abi::DrmCreateInfo>(request.value, 1).write(info)
        }
        INFO => {
            let request: abi::DrmInfo = arguments.read()?;
            info(driver, request.query, arguments.array::<u8>(request.return_pointer, request.return_size as usize))
        }
        _ => Err(driver.unsupported(&format!("DRM call {number:#04x}"))),
    }
}

fn info(driver: &Driver, query: u32, reply: Arguments) -> Result {
    const ACCELERATION_WORKS: u32 = 0;
    const ENGINE_COUNT: u32 = 3;
    const READ_REGISTER: u32 = 0x15;
    const DEVICE: u32 = 0x16;
    reply.copy_in(std::iter::repeat(0))?;
    match query {
        ACCELERATION_WORKS => reply.write(1u32),
        ENGINE_COUNT | READ_REGISTER => Ok(()),
        // libdrm takes all nodes that it cannot tell apart for one device.
        DEVICE => {
            let gpu = driver.gpus[0].device.target().info();
            reply.write(abi::DrmDeviceInfo {
                device_id: gpu.pci_device.into(),
                family: gpu.driver_family,
                num_shader_engines: 1,
                num_shader_arrays_per_engine: 1,
                gpu_counter_freq: (TICKS_PER_SECOND / 1000) as u32,
                virtual_address_offset: 1 << 21,
                virtual_address_max: 1 << 47,
                virtual_address_alignment: 4096,
                ..abi::DrmDeviceInfo::zeroed()
            })
        }
        _ => Err(driver.unsupported(&format!("DRM query {query:#x}"))),
    }
}
